"""Distributions over actions, as log-probabilities of shape [N, actions, batch]."""

import tensorflow as tf

# Finite, so that probability times log-probability is 0 and not NaN.
_ILLEGAL = -1e9


def log_softmax(logits: tf.Tensor, axis: int = 1) -> tf.Tensor:
    """TensorFlow's own would transpose, to put the axis last."""
    shifted = logits - tf.stop_gradient(tf.reduce_max(logits, axis, keepdims=True))
    return shifted - tf.math.log(tf.reduce_sum(tf.exp(shifted), axis, keepdims=True))


def log_policy(logits: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
    """The log-softmax over the legal actions."""
    return log_softmax(tf.where(legal, logits, _ILLEGAL))


def expectation(log_policy: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """The mean of `values` [N, actions, batch] under the policy -> [N, batch]."""
    # The `where` also ends XLA's fusion here. Fused with this sum, the dense layers that
    # produced `values` run three times slower on a CPU.
    terms = tf.where(log_policy > _ILLEGAL / 2, tf.exp(log_policy) * values, 0.0)
    return tf.reduce_sum(terms, axis=1)


def entropy(log_policy: tf.Tensor) -> tf.Tensor:
    """[N, batch], in nats."""
    return -expectation(log_policy, log_policy)


def sample(log_policy: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """Actions, int32 [N, batch], from `uniform` [N, batch] in [0, 1), by inverting the CDF."""
    cumulative = tf.cumsum(tf.exp(log_policy), axis=1)
    # Scaled by the total, so that rounding never carries a draw on to an illegal last action.
    passed = cumulative <= uniform[:, None] * cumulative[:, -1:]
    return tf.reduce_sum(tf.cast(passed, tf.int32), axis=1)


def gumbel_softmax(log_policy: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """A one-hot draw [N, actions, batch], whose gradient is that of its softmax relaxation."""
    uniform = tf.random.stateless_uniform(log_policy.shape, seed, 1e-20, 1)
    noisy = log_policy - tf.math.log(-tf.math.log(uniform))
    soft = tf.exp(log_softmax(noisy))
    hard = tf.one_hot(tf.argmax(noisy, axis=1), noisy.shape[1], axis=1)
    return hard + (soft - tf.stop_gradient(soft))


def uniform_over(legal: tf.Tensor) -> tf.Tensor:
    """The policy that takes any legal action."""
    return log_policy(tf.zeros_like(legal, tf.float32), legal)


def epsilon_greedy(log_greedy: tf.Tensor, legal: tf.Tensor, epsilon: tf.Tensor) -> tf.Tensor:
    """The greedy policy, but for a share `epsilon` of uniform draws."""
    mixed = (1 - epsilon) * tf.exp(log_greedy) + epsilon * tf.exp(uniform_over(legal))
    return tf.where(mixed > 0, tf.math.log(mixed), _ILLEGAL)


def greedy(log_policy: tf.Tensor) -> tf.Tensor:
    """The policy that always takes the likeliest action."""
    best = tf.argmax(log_policy, axis=1)
    return tf.one_hot(best, log_policy.shape[1], 0.0, _ILLEGAL, axis=1)
