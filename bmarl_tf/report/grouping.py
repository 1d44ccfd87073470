"""Sorts runs into tasks, and within a task into groups that differ by nothing but the seed."""

import collections
import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from bmarl_tf.algorithms.table import ALGORITHMS
from bmarl_tf.config import Config
from bmarl_tf.errors import UserError
from bmarl_tf.report.measures import RETURN, Measure
from bmarl_tf.report.reading import EPISODES, STEPS, Log, Span
from bmarl_tf.training.metrics import SCORE_EPISODES

CHECKPOINTS = 5  # per run; the default window is no longer than the gap between two

_TASK = (
    *("env", "env_kwargs", "action_bins", "max_episode_steps"),
    *("fixed_role", "fixed_from", "opponent"),
)
_HARMLESS = ("seed", "threads", "workers", "checkpoint_every", "eval_every", "eval_episodes")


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

    @functools.cached_property
    def departures(self) -> int:
        """How many of `varied` are not the defaults. A plug-in's are not known, so all count."""
        named = {name: self.logs[0].settings[name] for name in ("env", "algorithm")}
        usual = {}
        with contextlib.suppress(UserError):
            usual = Config(**named).stored() if self.algorithm in ALGORITHMS else {}
        return sum(value != usual.get(name) for name, value in self.varied.items())

    @property
    def finished(self) -> list[Log]:
        return [log for log in self.logs if log.finished]

    def length(self, axis: str) -> int:
        return max(log.length(axis) for log in self.logs)


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """One environment, as scored for all agents, or for `role` where roles' rewards differ."""

    env: str
    variant: str
    role: str
    groups: list[Group]
    score: Measure
    algorithms: list[str]  # of the whole report, so that each is drawn alike in every task

    @property
    def title(self) -> str:
        return " ".join(filter(None, [self.env, self.variant])) + (self.role and f": {self.role}")

    @property
    def logs(self) -> list[Log]:
        return [log for group in self.groups for log in group.logs]

    @functools.cached_property
    def axis(self) -> str:
        """The column that curves and checkpoints run along."""
        return STEPS if any(log.axis == STEPS for log in self.logs) else EPISODES

    @property
    def unit(self) -> str:
        return "environment step" if self.axis == STEPS else "episode"

    @property
    def planned(self) -> int:
        """The largest budget as it was asked for, since methods round it up to unequal rounds."""
        if self.axis == EPISODES:
            return max(log.settings["episodes"] for log in self.logs)
        return max(group.length(self.axis) for group in self.groups)

    def column(self, log: Log, measure: Measure, deviation: bool = False) -> np.ndarray:
        """A measure's column, or NaN where the run has none. Of a score, it is the role's own."""
        name = measure.deviation if deviation else measure.column
        name += f"_{self.role}" if self.role and measure.deviation else ""
        return log.columns.get(name, np.full(len(log.columns[EPISODES]), np.nan))

    def has(self, log: Log, measure: Measure) -> bool:
        return not np.isnan(self.column(log, measure)).all()

    def span(self, log: Log, ends: Any, window: int | None) -> Span:
        """The `window` episodes up to each of `ends`. None is the default, cut to fit the run."""
        ends, most = log.span(self.axis, ends, log.length(self.axis) / CHECKPOINTS)
        return Span(ends, window or np.minimum(most, SCORE_EPISODES))

    def means(self, log: Log, measure: Measure, span: Span) -> np.ndarray:
        return log.means(self.column(log, measure), span, measure.weights)


def _differing(settings: Sequence[dict[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for each in settings for name in each)
    return [name for name in names if len({text(each.get(name)) for each in settings}) > 1]


def _bucketed(
    logs: Iterable[Log], keep: Callable[[str, Any], bool]
) -> list[tuple[dict[str, Any], list[Log]]]:
    """Runs by the settings that `keep` accepts, given their names and values."""
    buckets: dict[str, tuple[dict[str, Any], list[Log]]] = {}
    for log in logs:
        settings = {name: value for name, value in log.settings.items() if keep(name, value)}
        buckets.setdefault(text(settings), (settings, []))[1].append(log)
    return list(buckets.values())


def order(value: Any) -> tuple[float, str]:
    """Numbers by size, and anything else by its text."""
    return (value, "") if isinstance(value, int | float) else (np.inf, text(value))


def _groups(logs: list[Log]) -> list[Group]:
    by_algorithm = collections.defaultdict(list)
    for settings, members in _bucketed(logs, lambda name, _: name not in _HARMLESS):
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


def _opposed(log: Log, score: Measure) -> bool:
    overall = log.columns[score.column]
    own = (log.columns[f"{score.column}_{role}"] for role in log.roles)
    return not all(
        np.allclose(each, overall, 1e-3, 1e-5 * np.abs(overall).max(initial=0)) for each in own
    )


def tasks(logs: Iterable[Log], score: Measure = RETURN) -> list[Task]:
    # A setting that is empty or zero is as good as one that an older run does not have.
    buckets, found = _bucketed(logs, lambda name, value: name in _TASK and bool(value)), []
    algorithms = sorted({log.settings["algorithm"] for _, members in buckets for log in members})
    for settings, members in buckets:
        kin = [other for other, _ in buckets if other["env"] == settings["env"]]
        shown = {"env_kwargs", "fixed_role", "fixed_from", *_differing(kin)}
        variant = " ".join(f"{k}={text(v)}" for k, v in settings.items() if k in shown)
        apart = settings["env"] == "predator_prey" or any(_opposed(m, score) for m in members)
        roles = dict.fromkeys(role for log in members for role in log.roles if apart) or [""]
        groups = _groups(members)
        found += [Task(settings["env"], variant, role, groups, score, algorithms) for role in roles]
    return sorted(found, key=lambda task: task.title)
