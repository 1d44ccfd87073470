"""Keras networks with the agents stacked on the first axis, and the posterior."""
