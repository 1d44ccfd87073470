"""A trained run's critic: what each action is worth, and how sure the posterior is of it."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import stats

from bmarl_tf import state
from bmarl_tf.bayes.best_action import probability_best
from bmarl_tf.config import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.training.replay import Replay


class Values(NamedTuple):
    """One figure per own action. The first two are in the environment's units."""

    mean: tf.Tensor
    std: tf.Tensor
    probability_best: tf.Tensor


class Critic:
    """The Integrators and posteriors of one checkpoint. N counts agents."""

    def __init__(self, config: Config, team: Team, saved: state.Arrays) -> None:
        if config.head != "bayesian":
            raise UserError(
                f"this run of {config.stored()['algorithm']} has no posterior to ask; "
                "train bmarl or bmarl_plus, with the bayesian head"
            )
        self._algorithm = config.build("algorithm", team)
        state.restore(state.slots(self._algorithm), saved)

    def values(
        self, observation: tf.Tensor, legal: tf.Tensor, action: tf.Tensor, present: tf.Tensor
    ) -> Values:
        """Raw [batch, N, obs_dim], [batch, N, actions], two of [batch, N] -> as `legal`."""
        head, scaler = self._algorithm.head, self._algorithm.value_scaler
        features = self._algorithm.critic([observation, action, present])
        mean, deviation = (
            head.values(head.outputs(features, target=True)),
            head.deviations(features),
        )
        return Values(
            scaler.offset[:, None] + scaler.deviation[:, None] * mean,
            scaler.deviation[:, None] * deviation,
            probability_best(mean, deviation, legal),
        )

    def covers(
        self, replay: Replay, rows: np.ndarray, levels: np.ndarray, seed: np.ndarray
    ) -> np.ndarray:
        """bool [rows, N, levels + 1]: whether Eq. 13's target is within each central predictive
        interval, and then whether there is a target.

        An interval joins the size of recent errors with the posterior's doubt about the mean.
        """
        algorithm, head = self._algorithm, self._algorithm.head
        batch, owner = algorithm.transitions(replay, rows), head.layout.sharing.owner
        features, _, error = map(np.asarray, algorithm.regression_rows(batch, seed))
        scales = tf.reshape(head.posterior.scale, [-1, *head.posterior.scale.shape[2:]])
        group, deviation = owner * batch.legal.shape[-1] + batch.action, np.zeros_like(error)
        for index in np.unique(group[batch.counted]):  # Only the actions taken, of maybe thousands.
            own = batch.counted & (group == index)
            deviation[own] = np.linalg.norm(features[own] @ scales[index].numpy(), axis=-1)
        doubt = deviation[..., None] * stats.halfnorm.ppf(levels)
        within = error[..., None] ** 2 <= doubt**2 + head.residuals.quantiles(levels)[owner] ** 2
        return np.insert(within, len(levels), True, -1) & batch.counted[..., None]
