"""The probability that each action has the highest value."""

import numpy as np
import tensorflow as tf

_REACH = 5.0
# Every contender's range starts at or below the grid's first point, so a geometric grid
# resolves narrow and wide ones alike.
_GRID = np.geomspace(1e-5, 1, 255, dtype=np.float32)


def probability_best(mean: tf.Tensor, deviation: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
    """For independent normal values, by quadrature. All [..., actions]."""
    mean -= tf.reduce_max(tf.where(legal, mean, -np.inf), -1, keepdims=True)
    deviation = tf.maximum(deviation, 1e-12)
    low, high = (
        tf.reduce_max(tf.where(legal, mean + reach * deviation, -np.inf), -1, keepdims=True)
        for reach in (-_REACH, _REACH)
    )
    edges = low[..., None] + (high - low)[..., None] * np.append(np.float32(0), _GRID)
    below = 0.5 * tf.math.erfc((mean[..., None] - edges) / deviation[..., None] * 0.5**0.5)
    below = tf.where(legal[..., None], below, 1.0)
    # The chance that the maximum falls in a cell is exact. Actions split it by their hazards.
    maximum = tf.reduce_prod(below, -2, keepdims=True)
    hazard = tf.nn.relu(below[..., 1:] - below[..., :-1]) / (below[..., 1:] + below[..., :-1])
    share = tf.math.divide_no_nan(hazard, tf.reduce_sum(hazard, -2, keepdims=True))
    best = tf.reduce_sum(share * (maximum[..., 1:] - maximum[..., :-1]), -1)
    return best / tf.reduce_sum(best, -1, keepdims=True)
