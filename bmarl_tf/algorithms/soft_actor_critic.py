"""The soft actor-critic: BMARL, its ablations and MAAC, by its critic and its head."""

import abc
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf import seeds
from bmarl_tf.algorithms.off_policy import OffPolicy
from bmarl_tf.algorithms.settings import BmarlSettings, SoftActorCriticSettings
from bmarl_tf.bayes.head import BayesianHead
from bmarl_tf.envs.env import Action
from bmarl_tf.envs.team import Team
from bmarl_tf.networks.action_distributions import encoded
from bmarl_tf.networks.attention import attention_critic
from bmarl_tf.networks.critic_inputs import feed
from bmarl_tf.networks.heads import Head, Layout
from bmarl_tf.networks.integrator import action_inputs, integrator
from bmarl_tf.ops import distributions, losses
from bmarl_tf.ops.graphs import compiled
from bmarl_tf.seeds import Purpose
from bmarl_tf.training.replay import Transitions

_RECENT = 0.2  # the share of replay whose errors are those to expect now


class SoftActorCritic(OffPolicy):
    """Holds the networks and the last layer, and takes the steps of Algorithm 1.

    Where actions have components, the own action is an input of the critic, the last layer has one
    weight vector, and expectations over the own action are taken by a draw.
    """

    Settings = SoftActorCriticSettings
    takes_components = True

    def __init__(self, settings: Any, team: Team) -> None:
        super().__init__(settings, team)
        sharing, width = self.encoders.sharing, settings.hidden_size
        self.make_policies()
        self.critic, self.target_critic = self.make_critic(), self.make_critic()
        actions = [1] * sharing.networks if team.components else sharing.per_network(team.n_actions)
        self.head: Head = settings.head(Layout(sharing, actions, width, settings.gamma))
        self.optimise(
            [self.policy, self.critic, *self.head.live_layers],
            [self.target_policy, self.target_critic, *self.head.target_layers],
        )
        self.regression_rows = compiled(self._regression_rows)

    @abc.abstractmethod
    def make_critic(self) -> keras.Model:
        """The critic up to its last layer, with the Integrator's inputs and outputs."""

    def refresh(self, before: int) -> dict[str, float]:
        """Draws w, after a refit if one is due."""
        if not isinstance(head := self.head, BayesianHead):
            return {}
        rng, replay, every = self.generator(Purpose.REFIT), self.replay, head.settings.refit_every
        if before <= self.settings.warmup or self.clock // every > before // every:
            head.outlier_share.assign(self.value_scaler.outlier_share)
            [rows] = self.draw(rng, 1, head.settings.refit_size)
            features, target, error, action = self.regression_rows(
                self.batch(rows), seeds.stateless(rng)
            )
            recent = np.resize(replay.newest(rows, _RECENT), len(action))  # A window's are alike.
            head.refit(features, target, error, action.numpy(), recent[:, None], replay.steps)
        return {"posterior_std": head.draw(seeds.stateless(rng))}

    def td_target(self, batch: Transitions, seed: tf.Tensor) -> tf.Tensor:
        """y [batch, N, 1], or the head's kind of it, from the target networks and w̄."""
        reward, alpha = batch.reward, self._faded(self.settings.alpha)
        if self.team.components:
            taken, entropy = self.next_action(batch, seed)
            inputs, log_policy = batch.later(taken=taken), tf.zeros_like(taken[..., :1])
            reward += batch.discount * alpha * entropy
        else:
            action, log_policy = self.next_number(batch, seed)
            inputs = batch.later(action=action)
        outputs = self.head.outputs(feed(self.target_critic, **inputs), target=True)
        return self.head.target(reward, batch.discount, outputs, log_policy, alpha)

    def gradient_step(self, drawn: Any, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        if self.team.components:
            return self._reparameterised_step(drawn, seed)
        settings, head = self.settings, self.head

        def criticise(action: tf.Tensor) -> tf.Tensor:
            return head.outputs(feed(self.critic, **batch.now() | {"action": action}))

        with tf.GradientTape() as tape:
            batch = self.transitions(drawn)
            with tape.stop_recording():
                target, present = self.td_target(batch, seed[0]), batch.action >= 0
            outputs = criticise(batch.action)
            error = head.loss(head.taken(outputs, batch.action), target)
            logits, _ = self.policy.logits(batch.observation, batch.memory)
            log_policy = distributions.log_policy(logits, batch.legal)
            if settings.fresh_actions:
                with tape.stop_recording():
                    outputs = criticise(distributions.sample(log_policy, seed[1]))
            values = head.values(outputs)
            regret = losses.actor_loss(log_policy, values, self._faded(settings.alpha))
            if settings.recovery:
                regret += settings.recovery * losses.recovery_loss(log_policy, values)
            regret += self._faded(settings.logit_penalty) * tf.reduce_mean(tf.square(logits), -1)
            critic, actor = (
                self.network_means(error, batch.counted),
                self.network_means(regret, present),
            )
            if settings.usage_bonus:
                usage = self.network_means(tf.exp(log_policy), present)
                weight = settings.usage_bonus * tf.nn.relu(1 - self._fading())
                actor -= weight * losses.usage_entropy(usage)
            loss = tf.reduce_sum(critic + actor)
        self.descend(tape.gradient(loss, self.live_weights))
        return {"critic_loss": critic, "actor_loss": actor}

    def memory_needs(self, steps: int | None) -> dict[str, int]:
        needs = super().memory_needs(steps)
        if isinstance(head := self.head, BayesianHead):
            features = 4 * head.settings.refit_size * self.team.size * self.settings.hidden_size
            needs |= head.posterior.memory_needs() | {"refits; lower refit_size": 6 * features}
        return needs

    def _reparameterised_step(self, drawn: Any, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        """`gradient_step`, with Eq. 8's gradient passing through a draw of the own action."""
        settings, head = self.settings, self.head
        with tf.GradientTape(persistent=True) as tape:
            batch = self.transitions(drawn)
            with tape.stop_recording():
                target, inputs = self.td_target(batch, seed[0]), batch.now()
            error = head.loss(head.outputs(feed(self.critic, **inputs))[:, :, 0], target)
            outputs, _ = self.policy.logits(batch.observation, batch.memory)
            policy = self.policy.distribution(outputs, batch.legal)
            inputs |= {"tried": policy.relaxed(seed[1]), "memory": tf.stop_gradient(batch.memory)}
            if settings.fresh_actions:
                stored = encoded(self.team, Action(batch.action, batch.components))
                inputs["taken"] = tf.where(batch.legal, tf.stop_gradient(inputs["tried"]), stored)
            value = head.values(head.outputs(feed(self.critic, **inputs)))[..., 0]
            regret = -value - self._faded(settings.alpha) * policy.entropy()
            critic, actor = (
                self.network_means(error, batch.counted),
                self.network_means(regret, inputs["present"]),
            )
            both = actor + critic
        self.descend_apart(tape, both, critic)
        return {"critic_loss": critic, "actor_loss": actor}

    def _regression_rows(self, drawn: Any, seed: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The features [batch, N, width], then [batch, N]: the target, the mean's error, and the
        action, which is -1 without a target."""
        batch = self.transitions(drawn)
        features = feed(self.critic, **batch.now())
        value = self.head.taken(self.head.outputs(features, target=True), batch.action)[..., 0]
        target = self.td_target(batch, seed)[..., 0]
        return features, target, value - target, tf.where(batch.counted, batch.action, -1)

    def _fading(self) -> tf.Tensor:
        """The updates so far, in units of `fade_updates`."""
        every = self.settings.fade_updates
        return tf.cast(self.optimizer.iterations, tf.float32) / every if every else tf.zeros([])

    def _faded(self, weight: float) -> tf.Tensor:
        return weight / (1 + self._fading())


class Bmarl(SoftActorCritic):
    Settings = BmarlSettings

    def make_critic(self) -> keras.Model:
        own, inputs = self.settings, action_inputs(self.encoders, self.policy.memory_size)
        return integrator(
            inputs, own.encoder_size, own.hidden_size, own.feature_leak, own.learned_weights
        )


class Maac(SoftActorCritic):
    def make_critic(self) -> keras.Model:
        inputs = action_inputs(self.encoders, self.policy.memory_size)
        return attention_critic(inputs, self.settings.encoder_size, self.settings.hidden_size)
