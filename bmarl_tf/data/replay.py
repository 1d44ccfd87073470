"""A ring of whole episodes, held in variables on the device that trains."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from bmarl_tf.data.episodes import Episodes, Team, Transitions

_SEGMENT_BYTES = 2**26


def replay_bytes(team: Team, capacity: int) -> int:
    """The memory that a replay of `capacity` episodes takes."""
    return capacity * sum(s.shape.num_elements() * s.dtype.size for s in Episodes.specs(team, 1))


class Replay:
    """The newest `capacity` episodes, added `per_round` at a time.

    Episode number e lives in slot e % capacity.
    """

    def __init__(self, team: Team, capacity: int, per_round: int) -> None:
        self.capacity = capacity
        self._round = per_round
        self._segment = per_round * max(1, _SEGMENT_BYTES // replay_bytes(team, per_round))
        self._steps = team.episode_length
        self._store = Episodes(
            *(tf.Variable(tf.zeros(s.shape, s.dtype)) for s in Episodes.specs(team, capacity))
        )
        self.added = tf.Variable(0, dtype=tf.int64)

    @tf.function(jit_compile=True, autograph=False)
    def add(self, episodes: Episodes) -> None:
        """Writes up to `capacity` episodes in place, over the oldest."""
        count = episodes.reward.shape[0]
        slots = (self.added + tf.range(count, dtype=tf.int64)) % self.capacity
        for store, new in zip(self._store, episodes, strict=True):
            store.assign(tf.tensor_scatter_nd_update(store, slots[:, None], new))
        self.added.assign_add(count)

    def sample(self, size: int, seed: tf.Tensor) -> Transitions:
        """`size` transitions, uniformly and with replacement."""
        held = tf.minimum(self.added, self.capacity)
        flat = tf.random.stateless_uniform([size], seed, 0, held * self._steps, tf.int64)
        now = tf.cast(tf.stack([flat // self._steps, flat % self._steps], axis=1), tf.int32)
        then = now + tf.constant([0, 1])

        def take(store: tf.Variable, index: tf.Tensor) -> tf.Tensor:
            return tf.experimental.numpy.moveaxis(tf.gather_nd(store.value(), index), 0, -1)

        store = self._store
        terminated = take(store.terminated, now)
        present = take(store.present, now) & take(store.present, then)
        return Transitions(
            observation=take(store.observation, now),
            legal=take(store.legal, now),
            present=present,
            action=tf.cast(take(store.action, now), tf.int32),
            reward=take(store.reward, now),
            terminated=terminated,
            next_observation=take(store.observation, then),
            next_legal=take(store.legal, then),
            next_present=present & ~terminated,
        )

    def segments(self, start: int) -> Iterator[tuple[tuple[int, int], dict[str, np.ndarray]]]:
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
            self.add(Episodes(**{k: v[at : at + self._round] for k, v in arrays.items()}))
