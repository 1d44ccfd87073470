"""MADDPG's critic up to its last layer."""

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.models.layers import StackedDense
from bmarl_tf.models.scaling import input_size
from bmarl_tf.models.sharing import Sharing
from bmarl_tf.seeds import Purpose


class JointCritic(keras.Model):
    """An MLP per agent on all observations and actions, its own first.

    The first layer comes in two parts, so that trying another own action repeats only one.
    """

    def __init__(self, config: Config, team: Team) -> None:
        super().__init__()
        self._sharing = sharing = Sharing(team, config.share_roles)
        self._actions, width = team.actions, config.hidden_size
        self._others = (np.arange(team.size)[:, None] + np.arange(1, team.size)) % team.size
        inputs = team.size * (input_size(config, team) + team.actions) - team.actions
        rng = np.random.default_rng([config.seed, Purpose.CRITIC_WEIGHTS])
        self.joint = StackedDense(sharing, inputs, width, rng, "joint")
        self.own_action = StackedDense(sharing, team.actions, width, rng, "own_action")
        self.hidden = StackedDense(sharing, width, width, rng, "hidden")
        self.built = True

    def context(self, observation: tf.Tensor, action: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        """The first layer, less the own action.

        observation [G, inputs, K'], one-hot action [G, actions, K'], present [G, K'].
        """
        sharing = self._sharing
        each = tf.where(present[:, None], tf.concat([observation, action], axis=1), 0.0)
        each = sharing.unfold(each)
        others = tf.reshape(tf.gather(each, self._others), [sharing.agents, -1, each.shape[-1]])
        if sharing.agents > 1:
            observation = tf.concat([observation, sharing.fold(others)], axis=1)
        return self.joint(observation)

    def call(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """context [G, width, K'], one-hot own action [G, actions, K'] -> [G, width, K']."""
        return tf.nn.relu(self.hidden(tf.nn.relu(context + self.own_action(action))))
