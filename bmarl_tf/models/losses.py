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


def taken(values: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """The value of the action taken. values [N, actions, K], action [N, K] -> [N, K]."""
    return tf.reduce_sum(values * tf.one_hot(action, values.shape[1], axis=1), axis=1)


def critic_loss(values: tf.Tensor, action: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """The taken action's squared error. values [N, actions, K]; the others [N, K] -> [N, K]."""
    return tf.square(taken(values, action) - target)


def huber(squared_error: tf.Tensor, delta: float) -> tf.Tensor:
    """The squared error up to `delta`, and its tangent beyond."""
    tangent = 2 * delta * tf.sqrt(tf.maximum(squared_error, delta**2)) - delta**2
    return tf.where(squared_error > delta**2, tangent, squared_error)


def student_weights(
    squared_error: tf.Tensor, squared_scale: tf.Tensor, tail: tf.Tensor
) -> tf.Tensor:
    """The weights with which least squares takes an EM step under Student-t noise.

    `tail` is 1 / ν, so that 0 is Gaussian noise, and weighs all rows alike.
    """
    return (1 + tail) / (1 + tail * squared_error / squared_scale)


def atoms_target(
    reward: tf.Tensor, discount: tf.Tensor, probabilities: tf.Tensor, atoms: tf.Tensor
) -> tf.Tensor:
    """The distribution of reward + discount · atom, projected back on the evenly spaced atoms.

    reward and discount [N, K], probabilities [N, atoms, K], atoms [atoms] -> [N, atoms, K].
    """
    moved = reward[:, None] + discount[:, None] * atoms[:, None]
    place = (tf.clip_by_value(moved, atoms[0], atoms[-1]) - atoms[0]) / (atoms[1] - atoms[0])
    # Each moved atom's mass is split between its two neighbours, by nearness.
    # As a chain of sums XLA fuses this, where a reduction would store atoms² values per row.
    grid = tf.range(atoms.shape[0], dtype=tf.float32)[:, None]
    return sum(
        tf.nn.relu(1 - tf.abs(place[:, i : i + 1] - grid)) * probabilities[:, i : i + 1]
        for i in range(atoms.shape[0])
    )


def cross_entropy(log_probabilities: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Both [N, atoms, K] -> [N, K]."""
    return -tf.reduce_sum(target * log_probabilities, axis=1)


def double_q(live: tf.Tensor, target: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
    """The target network's value of the live one's best legal action.

    All [N, actions, K] -> [N, K].
    """
    return taken(target, tf.argmax(tf.where(legal, live, tf.float32.min), axis=1))


def discrepancy(particles: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """The squared maximum mean discrepancy of two sets, under the kernel −|x − y|.

    Both [N, particles, K] -> [N, K].
    """

    def distance(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.abs(left[:, :, None] - right[:, None]), [1, 2])

    within = distance(particles, particles) + distance(target, target)
    return 2 * distance(particles, target) - within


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
