name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    # This image has a plain Chromium on PATH, so .ci/run does not ask apt for Ubuntu's, which is a snap.
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      # Set the repository's variable TORCH_INDEX to PyTorch's CPU-only index, and the 3 GB CUDA build is not fetched.
      PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_INDEX }}
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Make room for the CUDA build of torch
        if: vars.TORCH_INDEX == ''
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: .ci/run
