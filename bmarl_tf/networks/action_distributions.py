"""The distribution of a whole team's actions, from its actors' outputs. N counts agents."""

import abc
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from keras import ops

from bmarl_tf.envs.actions import NEAR_ONE, Actions
from bmarl_tf.envs.env import Action
from bmarl_tf.envs.team import Team
from bmarl_tf.networks.sharing import Sharing
from bmarl_tf.ops import distributions

_MIDDLE, _REACH = -2.0, 3.0  # of the logarithm of a deviation
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


class ActionDistribution(abc.ABC):
    """From outputs [batch, N, size] and the masks `legal` [batch, N, actions].

    An `epsilon` [N] that is not negative is that of `Seat`.
    """

    def __init__(self, team: Team, outputs: tf.Tensor, legal: tf.Tensor, epsilon: Any) -> None:
        self._team, self._outputs, self._legal, self._epsilon = team, outputs, legal, epsilon

    @abc.abstractmethod
    def sample(self, seed: tf.Tensor) -> Action:
        """As if every agent acted."""

    @abc.abstractmethod
    def log_prob(self, action: Action) -> tf.Tensor:
        """[batch, N]."""

    @abc.abstractmethod
    def entropy(self) -> tf.Tensor:
        """[batch, N], in nats."""

    @abc.abstractmethod
    def relaxed(self, seed: tf.Tensor, spread: float = 1.0) -> tf.Tensor:
        """An `encoded` draw that gradients pass through, with deviations times `spread`."""


class Numbered(ActionDistribution):
    """Every agent takes one of its numbered actions."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        epsilon = None if self._epsilon is None else self._epsilon[:, None]
        self.log_policy = _log_policy(self._outputs, self._legal, epsilon)

    def sample(self, seed: tf.Tensor) -> Action:
        return Action(distributions.sample(self.log_policy, seed), self._outputs[..., :0])

    def log_prob(self, action: Action) -> tf.Tensor:
        return distributions.taken(self.log_policy, action.number)

    def entropy(self) -> tf.Tensor:
        return distributions.entropy(self.log_policy)

    def relaxed(self, seed: tf.Tensor, spread: float = 1.0) -> tf.Tensor:
        return distributions.gumbel_softmax(self.log_policy, seed)


class Factored(ActionDistribution):
    """Each choice is categorical, and each continuous component is normal, all independently.

    A bounded component then passes through a tanh. `log_prob` is taken before that, which leaves
    the ratio of two policies as it is. `entropy` is taken after it.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._kinds = kinds = kinds_of(self._team)
        epsilons: Any = [None] * kinds.networks
        if self._epsilon is not None:
            epsilons = kinds.split(self._epsilon[:, None] + tf.zeros_like(self._outputs[..., :1]))
        rows = zip(kinds.split(self._outputs), kinds.split(self._legal), epsilons, strict=True)
        self._each = [
            _OneKind(spaces.actions, *own)
            for spaces, own in zip(kinds.per_network(self._team.spaces), rows, strict=True)
        ]

    def sample(self, seed: tf.Tensor) -> Action:
        components = self._drawn(_OneKind.sample, seed)
        return Action(tf.zeros_like(components[..., 0], tf.int32), components)

    def log_prob(self, action: Action) -> tf.Tensor:
        pairs = zip(self._each, self._kinds.split(action.components), strict=True)
        return self._kinds.join([own.log_prob(rows) for own, rows in pairs])[..., 0]

    def entropy(self) -> tf.Tensor:
        return self._kinds.join([own.entropy() for own in self._each])[..., 0]

    def relaxed(self, seed: tf.Tensor, spread: float = 1.0) -> tf.Tensor:
        return self._drawn(lambda own, seed: own.relaxed(seed, spread), seed)

    def _drawn(self, draw: Callable[[Any, tf.Tensor], tf.Tensor], seed: tf.Tensor) -> tf.Tensor:
        each = enumerate(self._each)
        return self._kinds.join([draw(own, tf.random.fold_in(seed, i)) for i, own in each])


class _OneKind:
    """`Factored`, for the rows [rows, ...] of agents with the same `actions`."""

    def __init__(
        self, actions: Actions, outputs: tf.Tensor, legal: tf.Tensor, epsilon: Any
    ) -> None:
        self._actions, self._epsilon = actions, epsilon
        blocks = (distributions.blocks(x, actions.choices) for x in (outputs, legal))
        self._choices = [
            _log_policy(logits, allowed, None if epsilon is None else epsilon[..., None])
            for logits, allowed in zip(*blocks, strict=True)
        ]
        self._normal = tfp.distributions.Normal(*mean_and_deviation(outputs, actions))

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        seeds = tf.unstack(tf.random.split(seed, 2 + len(self._choices)))
        drawn = [tf.cast(x, tf.float32) for x in map(distributions.sample, self._choices, seeds)]
        if not self._actions.continuous:
            return tf.concat(drawn, -1)
        values = self._normal.sample(seed=seeds[-1])
        if self._epsilon is not None:
            values = tf.where(self._epsilon < 0, values, self._blended(seeds[-2]))
        return tf.concat([*drawn, values], -1)

    def log_prob(self, components: tf.Tensor) -> tf.Tensor:
        indices, values = _split(components, self._actions)
        terms = map(distributions.taken, self._choices, indices)
        return _total(*terms, self._normal.log_prob(values))

    def entropy(self) -> tf.Tensor:
        normal = self._normal
        # The mean log-slope of the tanh, by Gauss–Hermite quadrature.
        points = (normal.loc + np.float32(node) * normal.scale for node in _NODES)
        slopes = map(tfp.bijectors.Tanh().forward_log_det_jacobian, points)
        shares = (_WEIGHTS / _WEIGHTS.sum()).astype("f")
        squashing = sum(share * slope for share, slope in zip(shares, slopes, strict=True))
        continuous = normal.entropy() + tf.where(self._actions.bounded, squashing, 0.0)
        return _total(*map(distributions.entropy, self._choices), continuous)

    def relaxed(self, seed: tf.Tensor, spread: float) -> tf.Tensor:
        seeds, normal = tf.unstack(tf.random.split(seed, 1 + len(self._choices))), self._normal
        values = normal.loc
        if self._actions.continuous and spread:
            values += spread * (normal.sample(seed=seeds[-1]) - values)
        one_hots = list(map(distributions.gumbel_softmax, self._choices, seeds))
        return _encoded(one_hots, values, self._actions)

    def _blended(self, seed: tf.Tensor) -> tf.Tensor:
        """A share `epsilon` of the way from the mean to a uniform draw."""
        mean, bounded, share = self._normal.loc, self._actions.bounded, self._epsilon
        uniform = tf.random.stateless_uniform(tf.shape(mean), seed, -1, 1)
        unit = (1 - share) * tf.where(bounded, tf.tanh(mean), mean) + share * uniform
        moved = tf.where(bounded, tf.atanh(tf.clip_by_value(unit, -NEAR_ONE, NEAR_ONE)), unit)
        return tf.where(share > 0, moved, mean)


def mean_and_deviation(outputs: tf.Tensor, actions: Actions) -> tuple[tf.Tensor, tf.Tensor]:
    """Those of the continuous components, [rows, continuous]. It also takes symbolic tensors."""
    unbounded = outputs[:, actions.slots : actions.outputs]
    log_deviation = ops.tanh((unbounded - _MIDDLE) / _REACH) * _REACH + _MIDDLE
    return outputs[:, sum(actions.choices) : actions.slots], ops.exp(log_deviation)


def encoded(team: Team, action: Action) -> tf.Tensor:
    """As critics take it, [batch, N, actions]: one-hot choices, then the continuous components.

    The bounded ones are from -1 to 1.
    """
    if not team.components:
        return tf.one_hot(action.number, team.actions)
    kinds, rows = kinds_of(team), []
    for spaces, own in zip(
        kinds.per_network(team.spaces), kinds.split(action.components), strict=True
    ):
        indices, values = _split(own, spaces.actions)
        sizes = (size for size, _ in itertools.groupby(spaces.actions.choices))
        rows.append(_encoded(list(map(tf.one_hot, indices, sizes)), values, spaces.actions))
    return kinds.join(rows)


def continuous_slots(team: Team) -> np.ndarray:
    """bool [N, actions]."""
    options = np.array([[sum(spaces.actions.choices)] for spaces in team.spaces])
    return team.real_actions & (np.arange(team.actions) >= options)


def only(team: Team, action: Action) -> tf.Tensor:
    """The masks that leave no other action than `action`, bool [batch, N, actions]."""
    return (encoded(team, action) > 0) & ~continuous_slots(team)


def has_choice(team: Team, legal: tf.Tensor) -> tf.Tensor:
    """Whether the masks leave more than one action, bool [..., N]."""
    fewest = np.array([len(spaces.actions.choices) for spaces in team.spaces], np.int32)
    return tf.reduce_sum(tf.cast(legal, tf.int32), -1) > fewest


def kinds_of(team: Team) -> Sharing:
    """Groups the agents that have the same actions."""
    return Sharing(spaces.actions for spaces in team.spaces)


def _log_policy(logits: tf.Tensor, legal: tf.Tensor, epsilon: Any) -> tf.Tensor:
    log_policy = distributions.log_policy(logits, legal)
    if epsilon is None:
        return log_policy
    greedy = distributions.epsilon_greedy(logits, legal, tf.maximum(epsilon, 0.0))
    return tf.where(epsilon < 0, log_policy, greedy)


def _split(components: tf.Tensor, actions: Actions) -> tuple[list[tf.Tensor], tf.Tensor]:
    """The indices for each of `distributions.blocks`, and the continuous components."""
    counts = [len(list(run)) for _, run in itertools.groupby(actions.choices)]
    *indices, values = tf.split(components[:, : actions.width], [*counts, actions.continuous], 1)
    return [tf.cast(own, tf.int32) for own in indices], values


def _encoded(one_hots: list[tf.Tensor], values: tf.Tensor, actions: Actions) -> tf.Tensor:
    flat = [tf.reshape(own, [-1, own.shape[1] * own.shape[2]]) for own in one_hots]
    return tf.concat([*flat, tf.where(actions.bounded, tf.tanh(values), values)], -1)


def _total(*terms: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.concat(terms, -1), -1, keepdims=True)
