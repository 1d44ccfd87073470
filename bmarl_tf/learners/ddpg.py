"""Deterministic policy gradients through Gumbel-softmax actions: MADDPG and MAD3PG, by the head."""

import tensorflow as tf

from bmarl_tf import seeds
from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Transitions
from bmarl_tf.data.replay import Sampler
from bmarl_tf.envs.team import Team
from bmarl_tf.learners.base import Learner
from bmarl_tf.models import categorical, losses
from bmarl_tf.models.heads import LEARNED_HEADS
from bmarl_tf.models.joint_critic import JointCritic
from bmarl_tf.models.layers import named_weights, prefixed


class Ddpg(Learner):
    """The action is an input of the critic, so the head has a single output, action 0."""

    def __init__(self, config: Config, team: Team) -> None:
        super().__init__(config, team)
        self.critic, self.target_critic = JointCritic(config, team), JointCritic(config, team)
        self.head = LEARNED_HEADS[config.head](config, self.policy.sharing, 1)
        self._optimise(
            prefixed(critic=named_weights(self.critic)) | {"head": self.head.live},
            prefixed(critic=named_weights(self.target_critic)) | {"head": self.head.target},
        )

    def target(self, batch: Transitions, seed: tf.Tensor) -> tf.Tensor:
        observation, critic, head = batch.next_observation, self.target_critic, self.head
        log_policy = categorical.log_policy(self.target_actor(observation), batch.next_legal)
        drawn = categorical.sample(
            log_policy, tf.random.stateless_uniform(batch.action.shape, seed)
        )
        action = tf.one_hot(drawn, log_policy.shape[1], axis=1)
        features = critic(critic.context(observation, action, batch.next_present), action)
        outputs, certain = head.outputs(features, head.target), tf.zeros_like(log_policy[:, :1])
        return head.backup(batch.reward, self._discount(batch.terminated), outputs, certain, 0.0)

    def _step(self, replay: Sampler, sample_seed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        config, head = self.config, self.head
        batch = self.prepared(replay.sample(config.batch_size, sample_seed))
        target_seed, gumbel_seed = seeds.split(seed)
        target = self.target(batch, target_seed)
        taken = tf.one_hot(batch.action, batch.legal.shape[1], axis=1)

        with tf.GradientTape(persistent=True) as tape:
            context = self.critic.context(batch.observation, taken, batch.present)
            outputs = head.outputs(self.critic(context, taken), head.live)
            error = head.loss(outputs, tf.zeros_like(batch.action), target)
            logits = self.policy.actor(batch.observation)
            log_policy = categorical.log_policy(logits, batch.legal)
            tried = self.critic(context, categorical.gumbel_softmax(log_policy, gumbel_seed))
            value = head.values(head.outputs(tried, head.live))[:, 0]
            regret = config.logit_penalty * tf.reduce_mean(tf.square(logits), axis=1) - value
            critic, actor = (losses.masked_mean(x, batch.present) for x in (error, regret))
        # The actors' loss runs through the critics, and must not train them.
        live, split = list(self._live.values()), len(self.policy.actor.weights)
        self._apply(tape.gradient(actor, live[:split]) + tape.gradient(critic, live[split:]))
        return tf.reduce_mean(tf.stack([critic, actor]), axis=1)
