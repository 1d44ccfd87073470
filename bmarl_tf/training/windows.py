"""Stretches of episodes from replay, for recurrent learners. N counts agents and L steps."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.team import Team
from bmarl_tf.networks.policy import Policy
from bmarl_tf.ops.graphs import at_rows, merged
from bmarl_tf.state import Stateful
from bmarl_tf.training.replay import LATER, Replay, Transitions

_SHOWN = ("observation", "legal", "present", "global_state", "components")


class Batch(NamedTuple):
    """The first seven are [L + 1, batch, ...]. The last four are the `Returns` of L rows."""

    observation: np.ndarray
    legal: np.ndarray
    present: np.ndarray
    global_state: np.ndarray
    components: np.ndarray
    action: np.ndarray  # -1 after the episode's end
    final: np.ndarray  # bool: the episode, or what replay holds of it, has ended
    memory: np.ndarray  # [1, batch, N, memory_size], at the first row
    counted: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    end: np.ndarray  # int32: a row of the window

    def transitions(self, policy: Policy) -> Transitions:
        """All L · batch of them, with the memories that `policy` has in them now."""
        _, memory = policy.unroll(self.observation, self.action, self.memory)
        shown = {name: getattr(self, name) for name in (*_SHOWN, "action")} | {"memory": memory}
        later = {k: at_rows(shown[k], self.end) for k in LATER}
        later["present"] |= self.counted & (self.discount > 0)
        later["memory"] = tf.stop_gradient(at_rows(memory, self.end))
        later["global_state"] = at_rows(self.global_state, tf.reduce_max(self.end, 2))
        fields = self._asdict() | {name: values[:-1] for name, values in shown.items()}
        fields |= {f"next_{name}": values for name, values in later.items()}
        return Transitions(*(merged(fields[name]) for name in Transitions._fields))


class Windows(Stateful):
    """Cuts episodes into windows of up to `limit` steps, which are drawn uniformly.

    A window inside an episode starts from the memory that the agents had there as they played.
    """

    def __init__(self, team: Team, copies: int, limit: int, memory_size: int) -> None:
        self._copies, self._known = copies, bool(team.episode_length)
        self.limit = min(limit, team.episode_length or limit)
        self.length = self.limit if self._known else 1
        self.starts, self.inner_starts = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.memories = np.zeros((0, team.size, memory_size), np.float32)  # at `inner_starts`

    def add(self, first_row: int, step: np.ndarray, final: np.ndarray, memory: np.ndarray) -> None:
        """Notes the windows in a trajectory's fields, which replay holds from `first_row` on."""
        starts = (step % self.limit == 0) & ~final
        inner = starts & (step > 0)
        self.starts = np.append(self.starts, first_row + np.flatnonzero(starts))
        if inner.any():
            self.inner_starts = np.append(self.inner_starts, first_row + np.flatnonzero(inner))
            self.memories = np.concatenate([self.memories, memory[inner]])
        # Each new length compiles anew, so it grows by doubling.
        self.length = min(max(self.length, 1 << int(step.max() - 1).bit_length()), self.limit)

    def draw(self, replay: Replay, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """The numbers of some windows' first rows."""
        self.starts = self.starts[np.searchsorted(self.starts, replay.oldest) :]
        lost = np.searchsorted(self.inner_starts, replay.oldest)
        self.inner_starts, self.memories = self.inner_starts[lost:], self.memories[lost:]
        return rng.choice(self.starts if len(self.starts) else [replay.oldest], shape)

    def batch(self, replay: Replay, first: np.ndarray, gamma: float, n_step: Any) -> Batch:
        """The windows that start at `first` [..., batch]. Its leading axes come before a `Batch`'s.

        `n_step` is a number, or one for each window.
        """
        first, offsets = first[..., None, :], np.arange(self.length + 1)[:, None]
        memory = np.zeros((*first.shape, *self.memories.shape[1:]), np.float32)
        inner = np.isin(first, self.inner_starts)
        memory[inner] = self.memories[np.searchsorted(self.inner_starts, first[inner])]

        rows = np.minimum(first + offsets * self._copies, replay.end - 1)
        inside = rows == first + offsets * self._copies
        inside &= replay.take("step", rows) == replay.take("step", first) + offsets
        rows = np.where(inside, rows, first)
        last = first + self.length * self._copies
        n_step = np.broadcast_to(n_step, first[..., 0, :].shape)[..., None, :]
        counted, reward, discount, end = replay.returns(rows[..., :-1, :], gamma, n_step, last)
        return Batch(
            **{name: replay.take(name, rows) for name in _SHOWN},
            action=np.where(inside[..., None], replay.take("action", rows), -1),
            final=replay.take("final", rows) | ~inside,
            memory=memory,
            counted=counted & inside[..., :-1, :, None],
            reward=reward,
            discount=discount,
            end=((end - first[..., None]) // self._copies).astype(np.int32),
        )
