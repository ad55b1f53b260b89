"""Times kernels at full size on a GPU, and shows the recorded run where there is none."""
