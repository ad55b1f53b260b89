"""What the pictures share in looks: colours, a canvas, tensors as grids, and source listings."""
