"""A run: a straight line of convolutions, BatchNorms, activations and residual adds, in as few launches as pay."""
