"""A ring of whole episodes of any length, packed end to end without padding."""

import numpy as np
import tensorflow as tf

from bmarl_tf.data.episodes import Episodes, Transitions, episode_bytes, transitions
from bmarl_tf.data.replay import SEGMENT_BYTES, Segments
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError

_CHUNK_BYTES = 2**20


class RaggedReplay:
    """The newest episodes that fit in `capacity` rows.

    An episode of T steps takes T + 1 rows: nobody acts in the last, which holds what was
    seen at the end. Row number r lives in slot r % capacity. Draws count from the oldest
    episode, so they do not depend on where in the ring it lies.
    """

    def __init__(self, team: Team, capacity: int) -> None:
        self.capacity = capacity
        self.oldest = 0  # the number of the oldest episode held
        self._row_bytes = episode_bytes(team, 1) - episode_bytes(team, 0)
        self._chunk = min(max(_CHUNK_BYTES // self._row_bytes, 1), 512)
        # One more slot takes the padding of a chunk.
        self._store = Episodes(
            *(
                tf.Variable(tf.zeros([capacity + 1, *spec.shape[2:]], spec.dtype))
                for spec in Episodes.specs(team, 1, 1)
            )
        )
        self._edges = np.zeros(1, np.int64)  # each held episode's first row, then the end
        self._device_edges = tf.Variable(tf.zeros([capacity // 2 + 1], tf.int64))
        self._held = tf.Variable(0, dtype=tf.int64)

    @property
    def horizon(self) -> int:
        """The longest episode held, rounded up so that it seldom changes and compiles anew."""
        steps = int(np.diff(self._edges).max()) - 1
        grain = 1 << max(steps.bit_length() - 3, 0)
        return -(-steps // grain) * grain

    def add(self, episodes: Episodes) -> None:
        """Takes padded episodes, as NumPy arrays."""
        lengths = (episodes.action >= 0).any(2).sum(1)
        real = np.arange(episodes.observation.shape[1]) <= lengths[:, None]
        last = [[0, 0], [0, 1], [0, 0]]
        rows = episodes._replace(
            action=np.pad(episodes.action, last, constant_values=-1),
            reward=np.pad(episodes.reward, last),
            terminated=np.pad(episodes.terminated, last),
        )
        self._append(Episodes(*(values[real] for values in rows)), lengths + 1)

    def rows(self) -> tf.Tensor:
        return tf.gather(self._device_edges.value(), self._held) - self._device_edges[0] - 1

    def sample(self, size: int, seed: tf.Tensor) -> Transitions:
        """A draw of an episode's last row has nobody present, and so counts for nothing."""
        drawn = tf.random.stateless_uniform([size, 1], seed, 0, self.rows(), tf.int64)
        rows, age = self._device_edges[0] + drawn, 1 - (drawn[:, 0] + 1) / self.rows()
        return transitions(self._store, rows % self.capacity, (rows + 1) % self.capacity, age, True)

    def sample_episodes(self, count: int, seed: tf.Tensor) -> Episodes:
        chosen = tf.random.stateless_uniform([count, 1], seed, 0, self._held, tf.int64)
        first, end = (tf.gather(self._device_edges.value(), chosen + i) for i in range(2))
        # Repeating the last row pads an episode with steps in which nobody acts.
        rows = tf.minimum(first + np.arange(self.horizon + 1), end - 1) % self.capacity
        states, steps = self._store[:2], self._store[2:]
        return Episodes(
            *(tf.gather(store.value(), rows) for store in states),
            *(tf.gather(store.value(), rows[:, :-1]) for store in steps),
        )

    def segments(self, start: int) -> Segments:
        """Copies of the episodes from number `start` on, in pieces small enough to hold."""
        edges, at = self._edges, start - self.oldest
        while at < len(edges) - 1:
            reach = edges[at] + SEGMENT_BYTES // self._row_bytes
            stop = max(int(np.searchsorted(edges, reach, "right")) - 1, at + 1)
            slots = np.arange(edges[at], edges[stop]) % self.capacity
            arrays = {
                k: tf.gather(s.value(), slots).numpy() for k, s in self._store._asdict().items()
            }
            numbers = self.oldest + at, self.oldest + stop
            yield numbers, arrays | {"rows": np.diff(edges[at : stop + 1])}
            at = stop

    def refill(self, start: int, arrays: dict[str, np.ndarray]) -> None:
        """Puts back a piece from `segments`, whose first episode was number `start`."""
        if start != self.oldest + len(self._edges) - 1:
            self.oldest, self._edges = start, self._edges[-1:]
        self._append(Episodes(*(arrays[name] for name in Episodes._fields)), arrays["rows"])

    def _append(self, rows: Episodes, counts: np.ndarray) -> None:
        if counts.max() > self.capacity:
            raise UserError(
                f"buffer_size is {self.capacity:,}, too small for an episode of "
                f"{counts.max() - 1:,} steps"
            )
        start, total = self._edges[-1], counts.sum()
        for at in range(max(total - self.capacity, 0), total, self._chunk):
            index = at + np.arange(self._chunk)
            slots = np.where(index < total, (start + index) % self.capacity, self.capacity)
            self._write(slots, Episodes(*(values.take(index, 0, mode="clip") for values in rows)))
        edges = np.concatenate([self._edges, start + np.cumsum(counts)])
        lost = int(np.searchsorted(edges, edges[-1] - self.capacity))
        self.oldest, self._edges = self.oldest + lost, edges[lost:]
        spare = self._device_edges.shape[0] - len(self._edges)
        self._device_edges.assign(np.pad(self._edges, [0, spare]))
        self._held.assign(len(self._edges) - 1)

    @tf.function(jit_compile=True, autograph=False)
    def _write(self, slots: tf.Tensor, rows: Episodes) -> None:
        for store, new in zip(self._store, rows, strict=True):
            store.assign(tf.tensor_scatter_nd_update(store, slots[:, None], new))
