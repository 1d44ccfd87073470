"""All that acting needs: the actors, and the scaling of what they see."""

import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Team
from bmarl_tf.models import categorical
from bmarl_tf.models.actor import Actor
from bmarl_tf.models.layers import named_weights, prefixed
from bmarl_tf.models.scaling import ObservationScaler
from bmarl_tf.models.sharing import Sharing


class Policy:
    """Every agent's distribution over its actions, each from its own raw observation."""

    def __init__(self, config: Config, team: Team) -> None:
        self.sharing = Sharing(team, config.share_roles)
        self.actor = Actor(config, team)
        self.scaler = ObservationScaler(team, self.sharing)

    def __call__(self, observation: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        """observation [N, obs_dim, K], legal [N, actions, K] -> log π [N, actions, K]."""
        logits = self.actor(self.sharing.fold(self.scaler(observation)))
        return categorical.log_policy(self.sharing.unfold(logits), legal)

    def variables(self) -> dict[str, tf.Variable]:
        return prefixed(actor=named_weights(self.actor), observations=self.scaler.variables())
