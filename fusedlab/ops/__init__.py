"""PyTorch operators on our kernels."""
