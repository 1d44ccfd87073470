"""The runs of a grid: their folders, how far each has got, and whether they can start."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import bmarl_tf
from bmarl_tf import runtime
from bmarl_tf.config import Config
from bmarl_tf.envs.copies import Copies, Recipe
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.report import reading
from bmarl_tf.runs.folder import RunFolder

MAX_RUNS = 100_000
_LONGEST_NAME = 120
_ONE_THREAD: dict[str, Any] = {"threads": 1}


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    folder: RunFolder
    reached: int  # the episode of its newest checkpoint
    finished: bool

    @property
    def name(self) -> str:
        return self.folder.path.name


def name_of(config: Config) -> str:
    """From all that decides a run's course, so any grid finds the runs that it shares."""
    usual = Config(env=config.env, algorithm=config.algorithm).stored()
    declared = Config.declared()
    changed = [
        f"{name}={value if isinstance(value, str) else json.dumps(value, sort_keys=True)}"
        for name, value in config.stored().items()
        if value != usual.get(name, declared[name].default)
        and name != "seed"
        and not declared[name].on_resume
    ]
    name = "-".join([config.env_name, config.algorithm, *changed])
    plain = re.sub(r"[^\w.=+-]+", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    if plain != name:
        plain += f"-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return f"{plain}-seed{config.seed}"


def combinations(axes: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))


@contextlib.contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{what}: {error}\nNothing was started.") from None


def _team(config: Config) -> Team:
    if config.outside:
        recipe = Recipe(config.env, config.env_kwargs, config.action_bins, config.max_episode_steps)
        with contextlib.closing(Copies(recipe, 1)) as copies:
            return copies.team
    runtime.prepare()
    from bmarl_tf.data import rollout

    return rollout.team_of(rollout.make_env(config, 1))


def _job(config: Config, folder: RunFolder) -> Job:
    if not folder.record.exists():
        return Job(config, folder, 0, False)
    reached = max(folder.checkpoints.episodes(), default=0)
    folder.changed_config(config.stored() | {"episodes": max(config.episodes, reached)})
    logged = 0
    with contextlib.suppress(UserError):  # Resuming writes a damaged metrics.csv anew.
        logged = reading.read(folder, "").reached
    if reached > config.total_episodes:
        config = dataclasses.replace(config, episodes=reached)
    return Job(config, folder, reached, min(reached, logged) >= config.total_episodes)


def by_name(configs: Iterable[Config]) -> dict[str, Config]:
    """Each run once. Flags that do not apply make runs alike, and a longer run holds a shorter."""
    named: dict[str, Config] = {}
    for config in configs:
        name = name_of(config)
        named[name] = max(named.get(name, config), config, key=lambda c: c.episodes)
    return named


def grid(bases: Sequence[dict[str, Any]], axes: Mapping[str, Sequence[Any]]) -> dict[str, Config]:
    """Each base with each combination of the axes' values, by the run's name."""
    if (count := len(bases) * math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise UserError(f"the grid has {count:,} runs, and the limit is {MAX_RUNS:,}")
    configs = []
    for base, point in itertools.product(bases, list(combinations(axes))):
        with _naming(" ".join(f"{name}={value}" for name, value in point.items()) or "the grid"):
            configs.append(Config(**_ONE_THREAD | base | point))
    return by_name(configs)


def plan(configs: Mapping[str, Config], sweep_dir: Path) -> list[Job]:
    """A job for each run, all of them checked."""
    jobs, teams, opponents = [], {}, {}
    for name, config in configs.items():
        with _naming(name):
            jobs.append(job := _job(config, RunFolder(sweep_dir / name)))
            if job.finished:
                continue
            if (env := repr((config.env, config.env_kwargs, config.action_bins))) not in teams:
                teams[env] = _team(config)
            config.replay_capacity(teams[env].episode_length)
            if config.fixed_role and not job.reached:
                teams[env].members(config.fixed_role, "fixed_role")
                if config.fixed_from not in opponents:
                    opponents[config.fixed_from] = bmarl_tf.load(config.fixed_from).team
                opponents[config.fixed_from].require_fit(teams[env], config.fixed_from)
            if (config.prior_from or config.weights_from) and not job.reached:
                runtime.prepare()
                from bmarl_tf.runs.inheritance import earlier_state

                earlier_state(config, teams[env])
    return jobs
