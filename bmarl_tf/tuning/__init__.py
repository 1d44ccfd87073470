"""Searches for better settings with Optuna, on a sweep's workers."""
