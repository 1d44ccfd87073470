"""Running moments, which bring observations and rewards to a standard scale."""

import numpy as np

from bmarl_tf.state import Stateful


class Moments(Stateful):
    """The mean and variance of each component of all rows seen so far."""

    def __init__(self, size: int) -> None:
        self.count, self.mean, self.variance = np.zeros(1), np.zeros(size), np.zeros(size)

    def add(self, rows: np.ndarray) -> None:
        """Takes in [rows, size]."""
        if not len(rows):
            return
        count = self.count + len(rows)
        share, gap = len(rows) / count, rows.mean(0, np.float64) - self.mean
        within = (1 - share) * self.variance + share * rows.var(0, np.float64)
        self.variance = within + share * (1 - share) * gap**2
        self.count, self.mean = count, self.mean + share * gap


def divisor(variance: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The standard deviation, or 1 for what never varied."""
    return np.where(variance > 1e-12 * mean**2, np.sqrt(variance), 1.0)
