"""BMARL's learner: a soft actor-critic whose critics end in a Bayesian last layer."""

import keras
import tensorflow as tf

from bmarl_tf import seeds
from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Episodes, Team, Transitions
from bmarl_tf.data.replay import Replay
from bmarl_tf.learners import losses
from bmarl_tf.models import categorical
from bmarl_tf.models.actor import Actor
from bmarl_tf.models.integrator import Integrator
from bmarl_tf.models.layers import named_weights, prefixed
from bmarl_tf.models.point_head import PointHead
from bmarl_tf.models.policy import Policy
from bmarl_tf.models.posterior import Posterior
from bmarl_tf.models.scaling import ValueScaler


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


class SoftActorCritic:
    """Holds the networks and the last layer, and takes the steps of Algorithm 1."""

    def __init__(self, config: Config, team: Team) -> None:
        self.config = config
        self.policy = Policy(config, team)
        self.integrator = Integrator(config, team)
        # Weights follow from the seed, so each target starts equal to its live network.
        self.target_actor = Actor(config, team)
        self.target_integrator = Integrator(config, team)
        self.value_scaler = ValueScaler(self.policy.sharing, config.gamma)
        self._live = _weights(self.policy.actor, self.integrator)
        self._targets = _weights(self.target_actor, self.target_integrator)

        self.posterior = Posterior(config, team) if config.head == "bayesian" else None
        self.head = self.posterior or PointHead(config, team)
        if not self.posterior:
            self._live["head"], self._targets["head"] = self.head.live, self.head.target
        # Adam treats each weight alone, so one optimiser equals one per network.
        self.optimizer = keras.optimizers.Adam(step_size(config))
        self.optimizer.build(list(self._live.values()))

    def variables(self) -> dict[str, tf.Variable]:
        """Everything that a checkpoint must hold, by name."""

        def slots(kind: str) -> dict[str, keras.Variable]:
            found = [v for v in self.optimizer.variables if v.path.endswith(kind)]
            return dict(zip(self._live, found, strict=True))

        adam = prefixed(momentum=slots("momentum"), velocity=slots("velocity"))
        rest = prefixed(
            target=self._targets,
            posterior=self.posterior.variables() if self.posterior else {},
            rewards=self.value_scaler.variables(),
            adam={"steps": self.optimizer.iterations, **adam},
        )
        return self.policy.variables() | self._live | rest

    def observe(self, episodes: Episodes) -> None:
        """Takes new episodes into the running statistics."""
        self.policy.scaler.add(episodes.observation, episodes.present)
        self.value_scaler.observe(episodes)

    def refresh(self, replay: Replay, refit: bool, seed: tf.Tensor) -> float | None:
        """Draws w, after a refit if asked. Returns the posterior's spread, if there is one."""
        if not self.posterior:
            return None
        if refit:
            self._refit(self.posterior, replay, seed)
        return float(self._draw(self.posterior, seed))

    @tf.function(jit_compile=True, autograph=False)
    def update(self, replay: Replay, count: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Takes `count` gradient steps, and returns the mean critic and actor loss, [2]."""

        def step(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            sample_seed, action_seed = seeds.split(tf.random.fold_in(seed, index))
            batch = self._prepared(replay.sample(self.config.batch_size, sample_seed))
            return index + 1, total + self._step(batch, self._target(batch, action_seed))

        _, total = tf.while_loop(lambda index, _: index < count, step, (0, tf.zeros(2)))
        return total / tf.cast(count, tf.float32)

    @tf.function(autograph=False)
    def _refit(self, posterior: Posterior, replay: Replay, seed: tf.Tensor) -> None:
        posterior.refit(*self._regression_rows(posterior, replay, seed))

    @tf.function(jit_compile=True, autograph=False)
    def _draw(self, posterior: Posterior, seed: tf.Tensor) -> tf.Tensor:
        return posterior.draw(seeds.split(seed, 3)[2])

    @tf.function(jit_compile=True, autograph=False)
    def _regression_rows(
        self, posterior: Posterior, replay: Replay, seed: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        sample_seed, action_seed, _ = seeds.split(seed, 3)
        batch = self._prepared(replay.sample(self.config.refit_size, sample_seed))
        features = self.integrator(batch.observation, batch.action, batch.present)
        target = self._target(batch, action_seed)
        if self.config.tune_noise:
            error = losses.critic_loss(
                self._values(features, posterior.target), batch.action, target
            )
            posterior.tune_noise(losses.masked_mean(error, batch.present))
        return tf.linalg.matrix_transpose(features), target, batch.action, batch.present

    def _prepared(self, batch: Transitions) -> Transitions:
        """Scaled, and folded as the networks take it."""
        scaled = batch._replace(
            observation=self.policy.scaler(batch.observation),
            next_observation=self.policy.scaler(batch.next_observation),
            reward=self.value_scaler.reward(batch.reward, self._discount(batch)),
        )
        return Transitions(*map(self.policy.sharing.fold, scaled))

    def _discount(self, batch: Transitions) -> tf.Tensor:
        return tf.where(batch.terminated, 0.0, self.config.gamma)

    def _values(self, features: tf.Tensor, weights: tf.Variable) -> tf.Tensor:
        return losses.action_values(features, self.policy.sharing.for_blocks(weights))

    def _target(self, batch: Transitions, seed: tf.Tensor) -> tf.Tensor:
        """y [G, K'], from the target networks and w̄."""
        observation = batch.next_observation
        log_policy = categorical.log_policy(self.target_actor(observation), batch.next_legal)
        action = categorical.sample(
            log_policy, tf.random.stateless_uniform(batch.action.shape, seed)
        )
        features = self.target_integrator(observation, action, batch.next_present)
        values = self._values(features, self.head.target)
        discount, alpha = self._discount(batch), self.config.alpha
        return losses.soft_target(batch.reward, discount, values, log_policy, alpha)

    def _step(self, batch: Transitions, target: tf.Tensor) -> tf.Tensor:
        config = self.config
        with tf.GradientTape() as tape:
            features = self.integrator(batch.observation, batch.action, batch.present)
            values = self._values(features, self.head.live)
            error = losses.critic_loss(values, batch.action, target)
            logits = self.policy.actor(batch.observation)
            log_policy = categorical.log_policy(logits, batch.legal)
            penalty = config.logit_penalty * tf.reduce_mean(tf.square(logits), axis=1)
            regret = losses.actor_loss(log_policy, values, config.alpha) + penalty
            critic, actor = (losses.masked_mean(x, batch.present) for x in (error, regret))
            if config.usage_bonus:
                actor -= config.usage_bonus * losses.usage_entropy(log_policy, batch.present)
            loss = tf.reduce_sum(critic + actor)
        live = list(self._live.values())
        self.optimizer.apply(tape.gradient(loss, live), live)
        soft_update(list(self._targets.values()), live, config.tau)
        return tf.reduce_mean(tf.stack([critic, actor]), axis=1)


def _weights(actor: Actor, integrator: Integrator) -> dict[str, keras.Variable]:
    return prefixed(actor=named_weights(actor), integrator=named_weights(integrator))
