"""The policies' networks."""

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Team
from bmarl_tf.models.layers import StackedDense
from bmarl_tf.models.sharing import Sharing
from bmarl_tf.seeds import Purpose


class Actor(keras.Model):
    """An MLP on each agent's own observation: [G, obs_dim, K'] -> logits [G, actions, K']."""

    def __init__(self, config: Config, team: Team) -> None:
        super().__init__()
        sharing, width = Sharing(team, config.share_roles), config.hidden_size
        rng = np.random.default_rng([config.seed, Purpose.ACTOR_WEIGHTS])
        self.first = StackedDense(sharing, team.obs_dim, width, rng, "first")
        self.second = StackedDense(sharing, width, width, rng, "second")
        self.logits = StackedDense(sharing, width, team.actions, rng, "logits")
        self.built = True

    def call(self, observation: tf.Tensor) -> tf.Tensor:
        return self.logits(tf.nn.relu(self.second(tf.nn.relu(self.first(observation)))))
