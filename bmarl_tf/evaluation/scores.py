"""Scores a run on fresh episodes: alone, beside another run, or against chance."""

import contextlib
from typing import Any

import numpy as np
from scipy import stats

from bmarl_tf import plugins
from bmarl_tf.evaluation.arena import Arena
from bmarl_tf.evaluation.duels import Duels, outcomes
from bmarl_tf.evaluation.match import Match
from bmarl_tf.seeds import Purpose
from bmarl_tf.training.metrics import CONFIDENCE, RATES, summarise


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


def evaluate(match: Match, episodes: int, seed: int) -> dict[str, Any]:
    """Reward per agent, per step and per episode, overall and by role, and the other scores.

    The same `seed` gives the same starts, whatever the policy. They are not training's.
    """
    run, team, settings = match.run, match.run.team, match.env_settings()
    given = settings, match.policy(), episodes, run.path
    arena = Duels(*given, match.opponent()) if match.is_duel else Arena(*given)
    with contextlib.closing(arena):
        records = arena.records(seed, Purpose.EVALUATE)

    def score(roles: list[str]) -> dict[str, Any]:
        reward, steps = (
            np.sum([records[f"{kind}/{role}"] for role in roles], 0) for kind in ("reward", "steps")
        )
        agents = np.full(episodes, sum(team.groups[role].sum() for role in roles))
        names = "reward_per_step", "standard_error", "interval"
        per_episode = "reward_per_episode", "episode_standard_error", "episode_interval"
        figures = *ratio(reward, steps), *ratio(reward, agents)
        return dict(zip(names + per_episode, figures, strict=True))

    other = match.other_run and match.other_run.path
    summary = summarise(records | outcomes(records, team), team)
    more = ("team_reward_per_episode", "episode_length", "info_", *RATES)
    return {
        **score(team.role_names),
        **{k: float(v) for k, v in summary.items() if k.startswith(more) and not np.isnan(v)},
        "roles": {role: score([role]) for role in team.groups},
        "confidence": CONFIDENCE,
        "episodes": episodes,
        "steps_per_episode": float(summary["episode_length"]),
        "seed": seed,
        "greedy": match.greedy,
        "random_role": match.random_role or None,
        "other_run": other and str(other),
        "other_role": match.other_role or None,
        "opponent": str(other or run.config.opponent or "random") if match.is_duel else None,
        "env": plugins.name_of(settings.env),
        "env_kwargs": settings.env_kwargs,
        "observation_noise": settings.observation_noise,
        "action_drop": settings.action_drop,
        "algorithm": run.config.stored()["algorithm"],
        "trained_episodes": run.episode,
        "trained_steps": run.step,
    }
