"""Plays a policy in any environment. Training, evaluation and video all use it."""

import logging
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from bmarl_tf import seeds, state
from bmarl_tf.envs.env import Action, Env, TimeStep
from bmarl_tf.networks.action_distributions import only
from bmarl_tf.networks.policy import Policy
from bmarl_tf.ops.graphs import compiled
from bmarl_tf.state import Arrays
from bmarl_tf.training.league import League
from bmarl_tf.training.trajectory import Trajectory

_SHOWN = ("observation", "legal", "present", "global_state", "final", "step", "info")
_EARNED = ("reward", "raw_reward", "terminated")

_log = logging.getLogger(__name__)


class Carry(NamedTuple):
    env_state: Any
    timestep: TimeStep
    memory: tf.Tensor


class Rollout:
    """Plays up to `length` rows at a time, as one graph. It is one XLA program if `env` compiles.

    The agents marked `fixed`, bool [N] or [C, N], are recorded with one legal action, the one that
    their policy drew. Any algorithm's targets then expect what those agents will really do.
    """

    def __init__(
        self, env: Env, policy: Policy | League, length: int, fixed: np.ndarray | None = None
    ) -> None:
        self.env, self._policy, self._length, self._fixed = env, policy, length, fixed
        self._reset, self._loop = (compiled(f, env.compiled) for f in (env.reset, self._rows))
        self._act = compiled(self._choose)

    def start(self, rng: np.random.Generator) -> None:
        """Resets every copy."""
        memory = tf.zeros([self.env.copies, self.env.team.size, self._policy.memory_size])
        self.carry = Carry._make([*self.env.run(self._reset, seeds.stateless(rng)), memory])
        self._saved = self.env.save()

    def play(self, rng: np.random.Generator, episodes: int = 2**31 - 1) -> Trajectory:
        """Goes on from where it is, and stops early once `episodes` more have ended."""
        row_seeds = seeds.stateless(rng, self._length, 2)
        count, self.carry, rows = self.env.run(
            self._loop, self.carry, row_seeds, np.int32(episodes)
        )
        # Taken now, so that a checkpoint is whole even if the environment fails in the next call.
        self._saved, count = self.env.save(), int(count)
        after = TimeStep(*(values.numpy() for values in self.carry.timestep))
        played = {name: x.numpy()[:count] for name, x in rows.items()}
        return Trajectory(**played, after=after, memory_after=self.carry.memory.numpy())

    def truncate(self, copies: np.ndarray) -> None:
        """Ends the episodes of `copies`, bool [C], at what they show now."""
        timestep = self.carry.timestep._replace(final=self.carry.timestep.final | copies)
        self.carry = self.carry._replace(timestep=timestep)

    def state(self) -> Arrays:
        carry = {str(i): x.numpy() for i, x in enumerate(tf.nest.flatten(self.carry))}
        return state.prefixed(carry=carry, env=self._saved)

    def restore(self, saved: Arrays) -> np.ndarray:
        """Returns the copies that could not play their episode again, bool [C], and ends those."""
        seed = tf.TensorSpec([2], tf.int32)
        layout = Carry._make([*self._reset.get_concrete_function(seed).structured_outputs, 0])
        leaves = (saved[f"carry/{i}"] for i in range(len(tf.nest.flatten(layout))))
        self.carry = tf.nest.pack_sequence_as(layout, list(map(tf.constant, leaves)))
        self._saved = state.under("env", saved)
        if (lost := self.env.restore(self._saved)).any():
            _log.warning(
                "the environment did not repeat %d unfinished episodes from their seeds and "
                "actions, so those are truncated and not scored, and this run differs from an "
                "unbroken one",
                lost.sum(),
            )
        self.truncate(lost)
        return lost

    def _choose(
        self, now: TimeStep, memory: tf.Tensor, seed: tf.Tensor
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """The row's fields that come from the policy, and the memory for the next row."""
        choice = self._policy.act(now.observation, now.legal, now.present, memory, seed)
        row = choice._asdict() | {"memory": memory}
        row["action"] = tf.where(now.final[:, None], -1, choice.action)
        if self._fixed is not None:
            drawn = only(self.env.team, Action(choice.action, choice.components))
            row["legal"] = tf.where((now.present & self._fixed)[..., None], drawn, now.legal)
        return row, tf.where(now.final[:, None, None], 0.0, choice.memory)

    def _row(self, carry: Carry, seed: tf.Tensor) -> tuple[Carry, dict[str, tf.Tensor]]:
        now = carry.timestep
        chosen, memory = self._act(now, carry.memory, seed[0])
        action = Action(chosen["action"], chosen["components"])
        env_state, after = self.env.step(carry.env_state, now, action, seed[1])
        row = {name: getattr(now, name) for name in _SHOWN} | chosen
        return Carry(env_state, after, memory), row | {k: getattr(after, k) for k in _EARNED}

    def _rows(self, carry: Carry, row_seeds: tf.Tensor, episodes: tf.Tensor) -> tuple:
        def body(index: tf.Tensor, left: tf.Tensor, carry: Carry, rows: dict) -> tuple:
            after, row = self._row(carry, row_seeds[index])
            after = tf.nest.map_structure(lambda x, y: tf.ensure_shape(x, y.shape), after, carry)
            ended = tf.reduce_sum(tf.cast(row["final"], tf.int32))
            return index + 1, left - ended, after, {k: rows[k].write(index, row[k]) for k in rows}

        def going(index: tf.Tensor, left: tf.Tensor, *_: Any) -> tf.Tensor:
            return (index < self._length) & (left > 0)

        agents = carry.timestep.reward
        like = {name: getattr(carry.timestep, name) for name in _SHOWN + _EARNED}
        like |= {"memory": carry.memory, "log_prob": agents, "entropy": agents}
        like["action"] = tf.cast(agents, tf.int32)
        like["components"] = tf.zeros([*agents.shape, self.env.team.components])
        empty = {
            name: tf.TensorArray(x.dtype, self._length, element_shape=x.shape)
            for name, x in like.items()
        }
        count, _, carry, rows = tf.while_loop(going, body, (0, episodes, carry, empty))
        return count, carry, {name: array.stack() for name, array in rows.items()}
