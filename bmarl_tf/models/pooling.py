"""Eq. 7's mean over the other agents: plain, or with learned weights."""

import numpy as np
import tensorflow as tf

KEY_SIZE = 16


def mean_of_others(encoded: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    """For each agent, the mean over the other agents in play, in O(N).

    encoded [N, width, K], present bool [N, K] -> [N, width, K].
    """
    weight = tf.cast(present, encoded.dtype)[:, None]
    counted = tf.where(present[:, None], encoded, 0.0)
    count = tf.maximum(tf.reduce_sum(weight, 0) - weight, 1.0)
    return (tf.reduce_sum(counted, 0) - counted) / count


def weighted_mean_of_others(
    encoded: tf.Tensor, present: tf.Tensor, query: tf.Tensor, key: tf.Tensor
) -> tf.Tensor:
    """The same mean, weighted by a softmax of own query · their key, in O(N²).

    query and key [N, size, K]. An agent with nobody else in play gets zeros.
    """
    counted = ~np.eye(encoded.shape[0], dtype=bool)[..., None] & present[None]
    scores = tf.einsum("idk,jdk->ijk", query, key) * key.shape[1] ** -0.5
    scores = tf.where(counted, scores, -1e9)
    shifted = scores - tf.stop_gradient(tf.reduce_max(scores, 1, keepdims=True))
    raw = tf.where(counted, tf.exp(shifted), 0.0)
    weight = raw / tf.maximum(tf.reduce_sum(raw, 1, keepdims=True), 0.5)
    return tf.einsum("ijk,jek->iek", weight, encoded)
