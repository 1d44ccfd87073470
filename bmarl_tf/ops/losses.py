"""Values, targets and losses. A leading `...` stands for any axes, such as [batch, agents]."""

import numpy as np
import tensorflow as tf

from bmarl_tf.ops import distributions


def action_values(features: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Eq. 9. features [rows, width], weights [actions, width] -> Q [rows, actions]."""
    return tf.matmul(features, weights, transpose_b=True)


def soft_target(
    reward: tf.Tensor,
    discount: tf.Tensor,
    next_values: tf.Tensor,
    next_log_policy: tf.Tensor,
    alpha: tf.Tensor | float,
) -> tf.Tensor:
    """Eq. 13, as an exact expectation over the agent's own next action.

    reward and discount (γ, or 0 at termination) [...]; the others [..., actions] -> [...].
    """
    soft_values = next_values - alpha * next_log_policy
    return reward + discount * distributions.expectation(next_log_policy, soft_values)


def actor_loss(log_policy: tf.Tensor, values: tf.Tensor, alpha: tf.Tensor | float) -> tf.Tensor:
    """Eq. 8, as an exact expectation over the own action. Both [..., actions] -> [...]."""
    baseline = distributions.expectation(log_policy, values)[..., None]
    advantage = tf.stop_gradient(values - baseline)
    return distributions.expectation(log_policy, alpha * log_policy - advantage)


def recovery_loss(log_policy: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Cross-entropy towards each action whose advantage A is positive, weighted by A² / (1 + A).

    Eq. 8's gradient vanishes with an action's probability, so an actor that settled too soon stays
    wrong. This one does not, and it is zero for the best policy. The weight ignores advantages far
    below a reward's deviation, which are mostly the critic's noise. Both [..., actions] -> [...].
    """
    baseline = distributions.expectation(log_policy, values)[..., None]
    advantage = tf.stop_gradient(tf.nn.relu(values - baseline))
    terms = advantage**2 / (1 + advantage) * log_policy
    return -tf.reduce_sum(tf.where(log_policy > distributions.ILLEGAL / 2, terms, 0.0), -1)


def clipped_loss(log_ratio: tf.Tensor, advantage: tf.Tensor, clip: float) -> tf.Tensor:
    """PPO's objective, negated. `log_ratio` is of the action's new probability to its old."""
    ratio = tf.exp(log_ratio)
    return -tf.minimum(ratio * advantage, tf.clip_by_value(ratio, 1 - clip, 1 + clip) * advantage)


def standardised(values: tf.Tensor, counted: tf.Tensor, membership: np.ndarray) -> tf.Tensor:
    """At a mean of 0 and a deviation of 1 in each group, and 0 where not `counted`. [batch, N]."""
    moments = group_moments(values, counted, membership)
    mean, variance = (tf.gather(x, membership.argmax(0)) for x in moments)
    return tf.where(counted, tf.math.divide_no_nan(values - mean, tf.sqrt(variance)), 0.0)


def team_advantage(
    advantage: tf.Tensor, counted: tf.Tensor, roles: np.ndarray, spirit: tf.Tensor | float
) -> tf.Tensor:
    """Moves each advantage a share `spirit` of the way to the mean of its role's that count.

    Agents that each seek their own reward race for the same prize, and leave the team less.
    advantage and counted [batch, agents], roles bool [agents, roles] -> [batch, agents].
    """
    weight = tf.cast(counted, tf.float32)
    total, count = (values @ roles.astype("f") for values in (weight * advantage, weight))
    mean = tf.gather(total / tf.maximum(count, 1.0), roles.argmax(1), axis=1)
    return advantage + spirit * (mean - advantage)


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

    reward and discount [...], probabilities [..., atoms], atoms [atoms] -> [..., atoms].
    """
    moved = reward[..., None] + discount[..., None] * atoms
    place = (tf.clip_by_value(moved, atoms[0], atoms[-1]) - atoms[0]) / (atoms[1] - atoms[0])
    # Each moved atom's mass is split between its two neighbours, by nearness.
    # As a chain of sums XLA fuses this, where a reduction would store atoms² values per row.
    grid = tf.range(atoms.shape[0], dtype=tf.float32)
    pieces = (tf.split(values, atoms.shape[0], -1) for values in (place, probabilities))
    return sum(tf.nn.relu(1 - tf.abs(at - grid)) * mass for at, mass in zip(*pieces, strict=True))


def double_q(live: tf.Tensor, target: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
    """The target network's value of the live one's best legal action. [..., actions] -> [...]."""
    return distributions.taken(target, tf.argmax(distributions.masked(live, legal), -1))


def discrepancy(particles: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """The squared maximum mean discrepancy of two sets, under the kernel −|x − y|.

    Both [..., particles] -> [...].
    """

    def distance(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.abs(left[..., None] - right[..., None, :]), [-2, -1])

    within = distance(particles, particles) + distance(target, target)
    return 2 * distance(particles, target) - within


def group_means(values: tf.Tensor, counted: tf.Tensor, membership: tf.Tensor) -> tf.Tensor:
    """Each group's mean over its agents' rows that count.

    values [batch, agents, ...], counted bool [batch, agents], membership [groups, agents]
    -> [groups, ...].
    """
    weight = tf.cast(counted, tf.float32)[(..., *[None] * (values.shape.rank - 2))]
    total, count = (
        tf.tensordot(membership, tf.reduce_sum(x, 0), 1) for x in (values * weight, weight)
    )
    return total / tf.maximum(count, 1.0)


def group_moments(
    values: tf.Tensor, counted: tf.Tensor, membership: np.ndarray
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each group's mean and variance. As `group_means`, for values [batch, agents]."""
    mean = group_means(values, counted, membership)
    gap = values - tf.gather(mean, membership.argmax(0))
    return mean, group_means(tf.square(gap), counted, membership)


def usage_entropy(usage: tf.Tensor) -> tf.Tensor:
    """The entropy of how often each action is used. [..., actions] -> [...].

    It is highest when every action has a use somewhere, however sure each choice is.
    """
    return -tf.reduce_sum(usage * tf.math.log(usage + 1e-8), -1)
