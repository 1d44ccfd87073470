"""The policies' networks. Each takes one agent's own observation, and nothing of the others."""

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.models import categorical
from bmarl_tf.models.layers import StackedDense
from bmarl_tf.models.sharing import Sharing
from bmarl_tf.seeds import Purpose


class Actor(keras.Model):
    """An MLP: [G, inputs, K'] -> logits [G, actions, K']."""

    def __init__(self, config: Config, sharing: Sharing, inputs: int, actions: int) -> None:
        super().__init__()
        self.memory_size, width = 0, config.hidden_size
        rng = np.random.default_rng([config.seed, Purpose.ACTOR_WEIGHTS])
        self.first = StackedDense(sharing, inputs, width, rng, "first")
        self.second = StackedDense(sharing, width, width, rng, "second")
        self.logits = StackedDense(sharing, width, actions, rng, "logits")
        self.built = True

    def call(self, observation: tf.Tensor) -> tf.Tensor:
        return self.logits(tf.nn.relu(self.second(tf.nn.relu(self.first(observation)))))

    def act(
        self, observation: tf.Tensor, legal: tf.Tensor, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """log π [G, actions, K'], and the memory, which here is empty."""
        return categorical.log_policy(self(observation), legal), memory


class RecurrentActor(keras.Model):
    """A dense layer, a GRU and a value per action. Its policy is the best legal action."""

    def __init__(self, config: Config, sharing: Sharing, inputs: int, actions: int) -> None:
        super().__init__()
        self.memory_size = width = config.hidden_size
        rng = np.random.default_rng([config.seed, Purpose.ACTOR_WEIGHTS])
        self.first = StackedDense(sharing, inputs, width, rng, "first")
        self.from_input = StackedDense(sharing, width, 3 * width, rng, "from_input")
        self.from_memory = StackedDense(sharing, width, 3 * width, rng, "from_memory")
        self.values = StackedDense(sharing, width, actions, rng, "values")
        self.built = True

    def call(self, observation: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[G, inputs, K'] and [G, width, K'] -> Q [G, actions, K'] and the next memory."""
        seen = tf.split(self.from_input(tf.nn.relu(self.first(observation))), 3, axis=1)
        kept = tf.split(self.from_memory(memory), 3, axis=1)
        reset, keep = tf.sigmoid(seen[0] + kept[0]), tf.sigmoid(seen[1] + kept[1])
        new = tf.tanh(seen[2] + reset * kept[2])
        memory = new + keep * (memory - new)
        return self.values(memory), memory

    def act(
        self, observation: tf.Tensor, legal: tf.Tensor, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        values, memory = self(observation, memory)
        return categorical.greedy(categorical.log_policy(values, legal)), memory

    def unroll(self, observation: tf.Tensor, acted: tf.Tensor) -> tf.Tensor:
        """Whole episodes. [T, G, inputs, K'] and bool [T, G, K'] -> Q [T, G, actions, K']."""

        def step(carry: tuple, now: tuple) -> tuple:
            values, memory = self(now[0], carry[1])
            return values, tf.where(now[1][:, None], memory, carry[1])

        _, blocks, batch = acted.shape
        sizes = self.values.bias.shape[1], self.memory_size
        start = tuple(tf.zeros([blocks, size, batch]) for size in sizes)
        return tf.scan(step, (observation, acted), start)[0]


def make_actor(
    config: Config, sharing: Sharing, inputs: int, actions: int
) -> Actor | RecurrentActor:
    kind = RecurrentActor if config.method.learner == "q_learning" else Actor
    return kind(config, sharing, inputs, actions)
