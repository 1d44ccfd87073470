"""Returns along a rollout, for on-policy algorithms. T counts rows, C copies and N agents."""

import numpy as np


def discounted_returns(
    reward: np.ndarray,
    acted: np.ndarray,
    terminated: np.ndarray,
    final: np.ndarray,
    values: np.ndarray,
    gamma: float,
) -> np.ndarray:
    """The return of each turn, [T, C, N]. It is meaningful where `acted`.

    The first three arguments are [T, C, N], and `final` is [T, C]. `values` [T + 1, C, N] stand in
    for what follows a truncation or the last row. An agent's discount advances by its own
    turns, and a reward that comes while it waits counts for its latest action.
    """
    returns, ahead, collected = np.zeros_like(reward), values[-1], np.zeros_like(reward[0])
    for row in reversed(range(len(reward))):
        over = final[row, :, None]
        ahead = np.where(over, values[row], np.where(terminated[row], 0, ahead))
        collected = np.where(over, 0, collected + reward[row])
        returns[row] = collected + gamma * ahead
        ahead, collected = np.where(acted[row], returns[row], ahead), collected * ~acted[row]
    return returns
