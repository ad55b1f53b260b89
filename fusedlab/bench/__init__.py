"""Times the modules against PyTorch eager and `torch.compile`."""
