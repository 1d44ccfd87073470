"""The soft actor-critic: BMARL, its ablations and MAAC, by its trunk and its head."""

import keras
import tensorflow as tf

from bmarl_tf import seeds
from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Transitions
from bmarl_tf.data.replay import Sampler
from bmarl_tf.envs.team import Team
from bmarl_tf.learners.base import Learner
from bmarl_tf.models import categorical, losses
from bmarl_tf.models.attention import Attention
from bmarl_tf.models.heads import LEARNED_HEADS
from bmarl_tf.models.integrator import Integrator
from bmarl_tf.models.layers import named_weights, prefixed
from bmarl_tf.models.posterior import Posterior

TRUNKS: dict[str, type[keras.Model]] = {"integrator": Integrator, "attention": Attention}
_RECENT = 0.2


class SoftActorCritic(Learner):
    """Holds the networks and the last layer, and takes the steps of Algorithm 1."""

    def __init__(self, config: Config, team: Team) -> None:
        super().__init__(config, team)
        name = config.method.part
        self.trunk, self.target_trunk = (TRUNKS[name](config, team) for _ in range(2))
        live, targets = (
            prefixed(**{name: named_weights(trunk)}) for trunk in (self.trunk, self.target_trunk)
        )
        outliers = self.value_scaler.outliers
        self.posterior = Posterior(config, team, outliers) if config.head == "bayesian" else None
        sharing = self.policy.sharing
        self.head = self.posterior or LEARNED_HEADS[config.head](config, sharing, team.actions)
        if not self.posterior:
            live["head"], targets["head"] = self.head.live, self.head.target
        self._optimise(live, targets)

    def variables(self) -> dict[str, tf.Variable]:
        posterior = self.posterior.variables() if self.posterior else {}
        return super().variables() | prefixed(posterior=posterior)

    def refresh(self, replay: Sampler, before: int, now: int, seed: tf.Tensor) -> float | None:
        """Draws w, after a refit if one is due."""
        if not self.posterior:
            return None
        every = self.config.refit_every
        if before <= self.config.warmup or now // every > before // every:
            self._refit(self.posterior, replay, seed)
        return float(self._draw(self.posterior, seed))

    @tf.function(autograph=False)
    def _refit(self, posterior: Posterior, replay: Sampler, seed: tf.Tensor) -> None:
        posterior.refit(*self._regression_rows(posterior, replay, seed))

    @tf.function(jit_compile=True, autograph=False)
    def _draw(self, posterior: Posterior, seed: tf.Tensor) -> tf.Tensor:
        return posterior.draw(seeds.split(seed, 3)[2])

    @tf.function(jit_compile=True, autograph=False)
    def _regression_rows(
        self, posterior: Posterior, replay: Sampler, seed: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        sample_seed, action_seed, _ = seeds.split(seed, 3)
        batch = self.prepared(replay.sample(self.config.refit_size, sample_seed))
        features = self.trunk(batch.observation, batch.action, batch.present)
        target = self.target(batch, action_seed)
        values = posterior.outputs(features, posterior.target)
        error = losses.critic_loss(values, batch.action, target)
        weight = posterior.weights(error)
        # Old rows come from an older policy, whose errors are not those to expect now.
        posterior.residuals.add(error, batch.present & (batch.age < _RECENT))
        if self.config.tune_noise:
            posterior.tune_noise(losses.masked_mean(weight * error, batch.present))
        # Weighted least squares is plain least squares on rows scaled by the weights' roots.
        root = tf.sqrt(weight)
        features = tf.linalg.matrix_transpose(features * root[:, None])
        return features, target * root, batch.action, batch.present, replay.rows()

    def target(self, batch: Transitions, seed: tf.Tensor) -> tf.Tensor:
        """y [G, K'], or the head's kind of it, from the target networks and w̄."""
        observation, head = batch.next_observation, self.head
        log_policy = categorical.log_policy(self.target_actor(observation), batch.next_legal)
        action = categorical.sample(
            log_policy, tf.random.stateless_uniform(batch.action.shape, seed)
        )
        features = self.target_trunk(observation, action, batch.next_present)
        outputs, discount = head.outputs(features, head.target), self._discount(batch.terminated)
        return head.backup(batch.reward, discount, outputs, log_policy, self.config.alpha)

    def _step(self, replay: Sampler, sample_seed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        config, head = self.config, self.head
        batch = self.prepared(replay.sample(config.batch_size, sample_seed))
        target = self.target(batch, seed)

        def criticise(action: tf.Tensor) -> tf.Tensor:
            return head.outputs(self.trunk(batch.observation, action, batch.present), head.live)

        with tf.GradientTape() as tape:
            outputs = criticise(batch.action)
            error = head.loss(outputs, batch.action, target)
            logits = self.policy.actor(batch.observation)
            log_policy = categorical.log_policy(logits, batch.legal)
            if config.fresh_actions:
                uniform = tf.random.stateless_uniform(batch.action.shape, seeds.split(seed)[0])
                with tape.stop_recording():
                    outputs = criticise(categorical.sample(log_policy, uniform))
            penalty = config.logit_penalty * tf.reduce_mean(tf.square(logits), axis=1)
            regret = losses.actor_loss(log_policy, head.values(outputs), config.alpha) + penalty
            critic, actor = (losses.masked_mean(x, batch.present) for x in (error, regret))
            if config.usage_bonus:
                actor -= config.usage_bonus * losses.usage_entropy(log_policy, batch.present)
            loss = tf.reduce_sum(critic + actor)
        self._descend(tape, loss)
        return tf.reduce_mean(tf.stack([critic, actor]), axis=1)
