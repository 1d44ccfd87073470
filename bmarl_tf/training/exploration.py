"""A bonus for what is new, and when it is given. N counts agents."""

import abc
import logging
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.env import Action
from bmarl_tf.errors import UserError
from bmarl_tf.networks.action_distributions import encoded
from bmarl_tf.networks.encoders import Encoders
from bmarl_tf.ops import losses
from bmarl_tf.ops.graphs import compiled, merged
from bmarl_tf.state import Stateful
from bmarl_tf.training.episodes import Records
from bmarl_tf.training.settings import ExplorationSettings
from bmarl_tf.training.trajectory import Trajectory

_FEWEST_EPISODES = 16  # that can show that returns do not vary
_MANY_EPISODES = 400  # These show it within a quarter of the patience.

_log = logging.getLogger(__name__)


class Find(NamedTuple):
    """An episode that ended in the latest trajectory."""

    row: int  # its final one
    copy: int
    length: int
    gainers: np.ndarray  # bool [N]: the agents whose return was above the usual


class Exploration(Stateful, abc.ABC):
    """Says how new each agent's step is, and how much that counts now.

    A find is an episode whose return, for some role, is not the usual one of the first episodes.
    Without finds there is nothing to learn from, and after many there is no need to search.

    Its `inputs` are each agent's standardised observation and then its `encoded` action, as
    [batch, N, input_size].
    """

    Settings: type[ExplorationSettings] = ExplorationSettings

    def __init__(self, settings: Any, encoders: Encoders) -> None:
        self.settings, self.team, self._encoders = settings, encoders.team, encoders
        self.input_size = self.team.obs_dim + self.team.actions
        self.first_returns = np.zeros((0, len(self.team.groups)))
        self._better: list[Find] = []
        self.finds = self.found_at = self.episodes_since = 0
        self.started = not settings.exploration_patience
        self.standardised = compiled(self._standardised)
        self._visit = compiled(self._visit_rows, xla=False)

    @abc.abstractmethod
    def bonus(self, inputs: tf.Tensor) -> tf.Tensor:
        """[batch, N], in any unit. It is compiled with XLA."""

    @abc.abstractmethod
    def visit(self, inputs: tf.Tensor, acted: tf.Tensor) -> None:
        """Takes in a round's `inputs`, where `acted` [batch, N]. It runs inside a graph."""

    def check(self) -> None:
        """Traces both methods, as the bonus may not start until much of the run is spent."""
        inputs = tf.TensorSpec([3, self.team.size, self.input_size])
        acted = tf.TensorSpec(inputs.shape[:2], tf.bool)
        tf.function(self.visit, autograph=False).get_concrete_function(inputs, acted)
        traced = tf.function(self.bonus, autograph=False).get_concrete_function(inputs)
        if not (tf.is_tensor(got := traced.structured_outputs) and got.shape == acted.shape):
            raise UserError(
                f"{type(self).__name__}.bonus must give [batch, N], which is {acted.shape} for "
                f"inputs of {inputs.shape}, but it gave {getattr(got, 'shape', got)}"
            )

    @property
    def weight(self) -> float:
        left = max(1 - self.finds / self.settings.exploration_finds, 0)
        return self.started * self.settings.exploration_weight * left / (1 + self.finds)

    def follow(self, records: Records, steps: int) -> None:
        """Counts the finds among a round's episodes. The run has then taken `steps`."""
        own, self._better = self.settings, []
        if self.finds >= own.exploration_finds or not len(records["length"]):
            return
        returns = np.transpose([records[f"reward/{name}"] for name in self.team.groups])
        self.first_returns = np.concatenate([self.first_returns, returns])[:_FEWEST_EPISODES]
        usual = np.quantile(self.first_returns, 0.5, 0, method="lower")
        differs = ~np.isclose(returns, usual, 1e-5, 0)
        gainers = (differs & (returns > usual)) @ np.array(list(self.team.groups.values()))
        self._better = [
            Find(records["row"][i], records["copy"][i], records["length"][i], gainers[i])
            for i in np.flatnonzero(gainers.any(1))
        ]
        self.episodes_since += len(returns)
        if finds := int(differs.any(1).sum()):
            self.finds, self.found_at, self.episodes_since = self.finds + finds, steps, 0
        patience = own.exploration_patience / (4 if self.episodes_since >= _MANY_EPISODES else 1)
        waited = steps - self.found_at >= patience
        if waited and self.episodes_since >= _FEWEST_EPISODES and not self.started:
            self.started = True
            _log.warning(
                "every episode of the last %s steps had the same return, so the exploration bonus "
                "is now on; --exploration=none would keep it off",
                f"{steps - self.found_at:,}",
            )
        elif self.started and self.finds >= own.exploration_finds:
            _log.warning("returns now vary, so the exploration bonus ends at step %s", f"{steps:,}")

    @property
    def better(self) -> list[Find]:
        """The latest round's finds in which some role gained."""
        return self._better

    def learn(self, trajectory: Trajectory) -> dict[str, float]:
        """Visits the trajectory's steps. Returns metrics."""
        self._visit(trajectory.observation, trajectory.action, trajectory.components)
        return {"exploration_weight": self.weight}

    def _standardised(self, observation: tf.Tensor, action: Action) -> tf.Tensor:
        """The bonus [batch, N], with a mean of 0 and a deviation of 1 over those who acted."""
        bonus = self.bonus(self._inputs(observation, action))
        return losses.standardised(bonus, action.number >= 0, self._encoders.sharing.membership)

    def _visit_rows(self, *rows: tf.Tensor) -> None:
        observation, *action = map(merged, rows)
        self.visit(self._inputs(observation, Action(*action)), action[0] >= 0)

    def _inputs(self, observation: tf.Tensor, action: Action) -> tf.Tensor:
        seen = self._encoders.sharing.join(self._encoders.scaled(observation))
        return tf.concat([seen, encoded(self.team, action)], -1)
