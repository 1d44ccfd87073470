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

from bmarl_tf import runtime
from bmarl_tf.config import BUDGETS, BUILT_IN, Config, merged
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.report import reading
from bmarl_tf.storage.folder import RunFolder, inheriting

MAX_RUNS = 100_000
_LONGEST_NAME = 120
_ONE_THREAD: dict[str, Any] = {"threads": 1}


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    folder: RunFolder
    reached: int  # at its newest checkpoint, in the unit of its budget
    finished: bool

    @property
    def name(self) -> str:
        return self.folder.path.name

    @property
    def given(self) -> dict[str, Any]:
        """Its settings as JSON, less the defaults, which the run suits to its environment."""
        return {k: v for k, v in self.config.stored().items() if k in self.config.given}


def name_of(config: Config) -> str:
    """From all that decides a run's course, so any grid finds the runs that it shares."""
    stored, departures, declared = config.stored(), config.departures(), Config.declared()
    free = {
        "seed",
        "env",
        "algorithm",
        *(k for k, setting in declared.items() if setting.on_resume),
    }
    changed = [
        f"{name}={value if isinstance(value, str) else json.dumps(value, sort_keys=True)}"
        for name, value in stored.items()
        if name in departures and name not in free
    ]
    name = "-".join([stored["env"], stored["algorithm"], *changed])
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


def _config(settings: dict[str, Any]) -> Config:
    """A plug-in's own settings reach only those runs of a grid that use it."""
    known = {name: value for name, value in settings.items() if name in BUILT_IN}
    applying = Config(**known).stored()
    return inheriting(Config(**{k: v for k, v in settings.items() if k in known or k in applying}))


def _job(config: Config, folder: RunFolder) -> Job:
    """A run that exists keeps its own settings, but for those that the grid gives."""
    if not folder.record.exists():
        return Job(config, folder, 0, False)
    reached = config.spent(*folder.reached())
    given = {name: value for name, value in config.stored().items() if name in config.given}
    unit = config.budget_unit
    kept = {unit: getattr(config, unit)} if config.budget > reached else {}
    config = folder.changed_config({k: v for k, v in given.items() if k not in BUDGETS} | kept)
    logged = False
    with contextlib.suppress(UserError):  # Resuming writes a damaged metrics.csv anew.
        logged = reading.read(folder, "").finished
    return Job(config, folder, config.spent(*folder.reached()), not kept and logged)


def by_name(configs: Iterable[Config]) -> dict[str, Config]:
    """Each run once. Flags that do not apply make runs alike, and a longer run holds a shorter."""
    named: dict[str, Config] = {}
    for config in configs:
        name = name_of(config)
        named[name] = max(named.get(name, config), config, key=lambda c: c.budget)
    return named


def grid(bases: Sequence[dict[str, Any]], axes: Mapping[str, Sequence[Any]]) -> dict[str, Config]:
    """Each base with each combination of the axes' values, by the run's name."""
    if (count := len(bases) * math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise UserError(f"the grid has {count:,} runs, and the limit is {MAX_RUNS:,}")
    configs = []
    for base, point in itertools.product(bases, list(combinations(axes))):
        with _naming(" ".join(f"{name}={value}" for name, value in point.items()) or "the grid"):
            configs.append(_config(merged(_ONE_THREAD, base, point)))
    return by_name(configs)


def _check(config: Config, teams: dict[str, Team], is_new: bool) -> None:
    """`teams` remembers the environments that have been tried."""
    runtime.prepare()
    from bmarl_tf import inheritance
    from bmarl_tf.envs.make import team_of

    env = repr((config.env, config.env_kwargs, config.action_bins, config.factored_actions))
    if env not in teams:
        teams[env] = team_of(config.of(EnvSettings))
    config.picked("algorithm").require_fit(teams[env])
    if is_new and inheritance.fixed_agents(config, teams[env]):
        inheritance.fixed_run(config, teams[env])
    if is_new and (earlier := inheritance.earlier_run(config)):
        earlier.team.require_fit(teams[env], earlier.path)


def plan(configs: Mapping[str, Config], sweep_dir: Path) -> list[Job]:
    """A job for each run, all of them checked."""
    jobs, teams, checked = [], dict[str, Team](), set()
    folders = {}  # A run is found by its settings, whatever its folder is called.
    for path in (p.parent for p in sweep_dir.glob("*/run.json") if p.parent.name not in configs):
        with contextlib.suppress(UserError):
            folders[name_of(RunFolder(path).config())] = path
    for name, config in configs.items():
        with _naming(name):
            path = sweep_dir / name
            jobs.append(
                job := _job(config, RunFolder(path if path.exists() else folders.get(name, path)))
            )
            if (
                not job.finished
                and (key := (name.rpartition("-seed")[0], not job.reached)) not in checked
            ):
                _check(config, teams, is_new=not job.reached)
                checked.add(key)
    return jobs
