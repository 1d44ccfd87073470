"""Trains the default learner with nothing set, and scores it beside chance on fresh episodes."""

import pkgutil
import shutil
import time
from typing import Any, NamedTuple

import numpy as np

import bmarl_tf
from benchmarks import machine


class Task(NamedTuple):
    env: str
    steps: int
    episodes: int  # to score
    kwargs: dict[str, Any] | None = None
    side: str = ""  # that is scored, while the `rivals` play at random
    rivals: str = ""
    target: float | None = None


_OWN, _BATTLES = "benchmarks.spaces.envs", 3
TASKS = {
    "half_cheetah": Task(f"{_OWN}:half_cheetah", 600_000, 16, target=4000),
    "multiwalker": Task("pettingzoo.sisl.multiwalker_v10:parallel_env", 400_000, 32),
    "pistonball": Task(f"{_OWN}:pistonball", 20_000, 32),
    "cooperative_pong": Task(f"{_OWN}:cooperative_pong", 70_000, 100),
    "tictactoe": Task("pettingzoo.classic.tictactoe_v3:env", 1_000_000, 4000),
    "battle": Task(
        "magent2.environments.battle_v4:parallel_env", 15_000, 6, {"max_cycles": 200}, "red", "blue"
    ),
}


def _survivors(run: Any, task: Task) -> dict[str, float]:
    """The mean number of each army that is left, where the `rivals` play at random."""
    env, left = pkgutil.resolve_name(task.env)(**task.kwargs or {}), []
    for episode in range(_BATTLES):
        seen, _ = env.reset(seed=episode)
        alive, rng = set(env.agents), np.random.default_rng(episode)
        while env.agents:
            own = run.act({a: seen[a] for a in env.agents if a.startswith(task.side)})
            drawn = {a: rng.integers(env.action_space(a).n) for a in env.agents}
            seen, _, ended, _, _ = env.step(drawn | own)
            # The end of a battle terminates its winners too, so the last step's dead are missed.
            alive -= {agent for agent, over in ended.items() if over and env.agents}
        left += [agent.partition("_")[0] for agent in alive]
    return {side: left.count(side) / _BATTLES for side in (task.side, task.rivals)}


def train(name: str, seed: int, folder: str) -> dict[str, Any]:
    task = TASKS[name]
    config = bmarl_tf.Config(
        env=task.env, env_kwargs=task.kwargs, steps=task.steps, seed=seed, threads=1
    )
    shutil.rmtree(folder, ignore_errors=True)  # A run that was cut short would give a wrong time.
    run = bmarl_tf.train(config, folder, progress=False)
    record: dict[str, Any] = {
        "steps": run.step,
        "seconds": time.process_time(),
        "gib": machine.peak_gib(),
    }
    trained, random = (
        bmarl_tf.evaluate(run, task.episodes, random_role=role) for role in (task.rivals, "all")
    )
    for key, scores in {"score": trained, "random": random}.items():
        own = scores["roles"][task.side] if task.side else scores
        record[key] = own["reward_per_episode"], own["episode_standard_error"]
    record |= {"survivors": _survivors(run, task)} if task.rivals else {}
    losses = {k.removeprefix("loss_rate_"): v for k, v in trained.items() if "loss_rate_" in k}
    return record | {"loss_rates": losses}
