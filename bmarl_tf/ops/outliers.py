"""Tells faulty rewards from rare real ones, and keeps the moments of the rest."""

import numpy as np

from bmarl_tf.state import Stateful

# Rewards are tallied by size, so any of these can serve as the fence, whatever the units.
_FENCES = 2.0 ** np.arange(-40, 41)
_MOST_SHARE = 0.1
_LEAST_DEVIATIONS = 8.0
_MOST_STANDARD_ERRORS = 4.0


def _moments(tally: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count, sum and sum of squares [..., 3 or more] -> mean and variance [...]."""
    count = np.maximum(tally[..., 0], 1.0)
    mean = tally[..., 1] / count
    return mean, np.maximum(tally[..., 2] / count - mean**2, 0.0)


def fence_of(tally: np.ndarray, two_sided: bool) -> int:
    """The index of the lowest fence beyond which lie outliers, or the last if there are none.

    Outliers are rare, and far from a bulk that varies. If `two_sided`, they also fall both
    ways and cancel out. `tally` [fences, 4]: count, sum, sum of squares and count of positives.
    """
    within, beyond = tally.cumsum(0)[:-1], tally[::-1].cumsum(0)[-2::-1]
    (mean, variance), (count, total, squares, positive) = _moments(within), beyond.T
    fits = (count > 0) & (count <= _MOST_SHARE * (count + within[:, 0]))
    fits &= variance > 1e-12 * mean**2
    fits &= np.abs(mean) + _LEAST_DEVIATIONS * np.sqrt(variance) <= _FENCES[:-1]
    if two_sided:
        fits &= (positive > 0) & (positive < count)
        fits &= total**2 <= _MOST_STANDARD_ERRORS**2 * squares
    return int(np.append(fits, True).argmax())


class Outliers(Stateful):
    """A tally of one network's rewards, on steps that go on and on steps that terminate."""

    def __init__(self, two_sided: bool) -> None:
        self._two_sided = two_sided
        self.tally = np.zeros((2, len(_FENCES), 4))

    def add(self, reward: np.ndarray, terminated: np.ndarray) -> None:
        """Both [turns]."""
        reward = reward.astype(np.float64)
        terms = np.stack([np.ones_like(reward), reward, reward**2, reward > 0], -1)
        size = np.searchsorted(_FENCES[:-1], np.abs(reward))
        np.add.at(self.tally, (terminated.astype(int), size), terms)

    def summary(self) -> tuple[float, float, float]:
        """The share of rewards that are outliers, and the mean and variance of the others."""
        # Wins and losses fall both ways too, so endings are no evidence of a fault.
        every = self.tally.sum(0)
        fence = fence_of(self.tally[0] if self._two_sided else every, self._two_sided)
        ordinary, count = every[: fence + 1].sum(0), every[:, 0].sum()
        mean, variance = _moments(ordinary)
        return (count - ordinary[0]) / max(count, 1.0), float(mean), float(variance)
