"""Scores a run on fresh episodes."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.data import rollout
from bmarl_tf.data.episodes import episode_totals
from bmarl_tf.data.replay import replay_bytes
from bmarl_tf.errors import UserError
from bmarl_tf.models import categorical
from bmarl_tf.runs.run import Run
from bmarl_tf.seeds import Purpose, derive
from mpe_envs import catalog

_BYTES_PER_BATCH = 2**22


def acting_policy(run: Run, greedy: bool = False, random_role: str = "") -> rollout.Policy:
    """The run's policy, with `random_role` (or "all") choosing uniformly instead."""
    team = run.team
    valid = [*team.role_names, "all"]
    if random_role and random_role not in valid:
        raise UserError(catalog.unknown("random_role", random_role, valid))
    random = np.array([random_role in (role, "all") for role in team.roles])[:, None, None]

    def policy(observation: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        trained = run.policy(observation, legal)
        uniform = categorical.log_policy(tf.zeros_like(trained), legal)
        return tf.where(random, uniform, categorical.greedy(trained) if greedy else trained)

    return policy


def evaluate(
    run: Run, episodes: int = 1000, seed: int = 0, greedy: bool = False, random_role: str = ""
) -> dict[str, Any]:
    """Reward per agent per step, overall and by role, each with its standard error.

    The same `seed` gives the same starts, whatever the policy. They are not training's.
    """
    team, policy = run.team, acting_policy(run, greedy, random_role)
    batch = max(1, min(episodes, _BYTES_PER_BATCH // replay_bytes(team, 1)))
    env = rollout.make_env(run.config, batch)

    @tf.function(jit_compile=True, autograph=False)
    def play(seed: tf.Tensor) -> tf.Tensor:
        return episode_totals(team, *rollout.rollout(env, policy, seed))

    batches = [play(derive(seed, Purpose.EVALUATE, i)) for i in range(math.ceil(episodes / batch))]
    rewards, steps = np.split(np.concatenate(batches)[:episodes, 2:].astype(float), 2, axis=1)

    def score(reward: np.ndarray, count: np.ndarray) -> dict[str, float | None]:
        error = float(np.std(reward / count, ddof=1)) / episodes**0.5 if episodes > 1 else None
        return {"reward_per_step": float(reward.sum() / count.sum()), "standard_error": error}

    return {
        **score(rewards.sum(1), steps.sum(1)),
        "roles": {
            role: score(rewards[:, i], steps[:, i]) for i, role in enumerate(team.role_names)
        },
        "episodes": episodes,
        "seed": seed,
        "greedy": greedy,
        "random_role": random_role or None,
        "env": run.config.env,
        "algorithm": run.config.algorithm,
        "trained_episodes": run.episode,
    }
