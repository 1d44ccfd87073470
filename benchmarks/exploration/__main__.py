"""The tables on exploring in docs/robustness.md. A stopped command goes on where it was.

python -m benchmarks.exploration --records=NEW_FOLDER
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from benchmarks import machine
from benchmarks.exploration import runs
from benchmarks.standard import tasks
from benchmarks.standard.runs import remembered

_ONLY = flags.DEFINE_list("only", None, "Train only the records whose names match these patterns.")
_RECORDS = flags.DEFINE_string("records", "results/exploration", "These are not trained again.")
_PICTURE = flags.DEFINE_string("picture", None, "Where to draw the places that agents went to.")

METHODS: dict[str, dict[str, Any]] = {
    "auto": {},
    "none": {"exploration": "none"},
    "posterior": {"exploration": "posterior"},
    "entropy": {"exploration": "none", "entropy_bonus": 0.1},
    "distillation": {
        "exploration": "benchmarks.exploration.distillation:Distillation",
        "exploration_patience": 50_000,
    },
    "bmarl_plus": {"algorithm": "bmarl_plus"},
    "iql": {"algorithm": "iql"},
}
_OWN = "benchmarks.exploration.tasks"
# The task, the method, the budget and the seeds.
HARD = [
    ("pass", "auto", 3e6, 10),
    ("pass", "distillation", 3e6, 10),
    ("pass", "entropy", 3e6, 1),
    ("pass", "none", 3e6, 1),
    ("secret_room", "auto", 3e6, 10),
    ("secret_room", "distillation", 3e6, 5),
    ("secret_room", "none", 3e6, 1),
    *((f"{_OWN}:Lock", method, 5e5, 3) for method in ("auto", "distillation")),
    *((f"{_OWN}:Lock", method, 5e5, 1) for method in ("none", "bmarl_plus", "iql")),
    *((f"{_OWN}:Barge", method, 5e5, 3) for method in ("auto", "distillation")),
    (f"{_OWN}:Barge", "none", 5e5, 1),
]
MEDIANS = {"pass": 700_000, "secret_room": 500_000}
MOONSHOTS = ("Foraging-10x10-3p-3f-coop-v3", "rware-large-2ag-hard-v2")
_MOONSHOT_STEPS, _PICTURE_STEPS = 3e6, 400_000


def _remembered(name: str, function: Any, *arguments: Any) -> Any:
    path = Path(_RECORDS.value, f"{name}.json").resolve()
    wanted = any(map(path.with_suffix("").match, _ONLY.value or ["*"]))
    return remembered(path, wanted, f"{runs.__name__}:{function.__name__}", *arguments)


def _records(task: tasks.Task, method: str, seeds: int, goal: float) -> list[dict[str, Any]]:
    each = (
        _remembered(
            f"{task.name}-{method}-seed{seed}",
            runs.until,
            task.settings | METHODS[method] | {"seed": seed},
            task.score,
            goal,
        )
        for seed in range(seeds)
    )
    return list(filter(None, each))


def _steps(records: list[dict[str, Any]]) -> np.ndarray:
    return np.array([run["steps"] if run["reached"] else np.inf for run in records])


def _thousands(steps: Any) -> str:
    return ", ".join(f"{x / 1000:,.0f}" if x < np.inf else "never" for x in np.ravel(steps))


def hard(targets: machine.Targets) -> Iterator[list[str]]:
    for env, method, budget, seeds in HARD:
        task = tasks.Task(env.rpartition(":")[2], {"env": env, "steps": budget}, tasks.EACH)
        if len(steps := _steps(found := _records(task, method, seeds, 0.9))):
            searched = np.median(steps - [run["bonus_from"] or 0 for run in found])
            solved = np.isfinite(steps)
            if method == "auto" and env in MEDIANS:
                targets.under(f"{env}: median steps", float(np.median(steps)), MEDIANS[env])
                targets.at_least(f"{env}: seeds that solve it", solved.sum(), 9)
            share = f"{solved.sum()} of {len(steps)} by {budget / 1e6:g}M"
            figures = map(_thousands, (np.median(steps), searched, steps))
            yield [f"`{task.name}`", method, share, *figures]


def harm(targets: machine.Targets) -> Iterator[list[str]]:
    """A run in which the bonus never starts is the same as without it, but for its time."""
    for task in (*tasks.FORAGING, *tasks.WAREHOUSE):
        goal, seeds = 0.8 * (task.target or 0), 5 if task.name == "small-2ag" else 1
        auto, none = (_records(task, method, seeds, goal) for method in ("auto", "none"))
        if auto and len(auto) == len(none):
            steps = [np.median(_steps(own)) for own in (auto, none)]
            pace = [
                np.median([r["seconds"] / r["timed_steps"] for r in own]) for own in (auto, none)
            ]
            targets.under(f"{task.name}: steps with auto over none", steps[0] / steps[1], 1.15)
            targets.under(f"{task.name}: time per step", pace[0] / pace[1], 1.25)
            started = f"{sum(run['bonus_from'] is not None for run in auto)} of {len(auto)}"
            each = (_thousands(_steps(own)) for own in (auto, none))
            yield [f"`{task.name}`", f"{goal:.2f}", started, *each, f"{pace[0] / pace[1]:.2f}"]


def moonshots() -> Iterator[list[str]]:
    for env in MOONSHOTS:
        task = tasks.Task(env, {"env": env, "steps": _MOONSHOT_STEPS})
        found = [_records(task, method, 1, 1e9) for method in ("auto", "none")]
        yield [f"`{env}`", *(", ".join(f"{run['best']:.3f}" for run in own) for own in found)]


def draw(path: str) -> None:
    figure = Figure((6.4, 3.6), layout="constrained")
    titles = {"none": "without the bonus", "auto": "with it"}
    for axes, (method, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        counts = _remembered(f"visits-{method}", runs.visits, method, _PICTURE_STEPS)
        axes.imshow(np.ma.masked_equal(counts, 0), "Blues", LogNorm(0.5, 300))
        axes.vlines([15, 15], [-0.5, 18.5], [11.5, 29.5], "black", linewidth=5)
        axes.scatter([3, 24], [24, 3], 90, "darkorange", marker="*")
        axes.set(title=title, xticks=[], yticks=[], xlim=(-0.5, 29.5), ylim=(29.5, -0.5))
    figure.savefig(path, dpi=100)


def main(_: Sequence[str]) -> None:
    print(machine.describe())
    targets = machine.Targets()
    header = ["task", "method", "seeds that solve it", "median", "since the bonus", "each seed"]
    machine.table(header, hard(targets))
    header = ["task", "score", "bonus came on", "steps with `auto`", "with `none`", "time per step"]
    machine.table(header, harm(targets))
    machine.table(["task", "`auto`", "`none`"], moonshots())
    if _PICTURE.value:
        draw(_PICTURE.value)
    targets.finish()


if __name__ == "__main__":
    app.run(main)
