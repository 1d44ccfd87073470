"""Returns along a trajectory, for on-policy algorithms. T counts rows, C copies and N agents."""

import numpy as np

from bmarl_tf.training.trajectory import Trajectory


def discounted_returns(trajectory: Trajectory, values: np.ndarray, gamma: float) -> np.ndarray:
    """The return of each turn, [T, C, N]. It is meaningful where an agent acted.

    `values` [T + 1, C, N] are those of each row and of `trajectory.after`, and stand in for what
    follows a truncation or the last row. An agent's discount advances by its own turns, and a
    reward that comes later in the trajectory, before it acts again, counts for its latest action.
    """
    reward, acted = trajectory.reward, trajectory.acted
    returns, ahead, collected = np.zeros_like(reward), values[-1], np.zeros_like(reward[0])
    for row in reversed(range(len(reward))):
        over = trajectory.final[row, :, None]
        ahead = np.where(over, values[row], np.where(trajectory.terminated[row], 0, ahead))
        collected = np.where(over, 0, collected + reward[row])
        returns[row] = collected + gamma * ahead
        ahead, collected = np.where(acted[row], returns[row], ahead), collected * ~acted[row]
    return returns
