"""The state of a batch of worlds, and helpers for reading it.

The batch is the last axis of every tensor here, so that each operation runs along
contiguous memory however few bodies a world has.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

SILENT = -1


class World(NamedTuple):
    """Everything that differs between worlds, or between steps."""

    position: tf.Tensor  # float32 [agents, 2, batch]
    velocity: tf.Tensor  # float32 [agents, 2, batch]
    landmarks: tf.Tensor  # float32 [landmarks, 2, batch]
    symbol: tf.Tensor  # int32 [agents, batch]: the last action, or SILENT after a reset
    task: dict[str, tf.Tensor]  # int32 [n, batch] each: goals and pairings
    step: tf.Tensor  # int32 [batch]
    valid: tf.Tensor  # bool [batch]: false once an action was out of range
    signal: Any = ()  # with continuous actions, the last ones: float32 [agents, actions, batch]


def squared_norm(vector: tf.Tensor) -> tf.Tensor:
    """[..., 2, batch] -> [..., batch]."""
    return tf.square(vector[..., 0, :]) + tf.square(vector[..., 1, :])


def offsets(origins: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Each target minus each origin: [n, 2, batch], [m, 2, batch] -> [n, m, 2, batch]."""
    return targets[None] - origins[:, None]


def distances(origins: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """[n, 2, batch], [m, 2, batch] -> [n, m, batch]."""
    return tf.sqrt(squared_norm(offsets(origins, targets)))


def others(values: tf.Tensor) -> tf.Tensor:
    """For each row, all the other rows in order: [n, ...] -> [n, n - 1, ...]."""
    count = values.shape[0]
    column = np.arange(count - 1)
    return tf.gather(values, column + (column >= np.arange(count)[:, None]))


def pick(values: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """Rows chosen per world: [n, width, batch], int32 [m, batch] -> [m, width, batch]."""
    _, width, batch = values.shape
    within_row = tf.reshape(tf.range(width * batch), [width, batch])
    return tf.gather(tf.reshape(values, [-1]), index[:, None] * (width * batch) + within_row)


def one_hot(index: tf.Tensor, size: int) -> tf.Tensor:
    """int32 [n, batch] -> float32 [n, size, batch]; all zero for SILENT."""
    return tf.one_hot(index, size, axis=1)


def heard(world: World, speakers: slice, size: int, order: tf.Tensor | None = None) -> tf.Tensor:
    """What `speakers` last said, float32 [n, size, batch], or those of them in `order` [n, batch].

    It is a one-hot symbol, or with continuous actions a weight for each symbol.
    """
    continuous = tf.is_tensor(world.signal)
    said = world.signal[speakers, :size] if continuous else world.symbol[speakers, None]
    said = said if order is None else pick(said, order)
    return said if continuous else one_hot(said[:, 0], size)


def join(parts: Sequence[tf.Tensor]) -> tf.Tensor:
    """Lays parts of an observation side by side: [n, ..., batch] each -> [n, size, batch]."""
    flat = [tf.reshape(p, [p.shape[0], p.shape[1:-1].num_elements(), p.shape[-1]]) for p in parts]
    return tf.concat(flat, axis=1)
