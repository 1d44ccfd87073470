"""Scores a run on fresh episodes: alone, beside another run, or against chance."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import stats

from bmarl_tf.config import Config
from bmarl_tf.data import rollout
from bmarl_tf.data.episodes import Episodes, episode_bytes, episode_totals
from bmarl_tf.data.external import External
from bmarl_tf.data.stress import Stress
from bmarl_tf.envs.sources import Source
from bmarl_tf.errors import UserError
from bmarl_tf.models.policy import Behaviour, Greedy, Lineup, Uniform
from bmarl_tf.runs.metrics import CONFIDENCE
from bmarl_tf.runs.run import Run
from bmarl_tf.seeds import Purpose, derive

_BYTES_PER_BATCH = 2**22
_OUTSIDE_EPISODES, _SCENARIO_EPISODES = 100, 1000


@dataclasses.dataclass(frozen=True)
class Match:
    """Who plays where. `other_role` is played by `other_run`, and `random_role` at random."""

    run: Run
    greedy: bool = False
    random_role: str = ""
    other_run: Run | None = None
    other_role: str = ""
    env: Source | None = None  # This and the next three are the run's own, if None.
    env_kwargs: dict[str, Any] | None = None
    observation_noise: float | None = None
    action_drop: float | None = None
    workers: int = 0

    def behaviour(self) -> Behaviour:
        team, behaviour = self.run.team, self.run.behaviour
        if bool(self.other_run) != bool(self.other_role):
            raise UserError("other_run and other_role go together: a run, and the role it plays")
        if self.other_run:
            self.other_run.team.require_fit(team, self.other_run.path)
            swapped = team.members(self.other_role, "other_role")
            behaviour = Lineup(behaviour, self.other_run.behaviour, swapped)
        if self.greedy:
            behaviour = Greedy(behaviour)
        if self.random_role:
            behaviour = Lineup(behaviour, Uniform(), team.members(self.random_role, "random_role"))
        return behaviour

    def usual_episodes(self) -> int:
        return _OUTSIDE_EPISODES if self.venue().outside else _SCENARIO_EPISODES

    def venue(self) -> Config:
        """Settings that say nothing but how to make the environment."""
        own = self.run.config
        place = Config(env=self.env or own.env)
        alike = place.outside if own.outside else place.env == own.env
        settings: dict[str, Any] = {"env_kwargs": own.env_kwargs if alike else {}}
        settings |= {"observation_noise": own.observation_noise, "action_drop": own.action_drop}
        settings |= {k: given for k in settings if (given := getattr(self, k)) is not None}
        if place.outside and own.outside:
            settings |= {"action_bins": own.action_bins, "max_episode_steps": own.max_episode_steps}
        if self.workers:
            settings["workers"] = self.workers
        return Config(env=place.env, **settings)


def play(match: Match, episodes: int, seed: int) -> Iterator[tuple[Episodes, tf.Tensor, tf.Tensor]]:
    """Batch after batch of episodes, with their entropy and their seed, until there are enough."""
    run, behaviour, venue = match.run, match.behaviour(), match.venue()
    if venue.outside:
        batch = min(episodes, max(10, match.workers))
        with contextlib.closing(External(venue, batch)) as external:
            run.team.require_fit(external.team, run.path)
            for index, done in enumerate(range(0, episodes, batch)):
                own = derive(seed, Purpose.EVALUATE, index)
                yield *external.play(behaviour, own, done), own
        return
    team = rollout.team_of(rollout.make_env(venue, 1))
    run.team.require_fit(team, run.path)
    batch = max(1, min(episodes, _BYTES_PER_BATCH // episode_bytes(team, team.episode_length)))
    env = rollout.make_env(venue, batch)

    @tf.function(jit_compile=True, autograph=False)
    def one_batch(seed: tf.Tensor) -> tuple[Episodes, tf.Tensor, tf.Tensor]:
        return *rollout.rollout(env, behaviour, seed, Stress(venue, team, seed)), seed

    for index in range(-(-episodes // batch)):
        yield one_batch(derive(seed, Purpose.EVALUATE, index))


def ratio(totals: np.ndarray, counts: np.ndarray) -> tuple[Any, Any, Any]:
    """Σ totals / Σ counts over episodes, its standard error, and its confidence interval.

    The error is the delta method's, which allows for episodes of unequal length. What the
    episodes cannot tell is None.
    """
    if not counts.any():
        return None, None, None
    mean, size = float(totals.sum() / counts.sum()), len(totals)
    if size == 1:
        return mean, None, None
    error = float(stats.sem(totals - mean * counts) / counts.mean())
    reach = error * float(stats.t.ppf((1 + CONFIDENCE) / 2, size - 1))
    return mean, error, [mean - reach, mean + reach]


def evaluate(run: Run, episodes: int | None = None, seed: int = 0, **lineup: Any) -> dict[str, Any]:
    """Reward per agent, per step and per episode, overall and by role. See `Match` for `lineup`.

    The same `seed` gives the same starts, whatever the policy. They are not training's.
    """
    match, team = Match(run, **lineup), run.team
    venue = match.venue()
    episodes = episodes or match.usual_episodes()
    batches = [episode_totals(team, *played) for *played, _ in play(match, episodes, seed)]
    totals = np.concatenate(batches)[:episodes].astype(float)
    rewards, steps = np.split(totals[:, 2:], 2, axis=1)

    def score(roles: slice) -> dict[str, Any]:
        reward, agents = rewards[:, roles].sum(1), team.membership[:, roles].sum()
        names = "reward_per_step", "standard_error", "interval"
        per_episode = "reward_per_episode", "episode_standard_error", "episode_interval"
        figures = *ratio(reward, steps[:, roles].sum(1)), *ratio(reward, np.full(episodes, agents))
        return dict(zip(names + per_episode, figures, strict=True))

    return {
        **score(slice(None)),
        "roles": {role: score(slice(i, i + 1)) for i, role in enumerate(team.role_names)},
        "confidence": CONFIDENCE,
        "episodes": episodes,
        "steps_per_episode": float(totals[:, 0].mean()),
        "seed": seed,
        "greedy": match.greedy,
        "random_role": match.random_role or None,
        "other_run": str(match.other_run.path) if match.other_run else None,
        "other_role": match.other_role or None,
        "env": venue.env_name,
        "env_kwargs": venue.env_kwargs,
        "observation_noise": venue.observation_noise,
        "action_drop": venue.action_drop,
        "algorithm": run.config.algorithm,
        "trained_episodes": run.episode,
    }
