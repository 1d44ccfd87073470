"""MAAC's critic up to its last layer."""

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.models.layers import StackedDense
from bmarl_tf.models.pooling import weighted_mean_of_others
from bmarl_tf.models.scaling import input_size
from bmarl_tf.models.sharing import Sharing
from bmarl_tf.seeds import Purpose

HEADS = 4
_SLOPE = 0.01


class Attention(keras.Model):
    """Each agent's own encoders, and attention heads that all critics share."""

    def __init__(self, config: Config, team: Team) -> None:
        super().__init__()
        self._sharing = sharing = Sharing(team, config.share_roles)
        self._actions = team.actions
        seen, encoder, width = input_size(config, team), config.encoder_size, config.hidden_size
        attended, shared = -(-encoder // HEADS) * HEADS, Sharing.single()
        rng = np.random.default_rng([config.seed, Purpose.CRITIC_WEIGHTS])
        self.rep_s = StackedDense(sharing, seen, encoder, rng, "rep_s")
        self.rep_sa = StackedDense(sharing, seen + team.actions, encoder, rng, "rep_sa")
        self.query = StackedDense(shared, encoder, attended, rng, "query")
        self.key = StackedDense(shared, encoder, attended, rng, "key")
        self.value = StackedDense(shared, encoder, attended, rng, "value")
        self.hidden = StackedDense(sharing, encoder + attended, width, rng, "hidden")
        self.built = True

    def call(self, observation: tf.Tensor, action: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        """observation [G, inputs, K'], action and present [G, K'] -> [G, width, K']."""
        sharing = self._sharing
        own = tf.nn.leaky_relu(self.rep_s(observation), _SLOPE)
        taken = tf.one_hot(action, self._actions, axis=1)
        each = tf.nn.leaky_relu(self.rep_sa(tf.concat([observation, taken], axis=1)), _SLOPE)

        def by_head(values: tf.Tensor) -> tf.Tensor:
            """Heads side by side, as if they were more transitions: [N, size, HEADS * K]."""
            return tf.reshape(
                sharing.unfold(values), [sharing.agents, values.shape[1] // HEADS, -1]
            )

        value = tf.nn.leaky_relu(self.value(each), _SLOPE)
        present = tf.tile(sharing.unfold(present), [1, HEADS])
        others = weighted_mean_of_others(
            by_head(value), present, by_head(self.query(own)), by_head(self.key(each))
        )
        others = sharing.fold(tf.reshape(others, [sharing.agents, value.shape[1], -1]))
        return tf.nn.leaky_relu(self.hidden(tf.concat([own, others], axis=1)), _SLOPE)
