"""Algorithm 1, one round at a time. It knows nothing of files."""

import collections
import contextlib
import math
import time
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.data.episodes import episode_totals
from bmarl_tf.data.replay import Replay
from bmarl_tf.data.rollout import make_env, rollout, team_of
from bmarl_tf.errors import DivergedError
from bmarl_tf.learners.soft_actor_critic import SoftActorCritic
from bmarl_tf.runs import memory
from bmarl_tf.seeds import Purpose, derive


class Loop:
    """An environment, its replay and a learner. A round is a few compiled calls."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.env = make_env(config, config.num_envs)
        self.team = team_of(self.env)
        capacity = memory.replay_capacity(config, self.team)
        memory.check(config, self.team, capacity)
        try:
            self.replay = Replay(self.team, capacity, config.num_envs)
        except tf.errors.ResourceExhaustedError:
            raise memory.refusal(config, self.team, capacity, "the device has less") from None
        self.learner = SoftActorCritic(config, self.team)
        self.episode = 0
        self.seconds: dict[str, float] = collections.defaultdict(float)  # spent on each phase

    def round(self) -> np.ndarray:
        """Plays `num_envs` episodes and learns. Returns their records, as `Metrics` takes them."""
        config, before = self.config, self.episode
        self.episode += config.num_envs
        with self.timing("rollout"):
            totals = self._play(self._seed(Purpose.ROLLOUT)).numpy()
            self._require_finite("the policy or the reward", totals)

        critic_loss = actor_loss = spread = math.nan
        if self.episode > config.warmup:
            with self.timing("refit"):
                due = self.episode // config.refit_every > before // config.refit_every
                first = before <= config.warmup
                drawn = self.learner.refresh(self.replay, due or first, self._seed(Purpose.REFIT))
            if drawn is not None:
                self._require_finite("the posterior", spread := drawn)
            if count := self._updates_by(self.episode) - self._updates_by(before):
                with self.timing("update"):
                    seed = self._seed(Purpose.UPDATE)
                    losses = self.learner.update(self.replay, tf.constant(count), seed)
                    critic_loss, actor_loss = losses.numpy()
                self._require_finite("the critic loss", critic_loss)
                self._require_finite("the actor loss", actor_loss)
        return np.hstack([totals, np.tile([critic_loss, actor_loss, spread], (len(totals), 1))])

    def state(self) -> dict[str, np.ndarray]:
        """Everything learned, by name. It refuses to hand over a state that is not finite."""
        state = {name: variable.numpy() for name, variable in self.learner.variables().items()}
        for name, value in state.items():
            self._require_finite(name, value)
        return state | {"episode": np.array(self.episode)}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, variable in self.learner.variables().items():
            variable.assign(state[name])
        self.episode = int(state["episode"])

    @contextlib.contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - started

    @tf.function(jit_compile=True, autograph=False)
    def _play(self, seed: tf.Tensor) -> tf.Tensor:
        episodes, entropy = rollout(self.env, self.learner.policy, seed)
        self.replay.add(episodes)
        self.learner.observe(episodes)
        return episode_totals(self.team, episodes, entropy)

    def _seed(self, purpose: Purpose) -> tf.Tensor:
        return derive(self.config.seed, purpose, self.episode)

    def _updates_by(self, episode: int) -> int:
        due = self.config.updates_per_episode * max(episode - self.config.warmup, 0)
        return math.floor(due + 1e-6)  # 0.29 * 100 is just under 29 in binary

    def _require_finite(self, what: str, value: float | np.ndarray) -> None:
        if not np.isfinite(value).all():
            raise DivergedError(f"{what} became non-finite at episode {self.episode}")
