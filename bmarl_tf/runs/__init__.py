"""Training runs, and the folders that hold them."""
