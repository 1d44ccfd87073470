"""The critic's last layer: how features become values, targets and a loss.

To add one, subclass `LearnedHead`, and name it in `LEARNED_HEADS` and `config.HEADS`.
"""

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.models import categorical, losses
from bmarl_tf.models.sharing import Sharing
from bmarl_tf.seeds import Purpose


class Head:
    """One value per action, fitted by squared error.

    `live` and `target` are Eq. 9's weights w and w̄, [networks, outputs, width].
    """

    live: tf.Variable
    target: tf.Variable

    def __init__(self, sharing: Sharing) -> None:
        self._sharing = sharing

    def outputs(self, features: tf.Tensor, weights: tf.Variable) -> tf.Tensor:
        """features [G, width, K'] -> what the other methods take, here Q [G, actions, K']."""
        return losses.action_values(features, self._sharing.for_blocks(weights))

    def values(self, outputs: tf.Tensor) -> tf.Tensor:
        """Q [G, actions, K']."""
        return outputs

    def backup(
        self,
        reward: tf.Tensor,
        discount: tf.Tensor,
        next_outputs: tf.Tensor,
        next_log_policy: tf.Tensor,
        alpha: float,
    ) -> tf.Tensor:
        """What `loss` aims at, here y [G, K']. The arguments are those of Eq. 13."""
        return losses.soft_target(reward, discount, next_outputs, next_log_policy, alpha)

    def loss(self, outputs: tf.Tensor, action: tf.Tensor, backup: tf.Tensor) -> tf.Tensor:
        """[G, K']."""
        return losses.critic_loss(outputs, action, backup)


class LearnedHead(Head):
    """Weights learned by gradient, `each` outputs per action."""

    def __init__(self, config: Config, sharing: Sharing, actions: int, each: int = 1) -> None:
        super().__init__(sharing)
        self._actions, self._each = actions, each
        limit = config.hidden_size**-0.5
        rng = np.random.default_rng([config.seed, Purpose.HEAD_WEIGHTS])
        initial = rng.uniform(-limit, limit, (sharing.networks, actions * each, config.hidden_size))
        self.live, self.target = (keras.Variable(initial, dtype="float32") for _ in range(2))

    def _by_action(self, features: tf.Tensor, weights: tf.Variable) -> tf.Tensor:
        """[G, actions, each, K']."""
        flat = super().outputs(features, weights)
        return tf.reshape(flat, [flat.shape[0], self._actions, self._each, -1])

    def _of_action(self, outputs: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """[G, actions, each, K'] -> [G, each, K']."""
        return tf.reduce_sum(outputs * tf.one_hot(action, self._actions, axis=1)[:, :, None], 1)


class PointHead(LearnedHead):
    """The point estimate, by squared error or Huber's loss."""

    def __init__(self, config: Config, sharing: Sharing, actions: int) -> None:
        super().__init__(config, sharing, actions)
        self._delta = config.huber_delta

    def loss(self, outputs: tf.Tensor, action: tf.Tensor, backup: tf.Tensor) -> tf.Tensor:
        error = super().loss(outputs, action, backup)
        return losses.huber(error, self._delta) if self._delta else error


class EnsembleHead(LearnedHead):
    """Several point heads, each with its own start and its own targets. Q is their mean."""

    def __init__(self, config: Config, sharing: Sharing, actions: int) -> None:
        super().__init__(config, sharing, actions, config.members)

    def outputs(self, features: tf.Tensor, weights: tf.Variable) -> tf.Tensor:
        return self._by_action(features, weights)

    def values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(outputs, axis=2)

    def backup(
        self,
        reward: tf.Tensor,
        discount: tf.Tensor,
        next_outputs: tf.Tensor,
        next_log_policy: tf.Tensor,
        alpha: float,
    ) -> tf.Tensor:
        """[G, members, K']."""
        return losses.soft_target(
            reward[:, None], discount[:, None], next_outputs, next_log_policy[:, :, None], alpha
        )

    def loss(self, outputs: tf.Tensor, action: tf.Tensor, backup: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.square(self._of_action(outputs, action) - backup), axis=1)


class CategoricalHead(LearnedHead):
    """A distribution of the scaled return over fixed atoms, fitted by cross-entropy."""

    def __init__(self, config: Config, sharing: Sharing, actions: int) -> None:
        super().__init__(config, sharing, actions, config.atoms)
        bound = config.atom_range / (1 - config.gamma)
        self.atoms = np.linspace(-bound, bound, config.atoms, dtype=np.float32)

    def outputs(self, features: tf.Tensor, weights: tf.Variable) -> tf.Tensor:
        """Log-probabilities [G, actions, atoms, K']."""
        return categorical.log_softmax(self._by_action(features, weights), axis=2)

    def values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.exp(outputs) * self.atoms[:, None], axis=2)

    def backup(
        self,
        reward: tf.Tensor,
        discount: tf.Tensor,
        next_outputs: tf.Tensor,
        next_log_policy: tf.Tensor,
        alpha: float,
    ) -> tf.Tensor:
        """Probabilities [G, atoms, K'], whose mean is Eq. 13's y unless the atoms end first."""
        mixture = categorical.expectation(next_log_policy[:, :, None], tf.exp(next_outputs))
        bonus = discount * alpha * categorical.entropy(next_log_policy)
        return losses.atoms_target(reward + bonus, discount, mixture, self.atoms)

    def loss(self, outputs: tf.Tensor, action: tf.Tensor, backup: tf.Tensor) -> tf.Tensor:
        return losses.cross_entropy(self._of_action(outputs, action), backup)


LEARNED_HEADS: dict[str, type[LearnedHead]] = {
    "point": PointHead,
    "ensemble": EnsembleHead,
    "categorical": CategoricalHead,
}
