"""A ring of whole episodes of one length, held in variables on the device that trains."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import tensorflow as tf

from bmarl_tf.data.episodes import Episodes, Transitions, episode_bytes, transitions
from bmarl_tf.envs.team import Team

SEGMENT_BYTES = 2**26

# The numbers of a segment's first episode and of the one after its last, and its arrays.
Segments = Iterator[tuple[tuple[int, int], dict[str, np.ndarray]]]


class Sampler(Protocol):
    """Replay as a learner sees it. Draws are uniform, with replacement, and compile."""

    @property
    def horizon(self) -> int:
        """The steps T to which `sample_episodes` pads."""

    def rows(self) -> tf.Tensor:
        """How many transitions `sample` draws from, int64."""

    def sample(self, size: int, seed: tf.Tensor) -> Transitions: ...

    def sample_episodes(self, count: int, seed: tf.Tensor) -> Episodes: ...


class Replay:
    """The newest `capacity` episodes, added `per_round` at a time.

    Episode number e lives in slot e % capacity.
    """

    def __init__(self, team: Team, capacity: int, per_round: int) -> None:
        self.capacity = capacity
        self.horizon = steps = team.episode_length
        self._round = per_round
        self._segment = per_round * max(
            1, SEGMENT_BYTES // (per_round * episode_bytes(team, steps))
        )
        self._store = Episodes(
            *(
                tf.Variable(tf.zeros(s.shape, s.dtype))
                for s in Episodes.specs(team, capacity, steps)
            )
        )
        self.added = tf.Variable(0, dtype=tf.int64)

    @property
    def oldest(self) -> int:
        """The number of the oldest episode held."""
        return max(int(self.added) - self.capacity, 0)

    @tf.function(jit_compile=True, autograph=False)
    def add(self, episodes: Episodes) -> None:
        """Writes up to `capacity` episodes in place, over the oldest."""
        count = episodes.reward.shape[0]
        slots = (self.added + tf.range(count, dtype=tf.int64)) % self.capacity
        for store, new in zip(self._store, episodes, strict=True):
            store.assign(tf.tensor_scatter_nd_update(store, slots[:, None], new))
        self.added.assign_add(count)

    def rows(self) -> tf.Tensor:
        return tf.minimum(self.added, self.capacity) * self.horizon

    def sample(self, size: int, seed: tf.Tensor) -> Transitions:
        flat, steps = (
            tf.random.stateless_uniform([size], seed, 0, self.rows(), tf.int64),
            self.horizon,
        )
        now = tf.cast(tf.stack([flat // steps, flat % steps], axis=1), tf.int32)
        age = (self.added * steps - 1 - flat) % self.rows() / self.rows()
        return transitions(self._store, now, now + tf.constant([0, 1]), age, joins=False)

    def sample_episodes(self, count: int, seed: tf.Tensor) -> Episodes:
        held = tf.minimum(self.added, self.capacity)
        slots = tf.random.stateless_uniform([count], seed, 0, held, tf.int64)
        return Episodes(*(tf.gather(store.value(), slots) for store in self._store))

    def segments(self, start: int) -> Segments:
        """Copies of the episodes from number `start` on, in pieces small enough to hold."""
        end = int(self.added)
        for first in range(start, end, self._segment):
            stop = min(first + self._segment, end)
            slots = np.arange(first, stop) % self.capacity
            stores = self._store._asdict().items()
            yield (first, stop), {name: tf.gather(s.value(), slots).numpy() for name, s in stores}

    def refill(self, start: int, arrays: dict[str, np.ndarray]) -> None:
        """Puts back a piece from `segments`, whose first episode was number `start`."""
        self.added.assign(start)
        # A round at a time, so that pieces of every length share one compiled program.
        for at in range(0, len(arrays["reward"]), self._round):
            self.add(Episodes(*(arrays[name][at : at + self._round] for name in Episodes._fields)))
