"""The Bayesian last layer: its posterior, its evidence and its predictive intervals."""
