"""Distributions over discrete actions, as log-probabilities with the actions on the last axis."""

import itertools
from collections.abc import Sequence

import tensorflow as tf
import tensorflow_probability as tfp
from keras import ops

# Finite, so that probability times log-probability is 0 and not NaN.
ILLEGAL = -1e9


def masked(logits: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
    """The logits of the legal actions. It also takes Keras' symbolic tensors."""
    return ops.where(legal, logits, ILLEGAL)


def blocks(values: tf.Tensor, sizes: Sequence[int]) -> list[tf.Tensor]:
    """Cuts [rows, ...], which starts with choices of `sizes` options, into [rows, choices, size].

    Each block is a run of choices of one size. It also takes Keras' symbolic tensors.
    """
    found, end = [], 0
    for size, run in itertools.groupby(sizes):
        count = len(list(run))
        found.append(ops.reshape(values[:, end : (end := end + count * size)], (-1, count, size)))
    return found


def log_policy(logits: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
    """The log-softmax over the legal actions."""
    return tf.nn.log_softmax(masked(logits, legal))


def expectation(log_policy: tf.Tensor, values: tf.Tensor, axis: int = -1) -> tf.Tensor:
    """The mean of `values` under the policy, whose actions lie along `axis`."""
    # The `where` also ends XLA's fusion here. Fused with this sum, the dense layers that
    # produced `values` run three times slower on a CPU.
    terms = tf.where(log_policy > ILLEGAL / 2, tf.exp(log_policy) * values, 0.0)
    return tf.reduce_sum(terms, axis)


def entropy(log_policy: tf.Tensor) -> tf.Tensor:
    """In nats."""
    return -expectation(log_policy, log_policy)


def inverse_cdf(probabilities: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """The int32 action at each quantile `uniform` [..., 1], in [0, 1)."""
    cumulative = tf.cumsum(probabilities, axis=-1)
    # Scaled by the total, so that rounding never carries a draw on to an illegal last action.
    return tf.reduce_sum(tf.cast(cumulative <= uniform * cumulative[..., -1:], tf.int32), -1)


def sample(log_policy: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """One int32 action from each distribution, from a stateless seed.

    TFP's Categorical has no LiteRT kernel, and under XLA it takes five times as long.
    """
    uniform = tf.random.stateless_uniform(tf.shape(log_policy[..., :1]), seed)
    return inverse_cdf(tf.exp(log_policy), uniform)


def taken(values: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """values [..., actions], action [...] -> that action's value, or 0 for action -1."""
    return tf.reduce_sum(values * tf.one_hot(action, values.shape[-1]), -1)


def gumbel_softmax(log_policy: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """A one-hot draw, whose gradient is that of its softmax relaxation."""
    soft = tfp.distributions.RelaxedOneHotCategorical(1.0, log_policy).sample(seed=seed)
    hard = tf.one_hot(tf.argmax(soft, -1), soft.shape[-1])
    return hard + (soft - tf.stop_gradient(soft))


def epsilon_greedy(logits: tf.Tensor, legal: tf.Tensor, epsilon: tf.Tensor) -> tf.Tensor:
    """The policy that takes the best legal action, or with chance `epsilon` any legal one."""
    best = tf.one_hot(tf.argmax(masked(logits, legal), -1), logits.shape[-1])
    allowed = tf.cast(legal, tf.float32)
    mixed = (1 - epsilon) * best + epsilon * allowed / tf.reduce_sum(allowed, -1, keepdims=True)
    return tf.where(mixed > 0, tf.math.log(mixed), ILLEGAL)
