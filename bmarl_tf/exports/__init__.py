"""A run's actors as models that need nothing of this library."""
