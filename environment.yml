# conda env create -f environment.yml && conda activate fusedlab && fusedlab lab
name: fusedlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0  # with an NVIDIA GPU: pytorch-gpu
  - jupyterlab
  - matplotlib-base
  - nbval
  - ninja
  - numpy
  - pip
  - psutil
  - pip:
      - --editable .[test]  # this brings the compiler: NVRTC with matching headers, or clang on a Mac
