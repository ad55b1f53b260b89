"""Convolution, with BatchNorm and ReLU on load and a residual on store."""
