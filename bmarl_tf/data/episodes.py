"""The layout of experience. E counts episodes, T steps, N agents and K transitions."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.team import Team


class Episodes(NamedTuple):
    """Whole episodes, so that each observation is stored once.

    The action is -1 where an agent is absent, and after the end of a shorter episode. It is
    an int64 because TensorFlow would keep an int32 replay on the host.
    """

    observation: tf.Tensor  # float32 [E, T + 1, N, obs_dim]
    legal: tf.Tensor  # bool [E, T + 1, N, actions]
    action: tf.Tensor  # int64 [E, T, N]
    reward: tf.Tensor  # float32 [E, T, N]
    terminated: tf.Tensor  # bool [E, T, N]: no value follows this step

    @property
    def acted(self) -> tf.Tensor:
        """bool [E, T, N]: the steps that really happened."""
        return tf.greater_equal(self.action, 0)

    @property
    def seen(self) -> tf.Tensor:
        """bool [E, T + 1, N]: the observations that are real. None follows a termination."""
        return tf.concat([self.acted[:, :1], self.going_on], axis=1)

    @property
    def going_on(self) -> tf.Tensor:
        """bool [E, T, N]: who is in play after each step, or would be but for truncation."""
        acts_next = tf.pad(self.acted[:, 1:], [[0, 0], [0, 1], [0, 0]])
        return acts_next | (self.acted & tf.logical_not(self.terminated))

    @staticmethod
    def specs(team: Team, count: int, steps: int) -> "Episodes":
        """The shapes and types of `count` episodes of `steps` steps."""
        states, moves = [count, steps + 1, team.size], [count, steps, team.size]
        return Episodes(
            observation=tf.TensorSpec([*states, team.obs_dim], tf.float32),
            legal=tf.TensorSpec([*states, team.actions], tf.bool),
            action=tf.TensorSpec(moves, tf.int64),
            reward=tf.TensorSpec(moves, tf.float32),
            terminated=tf.TensorSpec(moves, tf.bool),
        )


def episode_bytes(team: Team, steps: int) -> int:
    return sum(s.shape.num_elements() * s.dtype.size for s in Episodes.specs(team, 1, steps))


class Transitions(NamedTuple):
    """Single steps for the learner, laid out as the networks want them: [N, ..., K]."""

    observation: tf.Tensor  # float32 [N, obs_dim, K]
    legal: tf.Tensor  # bool [N, actions, K]
    present: tf.Tensor  # bool [N, K]: the agent took this step
    action: tf.Tensor  # int32 [N, K]
    reward: tf.Tensor  # float32 [N, K]
    terminated: tf.Tensor  # bool [N, K]
    next_observation: tf.Tensor  # float32 [N, obs_dim, K]
    next_legal: tf.Tensor  # bool [N, actions, K]
    next_present: tf.Tensor  # bool [N, K]: the agent is in play afterwards
    age: tf.Tensor  # float32 [N, K]: the share of replay that is newer


def transitions(
    store: Episodes, now: tf.Tensor, then: tf.Tensor, age: tf.Tensor, joins: bool
) -> Transitions:
    """The steps from the indices `now` to `then`, [K, rank]. `joins` if agents can enter late."""

    def take(values: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
        taken = tf.gather_nd(tf.convert_to_tensor(values), index)
        return tf.transpose(taken, [*range(1, taken.shape.rank), 0])

    action, terminated = tf.cast(take(store.action, now), tf.int32), take(store.terminated, now)
    going_on = (action >= 0) & ~terminated
    return Transitions(
        observation=take(store.observation, now),
        legal=take(store.legal, now),
        present=action >= 0,
        action=action,
        reward=take(store.reward, now),
        terminated=terminated,
        next_observation=take(store.observation, then),
        next_legal=take(store.legal, then),
        next_present=going_on | (take(store.action, then) >= 0) if joins else going_on,
        age=tf.broadcast_to(tf.cast(age, tf.float32), action.shape),
    )


def episode_totals(team: Team, episodes: Episodes, entropy: tf.Tensor) -> tf.Tensor:
    """Per episode: its length, summed `entropy` [E, T, N], each role's summed reward, and
    the steps that each role's agents took. float32 [E, 2 + 2 * roles].
    """
    acted = tf.cast(episodes.acted, tf.float32)

    def by_role(values: tf.Tensor) -> tf.Tensor:
        of_agent = tf.reduce_sum(values * acted, 1)
        return tf.reduce_sum(of_agent[..., None] * team.membership.astype(np.float32), 1)

    length = tf.reduce_sum(tf.reduce_max(acted, 2), 1)
    summed_entropy = tf.reduce_sum(entropy * acted, [1, 2])
    return tf.concat(
        [length[:, None], summed_entropy[:, None], by_role(episodes.reward), by_role(acted)], 1
    )
