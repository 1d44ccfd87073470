"""Sorts runs into tasks, and within a task into groups that differ by nothing but the seed."""

import collections
import dataclasses
import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bmarl_tf.algorithms import ALGORITHMS
from bmarl_tf.report.reading import Log

_TASK = ("env", "env_kwargs", "action_bins", "max_episode_steps", "fixed_role", "fixed_from")
_HARMLESS = ("seed", "threads", "workers", "checkpoint_every")


def text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    """The seeds of one setting. `varied` holds what tells it from others of its algorithm."""

    algorithm: str
    varied: dict[str, Any]
    logs: list[Log]

    @property
    def label(self) -> str:
        return " ".join([self.algorithm, *(f"{k}={text(v)}" for k, v in self.varied.items())])

    @property
    def finished(self) -> list[Log]:
        return [log for log in self.logs if log.finished]

    @property
    def planned(self) -> int:
        return self.logs[0].planned


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """One environment, as scored for all agents, or for `role` where roles' rewards differ."""

    env: str
    variant: str
    role: str
    groups: list[Group]

    @property
    def title(self) -> str:
        return " ".join(filter(None, [self.env, self.variant])) + (self.role and f": {self.role}")

    @property
    def planned(self) -> int:
        return max(group.planned for group in self.groups)

    def column(self, log: Log, name: str = "reward_per_step") -> np.ndarray:
        """The role's own column, or NaN where the run has none."""
        name += self.role and f"_{self.role}"
        return log.columns.get(name, np.full(len(log.columns["episode"]), np.nan))


def _differing(settings: Sequence[dict[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for each in settings for name in each)
    return [name for name in names if len({text(each.get(name)) for each in settings}) > 1]


def _bucketed(logs: Iterable[Log], keep: Any) -> list[tuple[dict[str, Any], list[Log]]]:
    """Runs by the settings whose names `keep` accepts."""
    buckets: dict[str, tuple[dict[str, Any], list[Log]]] = {}
    for log in logs:
        settings = {name: value for name, value in log.settings.items() if keep(name)}
        buckets.setdefault(text(settings), (settings, []))[1].append(log)
    return list(buckets.values())


def order(value: Any) -> tuple[float, str]:
    """Numbers by size, and anything else by its text."""
    return (value, "") if isinstance(value, int | float) else (np.inf, text(value))


def _groups(logs: list[Log]) -> list[Group]:
    by_algorithm = collections.defaultdict(list)
    for settings, members in _bucketed(logs, lambda name: name not in _HARMLESS):
        by_algorithm[settings["algorithm"]].append((settings, members))
    groups = []
    for algorithm in dict.fromkeys([*ALGORITHMS, *sorted(by_algorithm)]):
        differing, own = _differing([settings for settings, _ in by_algorithm[algorithm]]), []
        for settings, members in by_algorithm[algorithm]:
            # A second run of a seed is no more evidence. The one that got furthest counts.
            seeds: dict[int, Log] = {}
            for log in sorted(members, key=lambda log: (log.settings["seed"], -log.reached)):
                seeds.setdefault(log.settings["seed"], log)
            varied = {name: settings[name] for name in differing if name in settings}
            own.append(Group(algorithm, varied, list(seeds.values())))
        groups += sorted(own, key=lambda group: list(map(order, group.varied.values())))
    return groups


def _opposed(log: Log) -> bool:
    overall = log.columns["reward_per_step"]
    own = (log.columns[f"reward_per_step_{role}"] for role in log.roles)
    return not all(
        np.allclose(each, overall, 1e-3, 1e-5 * np.abs(overall).max(initial=0)) for each in own
    )


def tasks(logs: Iterable[Log]) -> list[Task]:
    buckets, found = _bucketed(logs, _TASK.__contains__), []
    for settings, members in buckets:
        kin = [other for other, _ in buckets if other["env"] == settings["env"]]
        shown = {"env_kwargs", "fixed_role", "fixed_from", *_differing(kin)}
        variant = " ".join(f"{k}={text(v)}" for k, v in settings.items() if k in shown and v)
        apart = settings["env"] == "predator_prey" or any(map(_opposed, members))
        roles = dict.fromkeys(role for log in members for role in log.roles if apart) or [""]
        groups = _groups(members)
        found += [Task(settings["env"], variant, role, groups) for role in roles]
    return sorted(found, key=lambda task: task.title)
