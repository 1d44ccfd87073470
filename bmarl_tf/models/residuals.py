"""How large the critic's recent errors are, for predictive intervals of any shape."""

import numpy as np
import tensorflow as tf
from scipy import stats

from bmarl_tf.models.sharing import Sharing

_SIZES = np.geomspace(1e-5, 1e5, 201)
_MEMORY = 0.9


class Residuals:
    """A fading histogram per network.

    Most steps are easy to predict and a few are not, so normal intervals would be too wide.
    """

    def __init__(self, sharing: Sharing, noise_variance: float) -> None:
        self._sharing = sharing
        # One residual's worth of the assumed noise stands in until there are real ones.
        assumed = np.diff(stats.halfnorm.cdf(_SIZES, scale=noise_variance**0.5), prepend=0)
        self.counts = tf.Variable(np.tile(assumed, (sharing.networks, 1)))

    def add(self, squared_error: tf.Tensor, present: tf.Tensor) -> None:
        """Both [G, K']."""
        networks, bins = self.counts.shape
        size = tf.searchsorted(np.float32(_SIZES[:-1] ** 2), tf.reshape(squared_error, [-1]))
        cell = tf.reshape(size, present.shape) + bins * self._sharing.block_owner[:, None]
        new = tf.math.unsorted_segment_sum(tf.cast(present, tf.float64), cell, networks * bins)
        self.counts.assign(_MEMORY * self.counts + tf.reshape(new, [networks, bins]))

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """The sizes that these shares of the errors stay within, [networks, levels]."""
        totals = np.cumsum(self.counts, axis=1)
        return np.array([np.interp(levels * own[-1], own, _SIZES) for own in totals])
