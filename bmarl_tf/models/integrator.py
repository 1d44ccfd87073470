"""The Integrator: the critic up to its last layer."""

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.models.layers import StackedDense
from bmarl_tf.models.pooling import KEY_SIZE, mean_of_others, weighted_mean_of_others
from bmarl_tf.models.scaling import input_size
from bmarl_tf.models.sharing import Sharing
from bmarl_tf.seeds import Purpose


class Integrator(keras.Model):
    """Each agent's features, from everything but its own action."""

    def __init__(self, config: Config, team: Team) -> None:
        super().__init__()
        self._sharing = sharing = Sharing(team, config.share_roles)
        self._actions, self._leak = team.actions, config.feature_leak
        # With one other agent, or none, there is nothing to weigh.
        self._weighs = config.learned_weights and team.size > 2
        seen, encoder, width = input_size(config, team), config.encoder_size, config.hidden_size
        rng = np.random.default_rng([config.seed, Purpose.CRITIC_WEIGHTS])
        self.rep_s = StackedDense(sharing, seen, encoder, rng, "rep_s")
        self.rep_sa = StackedDense(sharing, seen + team.actions, encoder, rng, "rep_sa")
        self.hidden = StackedDense(sharing, 2 * encoder, width, rng, "hidden")
        if self._weighs:
            self.query = StackedDense(sharing, encoder, KEY_SIZE, rng, "query")
            self.key = StackedDense(sharing, encoder, KEY_SIZE, rng, "key")
            self.identity = Identity(team.size, rng)
        self.built = True

    def call(self, observation: tf.Tensor, action: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        """Eq. 7. observation [G, inputs, K'], action and present [G, K'] -> [G, width, K']."""
        own = tf.nn.relu(self.rep_s(observation))
        taken = tf.one_hot(action, self._actions, axis=1)
        each = tf.nn.relu(self.rep_sa(tf.concat([observation, taken], axis=1)))
        others = self._sharing.fold(self._others(own, each, present))
        hidden = self.hidden(tf.concat([own, others], axis=1))
        # Where targets are mostly noise, the loss falls fastest by silencing the features, and
        # without a leak they never come back.
        return tf.nn.leaky_relu(hidden, self._leak) if self._leak else tf.nn.relu(hidden)

    def _others(self, own: tf.Tensor, each: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        unfold = self._sharing.unfold
        if not self._weighs:
            return mean_of_others(unfold(each), unfold(present))
        query, key = unfold(self.query(own)), self.identity(unfold(self.key(each)))
        return weighted_mean_of_others(unfold(each), unfold(present), query, key)


class Identity(keras.layers.Layer):
    """Adds a learned vector per agent to keys [N, KEY_SIZE, K], so a query can name an agent."""

    def __init__(self, agents: int, rng: np.random.Generator) -> None:
        super().__init__(name="identity")
        self.embedding = self.add_weight((agents, KEY_SIZE, 1), "zeros", name="embedding")
        self.embedding.assign(rng.standard_normal(self.embedding.shape))
        self.built = True

    def call(self, keys: tf.Tensor) -> tf.Tensor:
        return keys + self.embedding
