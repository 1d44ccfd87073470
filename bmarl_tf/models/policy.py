"""All that acting needs: the actors, and the scaling of what they see."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.models import categorical
from bmarl_tf.models.actor import Actor, RecurrentActor, make_actor
from bmarl_tf.models.layers import named_weights, prefixed
from bmarl_tf.models.scaling import ObservationScaler, input_size
from bmarl_tf.models.sharing import Sharing

Choice = tuple[tf.Tensor, tf.Tensor]


class Behaviour(Protocol):
    """Anything that can play a whole team."""

    memory_size: int

    def __call__(self, observation: tf.Tensor, legal: tf.Tensor, memory: tf.Tensor) -> Choice:
        """[N, obs_dim, K], [N, actions, K], [N, memory_size, K] -> log π and the next memory."""


class Policy:
    """Every agent's distribution over its actions, each from its own raw observation."""

    def __init__(self, config: Config, team: Team) -> None:
        self.config, self._team = config, team
        self.sharing = Sharing(team, config.share_roles)
        self.scaler = ObservationScaler(config, team)
        self.actor = self.new_actor()
        self.memory_size = self.actor.memory_size

    def __call__(self, observation: tf.Tensor, legal: tf.Tensor, memory: tf.Tensor) -> Choice:
        fold, unfold = self.sharing.fold, self.sharing.unfold
        seen = fold(self.scaler(observation))
        if not self.memory_size:
            return unfold(self.actor.act(seen, fold(legal), memory)[0]), memory
        log_policy, memory = self.actor.act(seen, fold(legal), fold(memory))
        return unfold(log_policy), unfold(memory)

    def new_actor(self) -> Actor | RecurrentActor:
        """Weights follow from the seed, so a target network starts equal to the live one."""
        inputs = input_size(self.config, self._team)
        return make_actor(self.config, self.sharing, inputs, self._team.actions)

    def variables(self) -> dict[str, tf.Variable]:
        return prefixed(actor=named_weights(self.actor), observations=self.scaler.variables())

    def restore(self, state: Mapping[str, np.ndarray], prefix: str = "") -> "Policy":
        for name, variable in self.variables().items():
            variable.assign(state[prefix + name])
        return self


class Lineup:
    """A team in which the agents marked `swapped`, bool [N], play another behaviour."""

    def __init__(self, usual: Behaviour, other: Behaviour, swapped: np.ndarray) -> None:
        self.usual, self.other, self.swapped = usual, other, swapped
        self.memory_size = usual.memory_size + other.memory_size

    def __call__(self, observation: tf.Tensor, legal: tf.Tensor, memory: tf.Tensor) -> Choice:
        split = self.usual.memory_size
        usual = self.usual(observation, legal, memory[:, :split])
        other = self.other(observation, legal, memory[:, split:])
        log_policy = tf.where(self.swapped[:, None, None], other[0], usual[0])
        return log_policy, tf.concat([usual[1], other[1]], axis=1)


class Greedy:
    """Takes the likeliest action of another behaviour, or with chance `epsilon` any legal one."""

    def __init__(self, behaviour: Behaviour, epsilon: tf.Variable | float = 0.0) -> None:
        self._behaviour, self._epsilon = behaviour, epsilon
        self.memory_size = behaviour.memory_size

    def __call__(self, observation: tf.Tensor, legal: tf.Tensor, memory: tf.Tensor) -> Choice:
        log_policy, memory = self._behaviour(observation, legal, memory)
        greedy = categorical.greedy(log_policy)
        return categorical.epsilon_greedy(greedy, legal, self._epsilon), memory


class Uniform:
    """Takes any legal action."""

    memory_size = 0

    def __call__(self, observation: tf.Tensor, legal: tf.Tensor, memory: tf.Tensor) -> Choice:
        return categorical.uniform_over(legal), memory
