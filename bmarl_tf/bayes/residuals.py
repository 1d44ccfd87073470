"""How large the critic's recent errors are, for predictive intervals of any shape."""

import numpy as np
from scipy import special

from bmarl_tf.state import Stateful

_SIZES = np.geomspace(1e-5, 1e5, 201)
_MEMORY = 0.9


class Residuals(Stateful):
    """A fading histogram per network.

    Most steps are easy to predict and a few are not, so normal intervals would be too wide.
    """

    def __init__(self, networks: int, noise_variance: float) -> None:
        # One residual's worth of the assumed noise stands in until there are real ones.
        assumed = np.diff(special.erf(_SIZES / (2 * noise_variance) ** 0.5), prepend=0)
        self.counts = np.tile(assumed, (networks, 1))

    def add(self, network: np.ndarray, error: np.ndarray) -> None:
        """Both [rows]."""
        self.counts *= _MEMORY
        np.add.at(self.counts, (network, np.searchsorted(_SIZES[:-1], np.abs(error))), 1)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """The sizes that these shares of the errors stay within, [networks, levels]."""
        totals = np.cumsum(self.counts, axis=1)
        return np.array([np.interp(levels * own[-1], own, _SIZES) for own in totals])
