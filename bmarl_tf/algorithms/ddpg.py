"""Deterministic policy gradients for MADDPG and MAD3PG, which differ in the head.

Gradients pass through a continuous action's mean, and through a Gumbel-softmax draw of a choice.
"""

from typing import Any

import tensorflow as tf

from bmarl_tf.algorithms.off_policy import OffPolicy
from bmarl_tf.algorithms.settings import DdpgSettings
from bmarl_tf.envs.env import Action
from bmarl_tf.envs.team import Team
from bmarl_tf.networks.action_distributions import encoded
from bmarl_tf.networks.critic_inputs import feed
from bmarl_tf.networks.heads import Head, Layout
from bmarl_tf.networks.integrator import action_inputs
from bmarl_tf.networks.joint_critic import joint_context, joint_features
from bmarl_tf.training.replay import Transitions


class Ddpg(OffPolicy):
    """The action is an input of the critic, so the head has the outputs of a single action."""

    Settings = DdpgSettings
    takes_components = True

    def __init__(self, settings: Any, team: Team) -> None:
        super().__init__(settings, team)
        encoders, sharing, width = self.encoders, self.encoders.sharing, settings.hidden_size
        # Choices alone explore by their own draws. Warm-up is uniform.
        continuous = any(spaces.actions.continuous for spaces in team.spaces)
        self.epsilon = tf.Variable(1.0) if continuous else None
        self.make_policies(epsilon=self.epsilon)
        self.context, self.target_context = (
            joint_context(action_inputs(encoders, self.policy.memory_size, tried=False), width)
            for _ in range(2)
        )
        self.critic, self.target_critic = (joint_features(encoders, width) for _ in range(2))
        layout = Layout(sharing, [1] * sharing.networks, width, settings.gamma)
        self.head: Head = settings.head(layout)
        self.optimise(
            [self.policy, self.context, self.critic, *self.head.live_layers],
            [self.target_policy, self.target_context, self.target_critic, *self.head.target_layers],
        )

    def refresh(self, before: int) -> dict[str, float]:
        if self.epsilon is not None:
            self.epsilon.assign(self.settings.action_noise)
        return {}

    def td_target(self, batch: Transitions, seed: tf.Tensor) -> tf.Tensor:
        if self.team.components:
            taken, _ = self.next_action(batch, seed, spread=0.0)
            inputs = batch.later(taken=taken)
        else:
            inputs = batch.later(action=self.next_number(batch, seed)[0])
            taken = tf.one_hot(inputs["action"], self.team.actions)
        features = self.target_critic([feed(self.target_context, **inputs), taken])
        outputs, certain = self.head.outputs(features, target=True), tf.zeros_like(taken[..., :1])
        return self.head.target(batch.reward, batch.discount, outputs, certain, 0.0)

    def gradient_step(self, drawn: Any, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        head = self.head
        with tf.GradientTape(persistent=True) as tape:
            batch = self.transitions(drawn)
            with tape.stop_recording():
                target, present = self.td_target(batch, seed[0]), batch.action >= 0
            context = feed(self.context, **batch.now())
            taken = self.critic(
                [context, encoded(self.team, Action(batch.action, batch.components))]
            )
            error = head.loss(head.outputs(taken)[:, :, 0], target)
            logits, _ = self.policy.logits(batch.observation, batch.memory)
            policy = self.policy.distribution(logits, batch.legal, exploring=False)
            tried = self.critic([tf.stop_gradient(context), policy.relaxed(seed[1], 0.0)])
            value = head.values(head.outputs(tried))[..., 0]
            regret = self.settings.logit_penalty * tf.reduce_mean(tf.square(logits), -1) - value
            critic, actor = (
                self.network_means(error, batch.counted),
                self.network_means(regret, present),
            )
            both = actor + critic
        self.descend_apart(tape, both, critic)
        return {"critic_loss": critic, "actor_loss": actor}
