"""What every learner has: a policy, target networks, Adam and a compiled loop of updates."""

import abc
from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf import seeds
from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Episodes, Transitions
from bmarl_tf.data.replay import Sampler
from bmarl_tf.envs.team import Team
from bmarl_tf.models.layers import named_weights, prefixed
from bmarl_tf.models.policy import Behaviour, Policy
from bmarl_tf.models.scaling import ValueScaler

Weights = dict[str, keras.Variable]


def soft_update(targets: list[keras.Variable], lives: list[keras.Variable], tau: float) -> None:
    """Eq. 12: moves each target weight a share `tau` of the way to the live one."""
    for target, live in zip(targets, lives, strict=True):
        target.assign((1 - tau) * target + tau * live)


def step_size(config: Config) -> float | keras.optimizers.schedules.LearningRateSchedule:
    """learning_rate / (1 + updates / decay_updates).

    It does not depend on the run's length, so an extended run equals an unbroken one.
    """
    if not config.decay_updates:
        return config.learning_rate
    return keras.optimizers.schedules.InverseTimeDecay(
        config.learning_rate, config.decay_updates, decay_rate=1.0
    )


class Learner(abc.ABC):
    """Acts, observes, refreshes and updates. The loop knows nothing else of it."""

    def __init__(self, config: Config, team: Team) -> None:
        self.config = config
        self.policy = Policy(config, team)
        self.behaviour: Behaviour = self.policy  # how it plays while training
        self.target_actor = self.policy.new_actor()
        self.value_scaler = ValueScaler(self.policy.sharing, config.gamma, config.reward_outliers)

    def variables(self) -> dict[str, tf.Variable]:
        """Everything that a checkpoint must hold, by name."""

        def slots(kind: str) -> Weights:
            found = [v for v in self.optimizer.variables if v.path.endswith(kind)]
            return dict(zip(self._live, found, strict=True))

        adam = prefixed(momentum=slots("momentum"), velocity=slots("velocity"))
        rest = prefixed(
            target=self._targets,
            rewards=self.value_scaler.variables(),
            adam={"steps": self.optimizer.iterations, **adam},
        )
        return self.policy.variables() | self._live | rest

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, variable in self.variables().items():
            if name in state or name != "posterior/residuals":  # Format 1 has none.
                variable.assign(state[name])

    def observe(self, episodes: Episodes) -> None:
        """Takes new episodes into the running statistics."""
        self.policy.scaler.add(episodes.observation, episodes.seen)
        self.value_scaler.observe(episodes)

    def refresh(self, replay: Sampler, before: int, now: int, seed: tf.Tensor) -> float | None:
        """Readies the updates for the episodes from `before` to `now`.

        Returns the posterior's spread, if there is one.
        """
        return None

    def update(self, replay: Sampler, count: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Takes `count` gradient steps, and returns the mean critic loss, then any actor's."""
        return self._update(replay, count, seed, replay.horizon if self.policy.memory_size else 0)

    @tf.function(jit_compile=True, autograph=False)
    def _update(
        self, replay: Sampler, count: tf.Tensor, seed: tf.Tensor, horizon: int
    ) -> tf.Tensor:
        """`horizon` is an argument so that longer episodes compile anew."""

        def step(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return index + 1, total + self._step(
                replay, *seeds.split(tf.random.fold_in(seed, index))
            )

        start = (0, tf.zeros(1 if horizon else 2))
        _, total = tf.while_loop(lambda index, _: index < count, step, start)
        return total / tf.cast(count, tf.float32)

    @abc.abstractmethod
    def _step(self, replay: Sampler, sample_seed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """One gradient step, and its losses."""

    def _optimise(self, live: Weights, targets: Weights, clip: float | None = None) -> None:
        """Declares what is learned beside the actor, and its target copy."""
        self._live = prefixed(actor=named_weights(self.policy.actor)) | live
        self._targets = prefixed(actor=named_weights(self.target_actor)) | targets
        # Adam treats each weight alone, so one optimiser equals one per network.
        self.optimizer = keras.optimizers.Adam(step_size(self.config), global_clipnorm=clip)
        self.optimizer.build(list(self._live.values()))

    def _descend(self, tape: tf.GradientTape, loss: tf.Tensor) -> None:
        self._apply(tape.gradient(loss, list(self._live.values())))

    def _apply(self, gradients: list[tf.Tensor]) -> None:
        live = list(self._live.values())
        self.optimizer.apply(gradients, live)
        soft_update(list(self._targets.values()), live, self.config.tau)

    def prepared(self, batch: Transitions) -> Transitions:
        """Scaled, and folded as the networks take it."""
        scaled = batch._replace(
            observation=self.policy.scaler(batch.observation),
            next_observation=self.policy.scaler(batch.next_observation),
            reward=self.value_scaler.reward(batch.reward, self._discount(batch.terminated)),
        )
        return Transitions(*map(self.policy.sharing.fold, scaled))

    def _discount(self, terminated: tf.Tensor) -> tf.Tensor:
        return tf.where(terminated, 0.0, self.config.gamma)
