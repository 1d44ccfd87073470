"""How strange an observation is, beside what the agents of a role saw in training."""

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from bmarl_tf.bayes.novelty import Novelty
from bmarl_tf.bayes.settings import PosteriorSettings
from bmarl_tf.envs.packing import unpacked
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.networks.encoders import Scaler
from bmarl_tf.networks.pictures import picture_channels
from bmarl_tf.state import Arrays, under

_FEATURES = 256
_POSTERIOR = PosteriorSettings(prior_variance=1.0, noise_variance=0.01)
_HELD_OUT = 4  # One step in so many sets the scale, as the fitted ones would look too familiar.
_QUANTILES, _MOST_ROWS = 1000, 2**15


def sighted(state: Arrays, team: Team, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two independent samples of what the agents `members` saw, each [rows, obs_dim]."""
    saved, size = under("sightings", state), team.obs_dims[members[0]]
    acted = saved["acted"][:, members] if saved else np.zeros((0, 1), bool)
    rng = np.random.default_rng(0)
    held_out = rng.permutation(len(acted))[:, None] % _HELD_OUT == 0
    if not ((acted & held_out).any() and (acted & ~held_out).any()):
        raise UserError(
            f"the run has kept no observations of {team.agents[members[0]]} to judge novelty by, "
            "as in a run of release 0.1.0; resume it for some thousand steps first"
        )
    seen = unpacked(tf.constant(saved["observation"]), team).numpy()[:, members, :size]
    fitted, held = (
        rng.permutation(seen[acted & own])[:_MOST_ROWS] for own in (~held_out, held_out)
    )
    return fitted, held


def novelty_model(state: Arrays, team: Team, members: np.ndarray, seed: int) -> keras.Model:
    """Raw [batch, obs_dim] -> [batch]: the share of training that the posterior knows better."""
    spaces, (fitted, held_out) = team.spaces[members[0]], sighted(state, team, members)
    scaler = Scaler(spaces.obs_dim, "scaling", 10.0, picture_channels(spaces, "auto"))
    scaler.observe(fitted)

    def frequencies(rng: np.random.Generator, waves: int) -> np.ndarray:
        return rng.standard_normal((spaces.obs_dim, waves), np.float32) / spaces.obs_dim**0.5

    novelty = Novelty(_POSTERIOR, 1, frequencies, _FEATURES, seed)
    novelty.visit(scaler(fitted), tf.constant(0), np.ones(len(fitted), bool))
    usual = novelty.deviation(scaler(held_out), 0)
    # The margin keeps rounding from deciding the rank of an observation that training repeats.
    edges = 1.001 * np.quantile(usual, (np.arange(_QUANTILES) + 0.5) / _QUANTILES).astype("f")
    observation = keras.Input((spaces.obs_dim,))
    known = novelty.frozen(scaler(observation), 0) <= edges  # so that NaN counts as strange
    return keras.Model(observation, 1 - ops.mean(ops.cast(known, "float32"), -1), name="novelty")
