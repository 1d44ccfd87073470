"""The convolutional encoder, for the pictures in an observation."""

import itertools
import math

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from bmarl_tf.envs.spaces import Leaf, Spaces, plane_of

_PATCHES = 12  # along a side, at most


def pictures_of(spaces: Spaces, encoder: object) -> list[Leaf]:
    """The leaves that are read as pictures under this `encoder` setting."""
    if encoder == "conv":
        return [leaf for leaf in spaces.leaves if len(leaf.shape) > 1 and not leaf.ranges]
    return [leaf for leaf in spaces.leaves if leaf.picture and encoder != "dense"]


def picture_channels(spaces: Spaces, encoder: object) -> list[tuple[slice, np.ndarray]]:
    """Each of those pictures' span in an observation, and its numbers' channels."""
    pictures = pictures_of(spaces, encoder)
    return [(span, _channels(leaf)) for leaf, span in spaces.spans() if leaf in pictures]


def _channels(leaf: Leaf) -> np.ndarray:
    """The channel of each of a picture's numbers, [size]."""
    before, height, width, after = _axes(leaf)
    numbers = np.arange(before * after).reshape(before, 1, after)
    return np.broadcast_to(numbers, (before, height * width, after)).ravel()


def convolved(flat: tf.Tensor, leaf: Leaf) -> tf.Tensor:
    """A picture's numbers [rows, size] -> features [rows, at most 1,152].

    The first convolution reads patches that do not overlap. On a CPU that trains four times as
    fast as the overlapping ones of DQN, and its cost is linear in the pixels. Both are written as
    matrix products, which stay fast inside a loop: see `graphs.summed`.
    """
    before, height, width, after = _axes(leaf)
    tall, wide = math.ceil(height / _PATCHES), math.ceil(width / _PATCHES)
    rows, columns = math.ceil(height / tall), math.ceil(width / wide)
    picture = ops.reshape(flat, (-1, height, width * after))
    if (rows * tall, columns * wide) != (height, width):
        below, beside = rows * tall - height, (columns * wide - width) * after
        picture = ops.pad(picture, [[0, 0], [0, below], [0, beside]])
    patches = ops.reshape(picture, (-1, before, rows, tall, columns, wide * after))
    patches = ops.transpose(patches, (0, 2, 4, 1, 3, 5))
    grid = _filtered(patches, before * tall * wide * after, 16)

    # Three by three, with a stride of two.
    grid = ops.pad(ops.reshape(grid, (-1, rows, columns, 16)), [[0, 0], [1, 1], [1, 1], [0, 0]])
    shifts = itertools.product(range(3), repeat=2)
    near = ops.concatenate([grid[:, y : y + rows : 2, x : x + columns : 2] for y, x in shifts], -1)
    return ops.reshape(_filtered(near, 9 * 16, 32), (-1, near.shape[1] * near.shape[2] * 32))


def _filtered(patches: tf.Tensor, size: int, filters: int) -> tf.Tensor:
    # With a bias, the many patches of background would drown the few that show something.
    layer = keras.layers.Dense(filters, "relu", use_bias=False, kernel_initializer="he_uniform")
    return layer(ops.reshape(patches, (-1, size)))


def _axes(leaf: Leaf) -> tuple[int, int, int, int]:
    """The channels before the plane, its height and width, and the channels after it."""
    shape, plane = leaf.shape, plane_of(leaf.shape)
    return math.prod(shape[:plane]), shape[plane], shape[plane + 1], math.prod(shape[plane + 2 :])
