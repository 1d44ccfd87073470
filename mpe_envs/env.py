"""A scenario as two pure functions, `reset` and `step`, over a batch."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from mpe_envs import render
from mpe_envs.physics import Physics
from mpe_envs.scenario import Scenario, check_size
from mpe_envs.world import SILENT, World

MAX_BATCH_SIZE = 2**22
# 4 GiB of observations a step; it also keeps every flat index within int32.
MAX_OBSERVATION_VALUES = 2**30


class TimeStep(NamedTuple):
    """What the agents see and get. Unlike `World`, it has the batch first."""

    observation: tf.Tensor  # float32 [batch, agents, max(obs_dims)], zero-padded
    reward: tf.Tensor  # float32 [batch, agents]; zero after a reset
    terminated: tf.Tensor  # bool [batch]; never true in these scenarios
    truncated: tf.Tensor  # bool [batch]


def stateless_seed(seed: int | tf.Tensor) -> tf.Tensor:
    """An integer, a scalar tensor or a pair -> int32 [2]."""
    if not tf.is_tensor(seed) and np.ndim(seed) == 0:
        check_size("seed", seed, 0, 2**64 - 1)
        return tf.constant(np.array(divmod(int(seed), 2**32), np.uint32).view(np.int32))
    pair = tf.convert_to_tensor(seed)
    if not pair.dtype.is_integer or pair.shape not in ([], [2]):
        raise ValueError(f"seed must be an integer or two, not {pair.dtype.name} {pair.shape}")
    pair = tf.cast(pair, tf.int32)
    return pair if pair.shape.rank else tf.stack([0, pair])


class BatchedEnv:
    """`batch_size` independent worlds. It holds no state: `step` takes and returns it.

    Both functions are compiled with XLA, and inline into a caller that is.
    """

    def __init__(self, scenario: Scenario, batch_size: int) -> None:
        check_size("batch_size", batch_size, 1, MAX_BATCH_SIZE)
        self.scenario = scenario
        self.batch_size = int(batch_size)
        self.episode_length = scenario.episode_length
        self.agents = list(scenario.members())
        members = list(scenario.members().values())
        self.roles = [role.name for role in members]
        self.n_actions = [role.n_actions for role in members]
        self._physics = Physics(members, scenario.scenery(), scenario.physics, scenario.turn)

        seen = tf.function(lambda: scenario.observe(self._draw(tf.constant([0, 0]), 1)))
        shapes = [part.shape for part in seen.get_concrete_function().structured_outputs]
        self.obs_dims: list[int] = [size for count, size, _ in shapes for _ in range(count)]
        most = MAX_OBSERVATION_VALUES // (len(self.agents) * max(self.obs_dims))
        check_size("batch_size, for a scenario of this size,", batch_size, 1, most)

    def reset(self, seed: int | tf.Tensor) -> tuple[World, TimeStep]:
        """New episodes, from an integer or a stateless seed of shape [2]."""
        return self._reset(stateless_seed(seed))

    def step(self, state: World, actions: tf.Tensor) -> tuple[World, TimeStep]:
        """Advances every world by int32 `actions` [batch, agents].

        Compiled code cannot raise, so after an action out of range that world's
        observations and rewards are NaN until it is reset.
        """
        actions = tf.convert_to_tensor(actions)
        shape = (self.batch_size, len(self.agents))
        if not actions.dtype.is_integer or not actions.shape.is_compatible_with(shape):
            raise ValueError(
                f"actions must be integers of shape {shape}, "
                f"not {actions.dtype.name} of shape {actions.shape}"
            )
        return self._step(state, tf.ensure_shape(actions, shape))

    def observe(self, state: World) -> tf.Tensor:
        """float32 [batch, agents, max(obs_dims)]."""
        width = max(self.obs_dims)
        padded = [
            tf.pad(part, [[0, 0], [0, width - part.shape[1]], [0, 0]])
            for part in self.scenario.observe(state)
        ]
        return tf.transpose(tf.where(state.valid, tf.concat(padded, 0), np.nan), [2, 0, 1])

    def frame(self, state: World, index: int = 0) -> np.ndarray:
        """A picture of world `index`, as uint8 [height, width, 3]."""
        return render.frame(self.scenario, state, index)

    @tf.function(jit_compile=True, autograph=False)
    def _reset(self, seed: tf.Tensor) -> tuple[World, TimeStep]:
        state = self._draw(seed, self.batch_size)
        return state, self._timestep(state, tf.zeros([self.batch_size, len(self.agents)]))

    @tf.function(jit_compile=True, autograph=False)
    def _step(self, state: World, actions: tf.Tensor) -> tuple[World, TimeStep]:
        # Checked at full width: narrowing first would wrap 2**32 round to a legal 0.
        wide = tf.transpose(actions if actions.dtype == tf.int32 else tf.cast(actions, tf.int64))
        legal = (wide >= 0) & (wide < tf.constant(self.n_actions, wide.dtype)[:, None])
        actions = tf.cast(wide, tf.int32)
        state = self._physics.move(state, actions)._replace(
            symbol=actions, step=state.step + 1, valid=state.valid & tf.reduce_all(legal, 0)
        )
        rewards = [
            tf.broadcast_to(reward, [role.count, self.batch_size])
            for role, reward in zip(self.scenario.roles(), self.scenario.reward(state), strict=True)
        ]
        reward = tf.transpose(tf.where(state.valid, tf.concat(rewards, 0), np.nan))
        return state, self._timestep(state, reward)

    def _timestep(self, state: World, reward: tf.Tensor) -> TimeStep:
        terminated = tf.zeros([self.batch_size], tf.bool)
        return TimeStep(self.observe(state), reward, terminated, state.step >= self.episode_length)

    def _draw(self, seed: tf.Tensor, batch: int) -> World:
        agents, scenery, choices = (
            len(self.agents),
            self.scenario.scenery(),
            self.scenario.choices(),
        )
        rows = [2 * agents, 2 * scenery.count, *(choice.count for choice in choices.values())]
        position, landmarks, *draws = tf.split(
            tf.random.stateless_uniform([sum(rows), batch], seed), rows
        )
        task = {}
        for (name, choice), uniform in zip(choices.items(), draws, strict=True):
            if choice.inverse:
                task[name] = tf.argsort(uniform, axis=0)
                task[choice.inverse] = tf.argsort(task[name], axis=0)
            else:
                task[name] = tf.cast(uniform * choice.options, tf.int32)
        return World(
            position=tf.reshape(2 * position - 1, [agents, 2, batch]),
            velocity=tf.zeros([agents, 2, batch]),
            landmarks=tf.reshape(scenery.spread * (2 * landmarks - 1), [scenery.count, 2, batch]),
            symbol=tf.fill([agents, batch], SILENT),
            task=task,
            step=tf.zeros([batch], tf.int32),
            valid=tf.ones([batch], tf.bool),
        )
