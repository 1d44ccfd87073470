"""The layout of experience. E counts episodes, T steps, N agents and K transitions."""

import dataclasses
from typing import NamedTuple

import numpy as np
import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Team:
    """The agents of an environment. Tensors pad them all to the largest one's sizes."""

    agents: tuple[str, ...]
    roles: tuple[str, ...]
    obs_dims: tuple[int, ...]
    n_actions: tuple[int, ...]
    episode_length: int

    @property
    def size(self) -> int:
        return len(self.agents)

    @property
    def obs_dim(self) -> int:
        return max(self.obs_dims)

    @property
    def actions(self) -> int:
        return max(self.n_actions)

    @property
    def role_names(self) -> list[str]:
        return list(dict.fromkeys(self.roles))

    @property
    def membership(self) -> np.ndarray:
        """bool [N, roles]: which role each agent has."""
        return np.array(self.roles)[:, None] == np.array(self.role_names)

    @property
    def real_actions(self) -> np.ndarray:
        """bool [N, actions]: false for padding."""
        return np.arange(self.actions) < np.array(self.n_actions)[:, None]


class Episodes(NamedTuple):
    """Whole episodes, so that each observation is stored once."""

    observation: tf.Tensor  # float32 [E, T + 1, N, obs_dim]
    legal: tf.Tensor  # bool [E, T + 1, N, actions]
    present: tf.Tensor  # bool [E, T + 1, N]: the observation is real, not padding
    action: tf.Tensor  # int64 [E, T, N]: TensorFlow would keep an int32 replay on the host
    reward: tf.Tensor  # float32 [E, T, N]
    terminated: tf.Tensor  # bool [E, T, N]: no value follows this step

    @property
    def acted(self) -> tf.Tensor:
        """bool [E, T, N]: the steps that really happened."""
        return self.present[:, :-1] & self.present[:, 1:]

    @staticmethod
    def specs(team: Team, count: int) -> "Episodes":
        """The shapes and types of `count` episodes."""
        states = [count, team.episode_length + 1, team.size]
        steps = [count, team.episode_length, team.size]
        return Episodes(
            observation=tf.TensorSpec([*states, team.obs_dim], tf.float32),
            legal=tf.TensorSpec([*states, team.actions], tf.bool),
            present=tf.TensorSpec(states, tf.bool),
            action=tf.TensorSpec(steps, tf.int64),
            reward=tf.TensorSpec(steps, tf.float32),
            terminated=tf.TensorSpec(steps, tf.bool),
        )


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
    next_present: tf.Tensor  # bool [N, K]: the agent is still in play afterwards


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
