"""The posterior's deviation as an exploration bonus."""

from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.bayes.novelty import Novelty
from bmarl_tf.bayes.settings import PosteriorSettings
from bmarl_tf.networks.encoders import Encoders
from bmarl_tf.networks.sharing import Sharing
from bmarl_tf.training.exploration import Exploration

_FEATURES = 256
# Of a whole observation, and of each slot of an action. With more weight on the action, the team
# tries each action where it stands, and goes nowhere.
_FREQUENCIES = 2.5, 0.25
_POSTERIOR = PosteriorSettings(prior_variance=1.0, noise_variance=1.0, forgetting=0.999)


class PosteriorBonus(Exploration):
    """The agents of a role share one posterior, over their observations and actions."""

    def __init__(self, settings: Any, encoders: Encoders) -> None:
        super().__init__(settings, encoders)
        team, self._roles = self.team, Sharing.of(self.team, by_role=True)
        each = _FREQUENCIES[0] / team.obs_dim**0.5, _FREQUENCIES[1]
        frequencies, groups = np.repeat(each, [team.obs_dim, team.actions]), self._roles.networks
        self.novelty = Novelty(_POSTERIOR, groups, frequencies, _FEATURES, settings.seed)

    def bonus(self, inputs: tf.Tensor) -> tf.Tensor:
        by_role = enumerate(self._roles.split(inputs))
        deviation = self._roles.join([self.novelty.deviation(rows, i) for i, rows in by_role])
        # The logarithm has a slope among well-known places too, which leads out of them.
        return tf.math.log(deviation[..., 0])

    def visit(self, inputs: tf.Tensor, acted: tf.Tensor) -> None:
        self.novelty.visit(inputs, self._roles.owner.astype(np.int32), acted)


def none(*_: Any) -> None:
    """What `--exploration=none` picks."""
