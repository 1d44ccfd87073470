"""The convolutional encoder, for the pictures in an observation."""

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


def channels_of(leaf: Leaf) -> np.ndarray:
    """The channel of each of a picture's numbers, [size]."""
    before, height, width, after = _axes(leaf)
    numbers = np.arange(before * after).reshape(before, 1, after)
    return np.broadcast_to(numbers, (before, height * width, after)).ravel()


def convolved(flat: tf.Tensor, leaf: Leaf) -> tf.Tensor:
    """A picture's numbers [rows, size] -> features [rows, at most 1,152].

    The first layer reads patches that do not overlap. On a CPU that trains four times as fast as
    the overlapping ones of DQN, and its cost is linear in the pixels.
    """
    before, height, width, after = _axes(leaf)
    picture = ops.reshape(flat, (-1, before, height * width, after))
    picture = ops.reshape(ops.transpose(picture, (0, 2, 1, 3)), (-1, height, width, before * after))
    patch = math.ceil(height / _PATCHES), math.ceil(width / _PATCHES)
    patch = (3, 3) if patch == (1, 1) else patch
    stride = patch if max(height, width) > _PATCHES else 1
    for filters, size, step in (16, patch, stride), (32, 3, 2):
        picture = keras.layers.Conv2D(
            filters, size, step, "same", activation="relu", kernel_initializer="he_uniform"
        )(picture)
    return keras.layers.Flatten()(picture)


def _axes(leaf: Leaf) -> tuple[int, int, int, int]:
    """The channels before the plane, its height and width, and the channels after it."""
    shape, plane = leaf.shape, plane_of(leaf.shape)
    return math.prod(shape[:plane]), shape[plane], shape[plane + 1], math.prod(shape[plane + 2 :])
