"""What the pictures read out of a trace. Nothing here draws."""
