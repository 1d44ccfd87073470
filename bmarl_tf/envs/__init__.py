"""One batched interface to every kind of environment."""
