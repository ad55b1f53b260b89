"""The compiler for machines that have no NVRTC. Its PTX is for the simulator only."""
