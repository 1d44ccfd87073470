"""A trained run's critic: what each action is worth, and how sure the posterior is of it."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import stats

from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Transitions
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.learners.soft_actor_critic import SoftActorCritic
from bmarl_tf.models import losses
from bmarl_tf.models.best_action import probability_best
from bmarl_tf.runs.checkpoints import Arrays


class Values(NamedTuple):
    """One figure per own action. The first two are in the environment's units."""

    mean: tf.Tensor
    std: tf.Tensor
    probability_best: tf.Tensor


class Critic:
    """The Integrators and posteriors of one checkpoint."""

    def __init__(self, config: Config, team: Team, state: Arrays) -> None:
        if config.head != "bayesian":
            raise UserError(
                f"this run of {config.algorithm} has no posterior to ask; "
                "train bmarl or bmarl_plus, with the bayesian head"
            )
        self._learner = learner = SoftActorCritic(config, team)
        learner.restore(state)
        assert learner.posterior
        self._posterior, self._sharing = learner.posterior, learner.policy.sharing

    def values(
        self, observation: tf.Tensor, legal: tf.Tensor, action: tf.Tensor, present: tf.Tensor
    ) -> Values:
        """Raw [N, obs_dim, K], bool [N, actions, K], int32 and bool [N, K] -> [N, actions, K]."""
        learner, posterior, sharing = self._learner, self._posterior, self._sharing
        inputs = learner.policy.scaler(observation), action, present
        features = learner.trunk(*map(sharing.fold, inputs))
        mean = sharing.unfold(posterior.outputs(features, posterior.target))
        deviation = sharing.unfold(posterior.deviations(features))
        return Values(
            learner.value_scaler.value(mean),
            learner.value_scaler.distance(deviation),
            probability_best(mean, deviation, legal),
        )

    def covers(self, batch: Transitions, levels: np.ndarray, seed: tf.Tensor) -> tf.Tensor:
        """Whether Eq. 13's target is within each central predictive interval, [N, K, levels].

        An interval joins the size of recent errors with the posterior's doubt about the mean.
        """
        learner, posterior, sharing = self._learner, self._posterior, self._sharing
        batch = learner.prepared(batch)
        features = learner.trunk(batch.observation, batch.action, batch.present)
        values, target = posterior.outputs(features, posterior.target), learner.target(batch, seed)
        error = sharing.unfold(losses.critic_loss(values, batch.action, target))
        deviation = sharing.unfold(losses.taken(posterior.deviations(features), batch.action))
        with tf.init_scope():
            noise = posterior.residuals.quantiles(levels)[sharing.owner, None]
        doubt = deviation[..., None] * stats.halfnorm.ppf(levels)
        return error[..., None] <= doubt**2 + noise**2
