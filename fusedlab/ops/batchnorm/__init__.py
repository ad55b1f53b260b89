"""BatchNorm: its statistics, and applying them."""
