"""Returns along a trajectory, for a user's own on-policy algorithm."""

import numpy as np
import tensorflow as tf

from bmarl_tf.ops.graphs import compiled
from bmarl_tf.ops.turns import Phase, lambda_returns, turns
from bmarl_tf.training.trajectory import Trajectory


@compiled
def _returns(reward: tf.Tensor, values: tf.Tensor, gamma: float, flags: tuple) -> tf.Tensor:
    course = turns(
        tf.fill(reward.shape[1:], int(Phase.WAITING)), *flags, gamma=gamma, td_lambda=1.0
    )
    # The caller's critic knows only agents that act, so one that waits is a turn from its value.
    worth = tf.gather([1.0, gamma, 0.0, 0.0], course.phase) * values
    return lambda_returns(reward, course.discount, course.trace, worth[1:])


def discounted_returns(trajectory: Trajectory, values: np.ndarray, gamma: float) -> np.ndarray:
    """The return of each turn, [T, copies, N]. It is meaningful where an agent acted.

    `values` [T + 1, copies, N] are those of each row and of `trajectory.after`, and stand in for
    what follows a truncation or the last row. An agent's discount advances by its own turns, and a
    reward that comes later in the trajectory, before it acts again, counts for its latest action.
    """
    flags = trajectory.through("present"), trajectory.through("final"), trajectory.terminated
    return _returns(trajectory.reward, np.float32(values), float(gamma), flags).numpy()
