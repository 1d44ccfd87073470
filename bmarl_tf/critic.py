"""A trained run's critic: what it expects, and how sure the posterior is. N counts agents."""

import abc
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from scipy import stats

from bmarl_tf import seeds, state
from bmarl_tf.algorithms.ppo import Ppo
from bmarl_tf.bayes.best_action import probability_best
from bmarl_tf.config import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.networks.critic_inputs import feed
from bmarl_tf.ops.graphs import compiled, merged
from bmarl_tf.ops.turns import Phase
from bmarl_tf.training.replay import Replay
from bmarl_tf.training.trajectory import Trajectory

_VALUES_PER_BATCH = 2**20

# Consecutive trajectories, each with its rows' episode numbers [T, C].
Played = Iterable[tuple[Trajectory, np.ndarray]]


class Values(NamedTuple):
    """One figure per own action. The first two are in the environment's units."""

    mean: Any
    std: Any
    probability_best: Any

    def of(self, agent: int, actions: int) -> "Values":
        """One agent's, from those of the team, [..., N, actions]."""
        return Values(*(figures[..., agent, :actions] for figures in self))


class StateValue(NamedTuple):
    """The return to expect from a state, or from one action in it, in the environment's units."""

    mean: Any
    std: Any

    def of(self, agent: int, actions: int) -> "StateValue":
        """One agent's, from those of the team, [..., N]."""
        return StateValue(*(figures[..., agent] for figures in self))


class Errors(NamedTuple):
    """How the posterior's mean fares on some rows, on the critic's own scale."""

    features: np.ndarray  # [rows, N, width]
    error: np.ndarray  # [rows, N]
    action: np.ndarray  # [rows, N]: whose weights these are; -1 where there is no target


class Critic(abc.ABC):
    """The networks and posteriors of one checkpoint."""

    def __init__(self, algorithm: Any) -> None:
        self._algorithm, self.inputs = algorithm, set(algorithm.critic.input)
        self.takes_actions = bool(self.inputs & {"action", "taken"})
        self.memory_size: int = algorithm.policy.memory_size

    @abc.abstractmethod
    def values(self, inputs: dict[str, tf.Tensor]) -> Values | StateValue:
        """From "observation", "legal", "present", and whichever others are in `self.inputs`."""

    @abc.abstractmethod
    def errors(self, played: Played, rng: np.random.Generator) -> Iterator[tuple[Any, Errors]]:
        """For some rows at a time, their episode numbers or -1, and the errors on their targets."""

    def require_inputs_of(self, team: Team) -> None:
        if "global_state" in self.inputs and team.state_size != self._algorithm.team.state_size:
            raise UserError(
                "this environment does not have the state that the critic was trained on"
            )

    def covers(self, errors: Errors, levels: np.ndarray) -> np.ndarray:
        """bool [rows, N, levels + 1]: whether the target is within each central predictive
        interval, and then whether there is a target.

        An interval joins the size of recent errors with the posterior's doubt about the mean.
        """
        head, (features, error, action) = self._algorithm.head, errors
        owner, scale, counted = head.layout.sharing.owner, head.posterior.scale, action >= 0
        scales = tf.reshape(scale, [-1, *scale.shape[2:]])
        group, deviation = owner * scale.shape[1] + action, np.zeros_like(error)
        for index in np.unique(group[counted]):  # Only the actions taken, of maybe thousands.
            own = counted & (group == index)
            deviation[own] = np.linalg.norm(features[own] @ scales[index].numpy(), axis=-1)
        doubt = deviation[..., None] * stats.halfnorm.ppf(levels)
        within = error[..., None] ** 2 <= doubt**2 + head.residuals.quantiles(levels)[owner] ** 2
        return np.insert(within, len(levels), True, -1) & counted[..., None]

    def _belief(self, inputs: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean and the deviation, [batch, N, actions], on the critic's own scale."""
        if size := self.memory_size:  # A fixed role's may have another.
            memory = tf.pad(inputs["memory"], [[0, 0], [0, 0], [0, size]])
            inputs = inputs | {"memory": memory[..., :size]}
        head, features = self._algorithm.head, feed(self._algorithm.critic, **inputs)
        return head.values(head.estimate(features)), head.deviations(features)

    def _unscaled(self, mean: tf.Tensor, deviation: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        scaler = self._algorithm.value_scaler
        unit = scaler.deviation[:, None]
        return scaler.offset[:, None] + unit * mean, unit * deviation


class ActionCritic(Critic):
    """A soft actor-critic's, whose targets are those of Eq. 13."""

    def values(self, inputs: dict[str, tf.Tensor]) -> Values | StateValue:
        if self._algorithm.active_exploration:
            raise UserError(
                "this critic's values include the exploration bonus, which is still on; train "
                "until the bonus ends, or with --exploration=none or a PPO learner"
            )
        belief = self._belief(inputs)
        if self._algorithm.team.components:
            return StateValue(*(figures[..., 0] for figures in self._unscaled(*belief)))
        return Values(*self._unscaled(*belief), probability_best(*belief, inputs["legal"]))

    def errors(self, played: Played, rng: np.random.Generator) -> Iterator[tuple[Any, Errors]]:
        algorithm, team = self._algorithm, self._algorithm.team
        trajectories, numbers = zip(*played, strict=True)
        replay = Replay(team, numbers[0].shape[1], 2**40, with_memory=True)
        for trajectory in trajectories:
            replay.add(trajectory.with_memory_size(self.memory_size))
        size = min(max(_VALUES_PER_BATCH // (team.size * max(team.actions, team.obs_dim)), 1), 1024)
        wanted = np.flatnonzero((episode := np.concatenate(numbers).ravel()) >= 0)
        for rows in np.split(wanted, range(size, len(wanted), size)):
            padded = np.resize(rows, size)  # One shape compiles once.
            batch = replay.transitions(padded, algorithm.settings.gamma, algorithm.settings.n_step)
            features, _, *rest = algorithm.regression_rows(
                algorithm.scaled(batch), seeds.stateless(rng)
            )
            yield episode[rows], Errors(*(x.numpy()[: len(rows)] for x in (features, *rest)))


class StateCritic(Critic):
    """A PPO learner's, whose targets are λ-returns."""

    def __init__(self, algorithm: Ppo) -> None:
        super().__init__(algorithm)
        self._assess = compiled(algorithm.assess)

    def values(self, inputs: dict[str, tf.Tensor]) -> StateValue:
        phase = tf.where(inputs["present"], int(Phase.ACTING), int(Phase.WAITING))
        mean, deviation = self._unscaled(*self._belief(inputs | {"phase": phase}))
        return StateValue(mean[..., 0], deviation[..., 0])

    def errors(self, played: Played, rng: np.random.Generator) -> Iterator[tuple[Any, Errors]]:
        algorithm, between = self._algorithm, None
        for trajectory, numbers in played:
            if between is None:
                between = tf.fill(trajectory.action.shape[1:], int(Phase.UNSTARTED))
            seen = self._assess(
                algorithm.rows(trajectory.with_memory_size(self.memory_size)), between
            )
            error, between = (
                (seen.value - seen.target) / algorithm.value_scaler.deviation,
                seen.between,
            )
            fields = seen.features, error, np.minimum(trajectory.action, 0)
            yield numbers.ravel(), Errors(*(merged(values).numpy() for values in fields))


def critic_of(config: Config, team: Team, saved: state.Arrays) -> Critic:
    if config.head != "bayesian":
        raise UserError(
            f"this run of {config.stored()['algorithm']} has no posterior to ask; "
            "train bmarl_ppo, bmarl or bmarl_plus, with the bayesian head"
        )
    algorithm = config.build("algorithm", team)
    state.restore(state.slots(algorithm), saved)
    return StateCritic(algorithm) if isinstance(algorithm, Ppo) else ActionCritic(algorithm)
