"""The critic's last layer: how features become values, targets and a loss. N counts agents."""

import dataclasses
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf import settings
from bmarl_tf.networks.encoders import narrow_dense
from bmarl_tf.networks.sharing import Sharing
from bmarl_tf.ops import distributions, losses
from bmarl_tf.state import Stateful


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a head is built for."""

    sharing: Sharing
    actions: list[int]  # of each network
    width: int  # of the features
    gamma: float


class Head(Stateful):
    """A linear layer with `size` outputs per action, each fitted to its own target.

    To make another, subclass this and override any of `size`, `values`, `target` and `loss`.
    Rewards and values are on the standardised scale.
    """

    Settings: type[settings.Settings] = settings.Settings

    def __init__(self, settings: Any, layout: Layout) -> None:
        self.settings, self.layout = settings, layout
        self.live_layers, self.target_layers = self._layers(), self._layers()

    @property
    def size(self) -> int:
        """Outputs per action."""
        return 1

    def outputs(self, features: tf.Tensor, target: bool = False) -> tf.Tensor:
        """features [batch, N, width] -> [batch, N, actions, size], live or from the target copy."""
        layers = self.target_layers if target else self.live_layers
        flat = self.layout.sharing.apply(layers, features)
        return tf.reshape(flat, [-1, flat.shape[1], max(self.layout.actions), self.size])

    def estimate(self, features: tf.Tensor) -> tf.Tensor:
        """The live `outputs`, without any draw that is made for exploring."""
        return self.outputs(features)

    def values(self, outputs: tf.Tensor) -> tf.Tensor:
        """[batch, N, actions, size] -> Q [batch, N, actions]."""
        return tf.reduce_mean(outputs, -1)

    def target(
        self,
        reward: tf.Tensor,
        discount: tf.Tensor,
        next_outputs: tf.Tensor,
        next_log_policy: tf.Tensor,
        alpha: tf.Tensor | float,
    ) -> tf.Tensor:
        """What `loss` aims at. Here it is Eq. 13's y for each output, [batch, N, size].

        reward and discount are [batch, N], and next_log_policy is [batch, N, actions].
        """
        by_output = tf.linalg.matrix_transpose(next_outputs)
        return losses.soft_target(
            reward[..., None], discount[..., None], by_output, next_log_policy[..., None, :], alpha
        )

    def loss(self, taken: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        """The taken action's outputs [batch, N, size], and `target`'s result -> [batch, N]."""
        return tf.reduce_mean(tf.square(taken - target), -1)

    def taken(self, outputs: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """The outputs of `action` [batch, N], as `loss` takes them."""
        return tf.reduce_sum(outputs * tf.one_hot(action, outputs.shape[-2])[..., None], -2)

    def _layers(self) -> list[Any]:
        width = self.layout.width
        layers = [
            narrow_dense(count * self.size, width, bias=False) for count in self.layout.actions
        ]
        for layer in layers:
            layer.build((None, width))
        return layers


class PointHead(Head):
    """The point estimate, by squared error or Huber's loss."""

    def loss(self, taken: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        delta = self.settings.huber_delta
        return (
            2 * keras.losses.huber(target, taken, delta) if delta else super().loss(taken, target)
        )


class EnsembleHead(Head):
    """Several point heads, each with its own start and its own targets. Q is their mean."""

    @property
    def size(self) -> int:
        return self.settings.members


class CategoricalHead(Head):
    """Logits of the scaled return over fixed atoms, fitted by cross-entropy."""

    @property
    def size(self) -> int:
        return self.settings.atoms

    @property
    def atoms(self) -> np.ndarray:
        bound = self.settings.atom_range / (1 - self.layout.gamma)
        return np.linspace(-bound, bound, self.size, dtype=np.float32)

    def values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(outputs) * self.atoms, -1)

    def target(
        self,
        reward: tf.Tensor,
        discount: tf.Tensor,
        next_outputs: tf.Tensor,
        next_log_policy: tf.Tensor,
        alpha: tf.Tensor | float,
    ) -> tf.Tensor:
        """Probabilities [batch, N, atoms], whose mean is Eq. 13's y unless the atoms end first."""
        probabilities = tf.nn.softmax(next_outputs)
        mixture = distributions.expectation(next_log_policy[..., None], probabilities, axis=-2)
        bonus = discount * alpha * distributions.entropy(next_log_policy)
        return losses.atoms_target(reward + bonus, discount, mixture, self.atoms)

    def loss(self, taken: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return -tf.reduce_sum(target * tf.nn.log_softmax(taken), -1)
