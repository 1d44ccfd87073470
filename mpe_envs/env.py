"""What every environment is: two pure functions, `reset` and `step`, over a batch."""

import abc
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from mpe_envs.checks import MAX_BATCH_SIZE, check_size
from mpe_envs.task import Task

# 4 GiB of observations a step; it also keeps every flat index within int32.
MAX_OBSERVATION_VALUES = 2**30

TaskT = TypeVar("TaskT", bound=Task)
# A named tuple of tensors with the batch last, among them `step` and `valid` as in `World`.
State = TypeVar("State", bound=Any)


class TimeStep(NamedTuple):
    """What the agents see and get. Unlike a state, it has the batch first."""

    observation: tf.Tensor  # float32 [batch, agents, max(obs_dims)], zero-padded
    reward: tf.Tensor  # float32 [batch, agents]; zero after a reset
    terminated: tf.Tensor  # bool [batch]: the task itself ended
    truncated: tf.Tensor  # bool [batch]: the time limit was reached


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


class BatchedEnv(abc.ABC, Generic[TaskT, State]):
    """`batch_size` independent worlds. It holds no state: `step` takes and returns it.

    Both functions are compiled with XLA, and inline into a caller that is.
    """

    n_actions: list[int]
    obs_dims: list[int]
    observation_range: tuple[float, float]  # no observed value lies outside it
    continuous = False  # whether an action is a weight for each of `n_actions`, and not one of them

    def __init__(self, scenario: TaskT, batch_size: int, team: Mapping[str, int]) -> None:
        """`team` has the number of agents in each role, in the order of the agent axis."""
        check_size("batch_size", batch_size, 1, MAX_BATCH_SIZE)
        self.scenario = scenario
        self.batch_size = int(batch_size)
        self.episode_length = scenario.episode_length
        self.agents = [f"{role}_{i}" for role, count in team.items() for i in range(count)]
        self.roles = [role for role, count in team.items() for _ in range(count)]

    @property
    def action_spec(self) -> tf.TensorSpec:
        shape = [self.batch_size, len(self.agents)]
        if self.continuous:
            return tf.TensorSpec([*shape, max(self.n_actions)])
        return tf.TensorSpec(shape, tf.int32)

    def reset(self, seed: int | tf.Tensor) -> tuple[State, TimeStep]:
        """New episodes, from an integer or a stateless seed of shape [2]."""
        return self._reset(stateless_seed(seed))

    def step(self, state: State, actions: tf.Tensor) -> tuple[State, TimeStep]:
        """Advances every world by int32 `actions` [batch, agents].

        Continuous ones are float32 [batch, agents, max(n_actions)], and are clipped to 0 and 1.
        Compiled code cannot raise, so after an action out of range that world's
        observations and rewards are NaN until it is reset.
        """
        actions = tf.convert_to_tensor(actions)
        shape, kind = tuple(self.action_spec.shape), "floats" if self.continuous else "integers"
        fits = actions.dtype.is_floating if self.continuous else actions.dtype.is_integer
        if not fits or not actions.shape.is_compatible_with(shape):
            raise ValueError(
                f"actions must be {kind} of shape {shape}, "
                f"not {actions.dtype.name} of shape {actions.shape}"
            )
        return self._step(state, tf.ensure_shape(actions, shape))

    def observe(self, state: State) -> tf.Tensor:
        """float32 [batch, agents, max(obs_dims)]."""
        return tf.where(state.valid[:, None, None], self._observe(state), np.nan)

    @abc.abstractmethod
    def frame(self, state: State, index: int = 0) -> np.ndarray:
        """A picture of world `index`, as uint8 [height, width, 3]."""

    @abc.abstractmethod
    def read_start(self, start: Mapping[str, Any]) -> dict[str, Any]:
        """The fields of a state that a user's `start` sets, as arrays without the batch axis.

        Raises a ValueError that names the field at fault.
        """

    @abc.abstractmethod
    def _draw(self, seed: tf.Tensor, batch: int) -> State:
        """`batch` random starts, from an int32 [2] seed."""

    @abc.abstractmethod
    def _advance(self, state: State, actions: tf.Tensor) -> tuple[State, tf.Tensor, tf.Tensor]:
        """int32 `actions` [agents, batch] -> state, reward [agents, batch], terminated [batch].

        Continuous ones are [agents, max(n_actions), batch]. `state.step` already counts this step.
        """

    @abc.abstractmethod
    def _observe(self, state: State) -> tf.Tensor:
        """float32 [batch, agents, max(obs_dims)], whether or not a world is valid."""

    def _set_obs_dims(self, obs_dims: list[int]) -> None:
        most = MAX_OBSERVATION_VALUES // (len(obs_dims) * max(obs_dims))
        check_size("batch_size, for a scenario of this size,", self.batch_size, 1, most)
        self.obs_dims = obs_dims

    @tf.function(jit_compile=True, autograph=False)
    def _reset(self, seed: tf.Tensor) -> tuple[State, TimeStep]:
        state = self._draw(seed, self.batch_size)
        reward = tf.zeros([self.batch_size, len(self.agents)])
        never = tf.zeros([self.batch_size], tf.bool)
        return state, TimeStep(self.observe(state), reward, never, never)

    @tf.function(jit_compile=True, autograph=False)
    def _step(self, state: State, actions: tf.Tensor) -> tuple[State, TimeStep]:
        if self.continuous:
            given = tf.transpose(tf.cast(actions, tf.float32), [1, 2, 0])
            real = np.arange(given.shape[1])[:, None] < np.reshape(self.n_actions, (-1, 1, 1))
            legal = ~tf.reduce_any(real & tf.math.is_nan(given), 1)
            chosen = tf.where(real, tf.clip_by_value(given, 0, 1), 0.0)
        else:
            # Checked at full width: narrowing first would wrap 2**32 round to a legal 0.
            wide = tf.transpose(
                actions if actions.dtype == tf.int32 else tf.cast(actions, tf.int64)
            )
            legal = (wide >= 0) & (wide < tf.constant(self.n_actions, wide.dtype)[:, None])
            chosen = tf.cast(wide, tf.int32)
        state = state._replace(step=state.step + 1, valid=state.valid & tf.reduce_all(legal, 0))
        state, reward, terminated = self._advance(state, chosen)
        reward = tf.transpose(tf.where(state.valid, reward, np.nan))
        truncated = state.step >= self.episode_length
        return state, TimeStep(self.observe(state), reward, terminated, truncated)
