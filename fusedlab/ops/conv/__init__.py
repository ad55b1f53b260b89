"""Convolution, with a chain of pointwise links on load and another on store."""
