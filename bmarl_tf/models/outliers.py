"""Tells faulty rewards from rare real ones, and keeps the moments of the rest."""

import numpy as np
import tensorflow as tf

from bmarl_tf.data.episodes import Episodes
from bmarl_tf.models.sharing import Sharing

# Rewards are tallied by size, so any of these can serve as the fence, whatever the units.
_FENCES = 2.0 ** np.arange(-40, 41)
_MOST_SHARE = 0.1
_LEAST_DEVIATIONS = 8.0
_MOST_STANDARD_ERRORS = 4.0


def moments(tally: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Count, sum and sum of squares [..., 3 or more] -> mean and variance [...]."""
    count = tf.maximum(tally[..., 0], 1.0)
    mean = tally[..., 1] / count
    return mean, tf.maximum(tally[..., 2] / count - mean**2, 0.0)


def fence_of(tally: tf.Tensor, two_sided: bool) -> tf.Tensor:
    """The index of the lowest fence beyond which lie outliers, or the last if there are none.

    Outliers are rare, and far from a bulk that varies. If `two_sided`, they also fall both
    ways and cancel out, as a goal's bonus, a crash or a jackpot does not.
    tally [networks, fences, 4]: count, sum, sum of squares and count of positives -> [networks].
    """
    within, beyond = tf.cumsum(tally, 1), tf.cumsum(tally, 1, exclusive=True, reverse=True)
    (mean, variance), (count, total, squares, positive) = (
        moments(within),
        tf.unstack(beyond, axis=-1),
    )
    fits = (count > 0) & (count <= _MOST_SHARE * (count + within[..., 0]))
    fits &= variance > 1e-12 * mean**2
    fits &= tf.abs(mean) + _LEAST_DEVIATIONS * tf.sqrt(variance) <= _FENCES
    if two_sided:
        fits &= (positive > 0) & (positive < count)
        fits &= total**2 <= _MOST_STANDARD_ERRORS**2 * squares
    return tf.reduce_min(tf.where(fits, tf.range(len(_FENCES)), len(_FENCES) - 1), 1)


class Outliers:
    """For each network: the share of its rewards that are outliers, and the moments of the rest."""

    def __init__(self, sharing: Sharing, two_sided: bool) -> None:
        self._sharing, self._two_sided = sharing, two_sided
        # Steps that go on, then steps that terminate.
        self._tally = tf.Variable(tf.zeros([2, sharing.networks, len(_FENCES), 4], tf.float64))
        self.share, self.mean, self.variance = (
            tf.Variable(tf.zeros(sharing.networks, tf.float64)) for _ in range(3)
        )

    def variables(self) -> dict[str, tf.Variable]:
        own = {"tally": self._tally, "share": self.share}
        return own | {"mean": self.mean, "variance": self.variance}

    def observe(self, episodes: Episodes) -> None:
        _, networks, fences, _ = self._tally.shape
        reward = tf.cast(episodes.reward, tf.float64)
        size = tf.searchsorted(_FENCES[:-1], tf.reshape(tf.abs(reward), [-1]))
        kind = tf.cast(episodes.terminated, tf.int32) * networks + self._sharing.owner
        cell = tf.where(episodes.acted, kind * fences + tf.reshape(size, reward.shape), -1)
        terms = [tf.ones_like(reward), reward, reward**2, tf.cast(reward > 0, tf.float64)]
        new = tf.math.unsorted_segment_sum(tf.stack(terms, -1), cell, 2 * networks * fences)
        tally = self._tally.assign_add(tf.reshape(new, self._tally.shape))

        # Wins and losses fall both ways too, so endings are no evidence of a fault.
        every = tally[0] + tally[1]
        fence = fence_of(tally[0] if self._two_sided else every, self._two_sided)
        kept = tf.cast(tf.range(fences) <= fence[:, None], tf.float64)
        ordinary, count = tf.reduce_sum(every * kept[..., None], 1), tf.reduce_sum(every[..., 0], 1)
        mean, variance = moments(ordinary)
        self.share.assign((count - ordinary[:, 0]) / tf.maximum(count, 1.0))
        self.mean.assign(mean)
        self.variance.assign(variance)
