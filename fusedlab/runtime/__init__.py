"""Compiles CUDA C++ and launches it on a GPU or the simulator."""
