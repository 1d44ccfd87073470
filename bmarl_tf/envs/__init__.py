"""Environments as the library sees them. Nothing here loads TensorFlow, so workers start fast."""
