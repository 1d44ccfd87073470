"""Double Q-learning of recurrent agents on whole episodes: IQL, VDN, QMIX and MMD-MIX."""

import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Episodes
from bmarl_tf.data.replay import Sampler
from bmarl_tf.envs.team import Team
from bmarl_tf.learners.base import Learner
from bmarl_tf.models import losses
from bmarl_tf.models.layers import named_weights, prefixed
from bmarl_tf.models.mixers import MIXERS
from bmarl_tf.models.policy import Greedy
from bmarl_tf.models.scaling import ValueScaler
from bmarl_tf.models.sharing import Sharing

_GRADIENT_NORM = 10.0


def as_one_agent(episodes: Episodes) -> Episodes:
    """The team's steps, [E, T, 1]: its agents' mean reward, and the end of the last of them."""
    acted = episodes.acted
    return episodes._replace(
        action=tf.reduce_max(episodes.action, -1, keepdims=True),
        reward=losses.masked_mean(episodes.reward, acted)[..., None],
        terminated=~tf.reduce_any(episodes.going_on, -1, keepdims=True),
    )


def _flat(values: tf.Tensor) -> tf.Tensor:
    """[E, T, ...] -> [..., T * E], so that each step is one more transition."""
    moved = tf.transpose(values, [*range(2, values.shape.rank), 1, 0])
    return tf.reshape(moved, [*values.shape[2:], -1])


class QLearning(Learner):
    """Acts ε-greedily, and fits what its mixer makes of the agents' values."""

    def __init__(self, config: Config, team: Team) -> None:
        super().__init__(config, team)
        self._obs_dim = team.obs_dim
        self.epsilon = tf.Variable(1.0)
        self.behaviour = Greedy(self.policy, self.epsilon)
        if config.mixes:
            self.value_scaler = ValueScaler(Sharing.single(), config.gamma)
        self.mixer, self.target_mixer = (MIXERS[config.method.part](config, team) for _ in range(2))
        live, targets = (prefixed(mixer=named_weights(m)) for m in (self.mixer, self.target_mixer))
        self._optimise(live, targets, _GRADIENT_NORM)

    def variables(self) -> dict[str, tf.Variable]:
        return super().variables() | {"epsilon": self.epsilon}

    def observe(self, episodes: Episodes) -> None:
        self.policy.scaler.add(episodes.observation, episodes.seen)
        self.value_scaler.observe(self._fitted(episodes))

    def refresh(self, replay: Sampler, before: int, now: int, seed: tf.Tensor) -> None:
        config = self.config
        done = min((now - config.warmup) / config.epsilon_episodes, 1)
        self.epsilon.assign(1 + done * (config.epsilon - 1))

    def _fitted(self, episodes: Episodes) -> Episodes:
        return as_one_agent(episodes) if self.config.mixes else episodes

    def _values(self, actor: tf.Module, observation: tf.Tensor, acted: tf.Tensor) -> tf.Tensor:
        """Scaled [N, inputs, T * E] and bool [E, T, N] -> Q [N, actions, T * E]."""
        sharing, (count, steps, agents) = self.policy.sharing, acted.shape
        folded = sharing.fold(tf.reshape(observation, [agents, -1, steps, count]))
        moved = sharing.fold(tf.transpose(acted))
        values = actor.unroll(tf.transpose(folded, [2, 0, 1, 3]), tf.transpose(moved, [1, 0, 2]))
        unfolded = sharing.unfold(tf.transpose(values, [1, 2, 0, 3]))
        return tf.reshape(unfolded, [agents, -1, steps * count])

    def _step(self, replay: Sampler, sample_seed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        count = self.config.batch_episodes
        episodes = replay.sample_episodes(count, sample_seed)
        now, then = (..., slice(None, -count)), (..., slice(count, None))
        observation = self.policy.scaler(_flat(episodes.observation))
        moves = tf.pad(episodes.acted, [[0, 0], [0, 1], [0, 0]])
        acted, going_on = _flat(episodes.acted), _flat(episodes.going_on)

        def mixed(mixer: tf.Module, values: tf.Tensor, present: tf.Tensor, at: tuple) -> tf.Tensor:
            state = tf.where(present[:, None], observation[:, : self._obs_dim][at], 0.0)
            state = tf.reshape(state, [1, -1, state.shape[-1]])
            return mixer(tf.where(present, values, 0.0), state)

        fitted = self._fitted(episodes)
        discount = self._discount(_flat(fitted.terminated))
        reward = self.value_scaler.reward(_flat(fitted.reward), discount)
        with tf.GradientTape() as tape:
            values = self._values(self.policy.actor, observation, moves)
            with tape.stop_recording():
                targets = self._values(self.target_actor, observation, moves)
                best = losses.double_q(values, targets, _flat(episodes.legal))[then]
                ahead = mixed(self.target_mixer, best, going_on, then)
                target = reward[:, None] + discount[:, None] * ahead
            taken = losses.taken(values[now], _flat(episodes.action))
            error = self.mixer.error(mixed(self.mixer, taken, acted, now), target)
            loss = tf.reduce_mean(losses.masked_mean(error, _flat(fitted.acted)))
        self._descend(tape, loss)
        return loss[None]
