"""Values, targets and losses as pure functions. N counts agents and K transitions."""

import tensorflow as tf

from bmarl_tf.models import categorical


def action_values(features: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Eq. 9. features [N, width, K], weights [N, actions, width] -> Q [N, actions, K]."""
    return tf.matmul(weights, features)


def soft_target(
    reward: tf.Tensor,
    discount: tf.Tensor,
    next_values: tf.Tensor,
    next_log_policy: tf.Tensor,
    alpha: float,
) -> tf.Tensor:
    """Eq. 13, as an exact expectation over the agent's own next action.

    reward and discount (γ, or 0 at termination) [N, K]; the others [N, actions, K] -> [N, K].
    """
    soft_values = next_values - alpha * next_log_policy
    return reward + discount * categorical.expectation(next_log_policy, soft_values)


def critic_loss(values: tf.Tensor, action: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """The taken action's squared error. values [N, actions, K]; the others [N, K] -> [N, K]."""
    taken = tf.reduce_sum(values * tf.one_hot(action, values.shape[1], axis=1), axis=1)
    return tf.square(taken - target)


def actor_loss(log_policy: tf.Tensor, values: tf.Tensor, alpha: float) -> tf.Tensor:
    """Eq. 8, as an exact expectation over the own action. Both [N, actions, K] -> [N, K]."""
    baseline = categorical.expectation(log_policy, values)[:, None]
    advantage = tf.stop_gradient(values - baseline)
    return categorical.expectation(log_policy, alpha * log_policy - advantage)


def usage_entropy(log_policy: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
    """The entropy of how often each action is used, over the transitions that count.

    It is highest when every action has a use somewhere, however sure each choice is.
    log_policy [N, actions, K], counted [N, K] -> [N].
    """
    usage = masked_mean(tf.exp(log_policy), counted[:, None])
    return -tf.reduce_sum(usage * tf.math.log(usage + 1e-8), axis=1)


def masked_mean(values: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
    """Each agent's mean over the transitions that count. Both [N, ..., K] -> [N, ...]."""
    weight = tf.cast(counted, values.dtype)
    return tf.reduce_sum(values * weight, -1) / tf.maximum(tf.reduce_sum(weight, -1), 1.0)
