"""Memory: where each array lies, what an access costs, and whether it is allowed."""
