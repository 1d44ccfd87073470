"""The posterior's deviation as an exploration bonus."""

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.bayes.novelty import Novelty
from bmarl_tf.bayes.settings import PosteriorSettings
from bmarl_tf.networks.encoders import Encoders
from bmarl_tf.networks.sharing import Sharing
from bmarl_tf.training.exploration import Exploration

_FEATURES = 256
# Each wave runs along so few readings. Along dozens at once, every observation is unlike every
# other, so the bonus is noise, and the team does worse than chance.
_READINGS = 2
# Of a wave's readings together, and of each slot of an action. With more weight on the action, the
# team tries each action where it stands, and goes nowhere.
_FREQUENCY, _ACTION_FREQUENCY = 2.5, 0.25
_POSTERIOR = PosteriorSettings(prior_variance=1.0, noise_variance=1.0, forgetting=0.999)


def frequencies(obs_dim: int, actions: int, rng: np.random.Generator, waves: int) -> np.ndarray:
    """[obs_dim + actions, waves]. A large observation has more readings in a wave, to use all."""
    readings = min(max(_READINGS, math.ceil(3 * obs_dim / waves)), obs_dim)
    along = rng.permuted(np.tile(np.arange(obs_dim)[:, None] < readings, waves), axis=0)
    drawn = rng.standard_normal((obs_dim + actions, waves), np.float32)
    drawn[:obs_dim] *= along * np.float32(_FREQUENCY / readings**0.5)
    drawn[obs_dim:] *= _ACTION_FREQUENCY
    return drawn


class PosteriorBonus(Exploration):
    """The agents of a role share one posterior, over their observations and actions."""

    def __init__(self, settings: Any, encoders: Encoders) -> None:
        super().__init__(settings, encoders)
        self._roles = Sharing.of(self.team, by_role=True)
        draw = functools.partial(frequencies, self.team.obs_dim, self.team.actions)
        self.novelty = Novelty(_POSTERIOR, self._roles.networks, draw, _FEATURES, settings.seed)

    def bonus(self, inputs: tf.Tensor) -> tf.Tensor:
        by_role = enumerate(self._roles.split(inputs))
        deviation = self._roles.join([self.novelty.deviation(rows, i) for i, rows in by_role])
        # The logarithm has a slope among well-known places too, which leads out of them.
        return tf.math.log(deviation[..., 0])

    def visit(self, inputs: tf.Tensor, acted: tf.Tensor) -> None:
        self.novelty.visit(inputs, self._roles.owner.astype(np.int32), acted)


def none(*_: Any) -> None:
    """What `--exploration=none` picks."""
