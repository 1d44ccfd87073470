"""Deterministic policy gradients through Gumbel-softmax actions: MADDPG and MAD3PG, by the head."""

from typing import Any

import tensorflow as tf

from bmarl_tf.algorithms.off_policy import OffPolicy
from bmarl_tf.algorithms.settings import DdpgSettings
from bmarl_tf.envs.team import Team
from bmarl_tf.networks.critic_inputs import feed
from bmarl_tf.networks.heads import Head, Layout
from bmarl_tf.networks.integrator import action_inputs
from bmarl_tf.networks.joint_critic import joint_context, joint_features
from bmarl_tf.ops import distributions
from bmarl_tf.training.replay import Transitions


class Ddpg(OffPolicy):
    """The action is an input of the critic, so the head has the outputs of a single action."""

    Settings = DdpgSettings

    def __init__(self, settings: Any, team: Team) -> None:
        super().__init__(settings, team)
        encoders, sharing, width = self.encoders, self.encoders.sharing, settings.hidden_size
        self.make_policies()
        self.context, self.target_context = (
            joint_context(action_inputs(encoders, self.policy.memory_size), width) for _ in range(2)
        )
        self.critic, self.target_critic = (joint_features(encoders, width) for _ in range(2))
        layout = Layout(sharing, [1] * sharing.networks, width, settings.gamma)
        self.head: Head = settings.head(layout)
        self.optimise(
            [self.policy, self.context, self.critic, *self.head.live_layers],
            [self.target_policy, self.target_context, self.target_critic, *self.head.target_layers],
        )

    def td_target(self, batch: Transitions, seed: tf.Tensor) -> tf.Tensor:
        log_policy, _ = self.target_policy(
            batch.next_observation, batch.next_legal, batch.next_memory
        )
        action = distributions.sample(log_policy, seed)
        context = feed(self.target_context, **batch.later(action))
        features = self.target_critic([context, tf.one_hot(action, self.team.actions)])
        outputs, certain = self.head.outputs(features, target=True), 0 * log_policy[..., :1]
        return self.head.target(batch.reward, batch.discount, outputs, certain, 0.0)

    def gradient_step(self, drawn: Any, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        head = self.head
        with tf.GradientTape(persistent=True) as tape:
            batch = self.transitions(drawn)
            with tape.stop_recording():
                target, present = self.td_target(batch, seed[0]), batch.action >= 0
            context = feed(self.context, **batch.now())
            taken = self.critic([context, tf.one_hot(batch.action, self.team.actions)])
            error = head.loss(head.outputs(taken)[:, :, 0], target)
            logits, _ = self.policy.logits(batch.observation, batch.memory)
            log_policy = distributions.log_policy(logits, batch.legal)
            own_action = distributions.gumbel_softmax(log_policy, seed[1])
            tried = self.critic([tf.stop_gradient(context), own_action])
            value = head.values(head.outputs(tried))[..., 0]
            regret = self.settings.logit_penalty * tf.reduce_mean(tf.square(logits), -1) - value
            critic, actor = (
                self.network_means(error, batch.counted),
                self.network_means(regret, present),
            )
            both = actor + critic  # The critics' loss reaches only the actors' memory.
        # The actors' loss runs through the critics, and must not train them.
        actors = self.policy.trainable_weights
        self.descend(
            tape.gradient(both, actors) + tape.gradient(critic, self.live_weights[len(actors) :])
        )
        return {"critic_loss": critic, "actor_loss": actor}
