"""Keras models: encoders, policies, critics, heads and mixers. All have the batch first."""
