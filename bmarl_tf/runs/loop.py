"""Algorithm 1, one round at a time. It knows nothing of files."""

import collections
import contextlib
import math
import time
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Episodes, episode_totals
from bmarl_tf.data.external import External
from bmarl_tf.data.ragged_replay import RaggedReplay
from bmarl_tf.data.replay import Replay, Sampler
from bmarl_tf.data.rollout import make_env, rollout, team_of
from bmarl_tf.data.stress import Stress
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import DivergedError, UserError
from bmarl_tf.learners.base import Learner
from bmarl_tf.learners.ddpg import Ddpg
from bmarl_tf.learners.q_learning import QLearning
from bmarl_tf.learners.soft_actor_critic import SoftActorCritic
from bmarl_tf.models.policy import Lineup, Policy
from bmarl_tf.runs import memory
from bmarl_tf.runs.checkpoints import Arrays
from bmarl_tf.runs.fixed import FixedSampler, fixed_state
from bmarl_tf.seeds import Purpose, derive

LEARNERS: dict[str, Callable[[Config, Team], Learner]] = {
    "soft_actor_critic": SoftActorCritic,
    "ddpg": Ddpg,
    "q_learning": QLearning,
}


class Loop:
    """An environment, its replay and a learner. A round is a few compiled calls."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.episode = 0
        self.clock = 0  # episodes as the schedules count them: see `schedule_steps`
        self.seconds: dict[str, float] = collections.defaultdict(float)  # spent on each phase
        self.external = External(config, config.num_envs) if config.outside else None
        if self.external:
            self.team = self.external.team
        else:
            self.env = make_env(config, config.num_envs)
            self.team = team_of(self.env)
        with contextlib.ExitStack() as unless_built:
            unless_built.callback(self.close)
            with memory.fitting(config, self.team) as capacity:
                self.replay: Replay | RaggedReplay = (
                    RaggedReplay(self.team, capacity)
                    if self.external
                    else Replay(self.team, capacity, config.num_envs)
                )
            self.learner = LEARNERS[config.method.learner](config, self.team)
            unless_built.pop_all()
        self._behaviour = self.learner.behaviour
        self._sampler: Sampler = self.replay
        self._fixed: Arrays = {}

    def fix(self, policy: Policy) -> None:
        """Has `fixed_role` play `policy`. Call it before the first round."""
        fixed = self.team.members(self.config.fixed_role, "fixed_role")
        if fixed.all():
            raise UserError(f"fixed_role is {self.config.fixed_role}, which leaves nobody to learn")
        self._behaviour = Lineup(self.learner.behaviour, policy, fixed)
        self._sampler = FixedSampler(self.replay, policy, fixed)
        self._fixed = fixed_state(policy)

    def round(self) -> np.ndarray:
        """Plays `num_envs` episodes and learns. Returns their records, as `Metrics` takes them."""
        config = self.config
        with self.timing("rollout"):
            seed = derive(config.seed, Purpose.ROLLOUT, self.episode + config.num_envs)
            played = self._play_outside(self.external, seed) if self.external else self._play(seed)
            self.episode += config.num_envs
            self._require_finite("the policy or the reward", totals := played.numpy())
        counts = np.ceil(totals[:, 0] / (config.schedule_steps or self.team.episode_length))
        end, learned = self.clock + int(counts.sum()), [[math.nan] * 3]
        if self.external and not self.replay.oldest and self.replay.rows() < config.warmup_steps:
            end = min(end, config.warmup)
        # Long episodes earn many updates, and the posterior must keep up with the features.
        while (before := self.clock) < end:
            self.clock = min(before + config.num_envs, end)
            learned.append(self._learn(before))
        figures = np.ma.masked_invalid(learned).mean(0).filled(math.nan)
        return np.hstack([totals, np.tile(figures, (len(totals), 1))])

    def state(self) -> Arrays:
        """Everything learned, by name. It refuses to hand over a state that is not finite."""
        state = {name: variable.numpy() for name, variable in self.learner.variables().items()}
        for name, value in state.items():
            self._require_finite(name, value)
        if self.external:
            state |= {"team": np.array(self.team.to_json()), "clock": np.array(self.clock)}
        return state | self._fixed | {"episode": np.array(self.episode)}

    def restore(self, state: Arrays) -> None:
        self.learner.restore(state)
        self.episode = self.clock = int(state["episode"])
        if self.external:
            self.clock = int(state["clock"])
            self.team.masks.update(Team.from_json(str(state["team"])).masks)

    def close(self) -> None:
        if self.external:
            self.external.close()

    @contextlib.contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - started

    @tf.function(jit_compile=True, autograph=False)
    def _play(self, seed: tf.Tensor) -> tf.Tensor:
        stress = Stress(self.config, self.team, seed)
        return self._take(*rollout(self.env, self._behaviour, seed, stress), seed)

    def _play_outside(self, external: External, seed: tf.Tensor) -> tf.Tensor:
        return self._take(*external.play(self._behaviour, seed, self.episode), seed)

    def _take(self, episodes: Episodes, entropy: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Hands episodes to replay and the learner, and totals their true rewards."""
        given = Stress(self.config, self.team, seed).rewarded(episodes)
        self.replay.add(given)
        self.learner.observe(given)
        return episode_totals(self.team, episodes, entropy)

    def _learn(self, before: int) -> list[float]:
        """The critic's loss, the actor's and the posterior's spread, each NaN if there is none."""
        figures, clock = [math.nan] * 3, self.clock
        if clock <= self.config.warmup:
            return figures
        with self.timing("refit"):
            spread = self.learner.refresh(self._sampler, before, clock, self._seed(Purpose.REFIT))
        if spread is not None:
            self._require_finite("the posterior", spread)
            figures[2] = spread
        if count := self._updates_by(clock) - self._updates_by(before):
            with self.timing("update"):
                seed = self._seed(Purpose.UPDATE)
                losses = self.learner.update(self._sampler, tf.constant(count), seed).numpy()
            for name, loss in zip(("the critic loss", "the actor loss"), losses, strict=False):
                self._require_finite(name, loss)
            figures[: len(losses)] = losses.tolist()
        return figures

    def _seed(self, purpose: Purpose) -> tf.Tensor:
        return derive(self.config.seed, purpose, self.clock)

    def _updates_by(self, clock: int) -> int:
        due = self.config.updates_per_episode * max(clock - self.config.warmup, 0)
        return math.floor(due + 1e-6)  # 0.29 * 100 is just under 29 in binary

    def _require_finite(self, what: str, value: float | np.ndarray) -> None:
        if not np.isfinite(value).all():
            raise DivergedError(f"{what} became non-finite at episode {self.episode}")
