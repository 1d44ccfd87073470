"""Distributions and losses as pure functions, and running moments."""
