"""Decides which warehouse agents get to move, as the `rware` package does."""

import numpy as np
import tensorflow as tf

from mpe_envs.grids.ops import as_int, largest, repeat, shift_left, total


def _members(flags: tf.Tensor) -> tf.Tensor:
    """bool [..., agents, batch] -> int32 [..., batch], with bit i for agent i."""
    return total(shift_left(as_int(flags), tf.range(flags.shape[-2])[:, None]), -2)


def _queue_lengths(followers: tf.Tensor) -> tf.Tensor:
    """The longest queue behind each agent, from the `_members` that want its cell.

    An agent in a ring, or one that stands still, counts as having every agent behind it.
    """
    agents = followers.shape[0]

    def lengthen(lengths: tf.Tensor) -> tf.Tensor:
        longest = _members(lengths == largest(lengths))
        return lengths + as_int(followers & longest != 0)

    return repeat(agents, lengthen, tf.zeros_like(followers))


def may_move(cell: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Each agent's cell and the cell it wants, int32 [agents, batch] each -> bool, alike.

    Of the agents that want one cell, the one with the longest queue behind it wins. A winner
    moves if the cell is empty or its occupant moves. So rings turn, but two agents cannot swap.
    """
    agents = cell.shape[0]
    index = np.arange(agents, dtype=np.int32)[:, None]
    follows = target[:, None] == cell  # [i, j]: agent i wants agent j's cell
    followed_by = cell[:, None] == target
    followers, leader = _members(followed_by), _members(follows)

    # Ties go to the cell that comes first when each agent in turn lists its cell and its target.
    listed = -largest(-tf.where(followed_by, 2 * index + 1, 2 * index[:, None]), 1)
    priority = _queue_lengths(followers) * 2 * agents - tf.minimum(listed, 2 * index)
    beaten = total((target[:, None] == target) & (priority[:, None] < priority), 1) > 0
    swapping = (followers & leader != 0) & (cell != target)

    def hold_up_followers(stuck: tf.Tensor) -> tf.Tensor:
        return stuck | as_int(leader & _members(stuck == 1) != 0)

    return repeat(agents - 1, hold_up_followers, as_int(beaten | swapping)) == 0
