"""Eq. 7's mean over the other agents. These also take Keras' symbolic tensors."""

import numpy as np
import tensorflow as tf
from keras import ops

from bmarl_tf.ops.distributions import masked


def mean_of_others(encoded: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    """For each agent, the mean over the other agents in play, in O(N).

    encoded [batch, N, width], present bool [batch, N] -> [batch, N, width].
    """
    present = ops.expand_dims(present, -1)
    weight, counted = ops.cast(present, "float32"), ops.where(present, encoded, 0.0)
    count = ops.sum(weight, 1, keepdims=True) - weight
    # The `where`s keep these sums in XLA's own loops, which do them many times faster on a CPU.
    others = ops.where(count > 0, ops.sum(counted, 1, keepdims=True) - counted, 0.0)
    return others * (1 / ops.maximum(count, 1.0))


def mean_of_all(encoded: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    """The same over all agents in play, [batch, width]."""
    present = ops.expand_dims(present, -1)
    count = ops.sum(ops.cast(present, "float32"), 1)
    return ops.sum(ops.where(present, encoded, 0.0), 1) * (1 / ops.maximum(count, 1.0))


def weighted_mean_of_others(
    encoded: tf.Tensor, present: tf.Tensor, query: tf.Tensor, key: tf.Tensor, heads: int = 1
) -> tf.Tensor:
    """The same mean, weighted by a softmax of own query · their key, in O(N²).

    query and key [batch, N, size]. An agent with nobody else in play gets zeros. With several
    heads, component c of each tensor belongs to head c mod `heads`.
    """
    _, agents, width = encoded.shape
    encoded, query, key = (
        ops.reshape(x, (-1, agents, x.shape[-1] // heads, heads)) for x in (encoded, query, key)
    )
    others = ~np.eye(agents, dtype=bool)
    counted = ops.logical_and(ops.reshape(present, (-1, 1, 1, agents)), others)
    scores = ops.einsum("bidh,bjdh->bhij", query, key) * key.shape[2] ** -0.5
    weight = ops.where(counted, ops.softmax(masked(scores, counted)), 0.0)
    return ops.reshape(ops.einsum("bhij,bjeh->bieh", weight, encoded), (-1, agents, width))
