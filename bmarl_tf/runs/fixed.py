"""A role that does not learn, but plays another run's policy."""

import json

import numpy as np
import tensorflow as tf

from bmarl_tf import seeds
from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Episodes, Transitions
from bmarl_tf.data.replay import Sampler
from bmarl_tf.envs.team import Team
from bmarl_tf.models import categorical
from bmarl_tf.models.policy import Policy
from bmarl_tf.runs.checkpoints import Arrays


def fixed_state(policy: Policy) -> Arrays:
    """The policy whole, so that a run goes on when the one that it came from has changed."""
    weights = {f"fixed/{name}": variable.numpy() for name, variable in policy.variables().items()}
    return weights | {"fixed/settings": np.array(json.dumps(policy.config.stored()))}


def fixed_policy(state: Arrays, team: Team) -> Policy:
    return Policy(Config(**json.loads(str(state["fixed/settings"]))), team).restore(state, "fixed/")


def _draw(policy: Policy, observation: tf.Tensor, legal: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    agents, _, batch = legal.shape
    log_policy, _ = policy(observation, legal, tf.zeros([agents, policy.memory_size, batch]))
    return categorical.sample(log_policy, tf.random.stateless_uniform([agents, batch], seed))


def narrowed(batch: Transitions, policy: Policy, fixed: np.ndarray, seed: tf.Tensor) -> Transitions:
    """The batch as `FixedSampler` gives it."""
    drawn = _draw(policy, batch.next_observation, batch.next_legal, seed)

    def only(legal: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        taken = tf.one_hot(action, legal.shape[1], axis=1) > 0
        return tf.where((fixed[:, None] & (action >= 0))[:, None], taken, legal)

    return batch._replace(
        legal=only(batch.legal, batch.action), next_legal=only(batch.next_legal, drawn)
    )


class FixedSampler:
    """Replay in which the `fixed` agents, bool [N], have one legal action: their policy's.

    So every learner's targets expect what those agents will really do. Where replay holds
    no next action, it is drawn from the policy, with a blank memory if that is recurrent.
    """

    def __init__(self, replay: Sampler, policy: Policy, fixed: np.ndarray) -> None:
        self._replay, self._policy, self._fixed = replay, policy, fixed

    @property
    def horizon(self) -> int:
        return self._replay.horizon

    def rows(self) -> tf.Tensor:
        return self._replay.rows()

    def sample(self, size: int, seed: tf.Tensor) -> Transitions:
        sample_seed, action_seed = seeds.split(seed)
        batch = self._replay.sample(size, sample_seed)
        return narrowed(batch, self._policy, self._fixed, action_seed)

    def sample_episodes(self, count: int, seed: tf.Tensor) -> Episodes:
        sample_seed, action_seed = seeds.split(seed)
        episodes = self._replay.sample_episodes(count, sample_seed)
        observation, legal = (
            tf.transpose(tf.reshape(values, [-1, *values.shape[2:]]), [1, 2, 0])
            for values in (episodes.observation, episodes.legal)
        )
        drawn = tf.transpose(_draw(self._policy, observation, legal, action_seed))
        drawn = tf.reshape(drawn, episodes.seen.shape)
        taken = tf.pad(episodes.action, [[0, 0], [0, 1], [0, 0]], constant_values=-1)
        action = tf.where(taken >= 0, tf.cast(taken, tf.int32), drawn)
        only = tf.one_hot(action, episodes.legal.shape[-1]) > 0
        return episodes._replace(legal=tf.where(self._fixed[:, None], only, episodes.legal))
