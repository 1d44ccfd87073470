"""Observations as they are stored, and as networks read them. N counts agents.

In a team that sees uint8 pictures, a stored observation is each leaf's bytes, end to end. Rollouts
and replay then hold one byte for a pixel, and need know nothing of pictures.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.spaces import Spaces
from bmarl_tf.envs.team import Team


def unpacked(observation: tf.Tensor, team: Team) -> tf.Tensor:
    """A stored [batch, N, row_size] as float32 [batch, N, obs_dim]. Floats pass as they are."""
    if observation.dtype != tf.uint8:
        return observation

    def leaves(spaces: Spaces) -> list[tf.Tensor]:
        found, end = [], 0
        for leaf in spaces.leaves:
            own = observation[..., end : (end := end + leaf.stored_bytes)]
            if not leaf.is_bytes:
                own = tf.bitcast(tf.reshape(own, [-1, team.size, leaf.size, 4]), tf.float32)
            found.append(tf.cast(own, tf.float32))
        return found

    return _by_agent(team, leaves, team.obs_dim)


def packed(observation: tf.Tensor, team: Team) -> tf.Tensor:
    """The inverse of `unpacked`. Pixels are rounded and clipped."""
    if not team.has_pixels:
        return observation

    def leaves(spaces: Spaces) -> list[tf.Tensor]:
        return [
            tf.saturate_cast(tf.round(observation[..., span]), tf.uint8)
            if leaf.is_bytes
            else tf.reshape(
                tf.bitcast(observation[..., span], tf.uint8), [-1, team.size, 4 * leaf.size]
            )
            for leaf, span in spaces.spans()
        ]

    return _by_agent(team, leaves, team.row_size)


def _by_agent(team: Team, leaves: Callable[[Spaces], list[tf.Tensor]], size: int) -> tf.Tensor:
    """Each agent's row, from the `leaves` that its own spaces give."""
    result = None
    for spaces in dict.fromkeys(team.spaces):
        rows = tf.concat(leaves(spaces), -1)
        rows = tf.pad(rows, [[0, 0], [0, 0], [0, size - rows.shape[-1]]])
        own = np.array([[each == spaces] for each in team.spaces])
        result = rows if result is None else tf.where(own, rows, result)
    return result
