"""The tables of docs/benchmarks.md. A stopped command goes on where it was.

python -m benchmarks.standard --records=NEW_FOLDER --jaxmarl=CHECKOUT --epymarl=CHECKOUT

SMAX and two of the other tasks need the jaxmarl extra, and the peers need `make peers`. Two
commands with other --tasks or --seeds can share a machine, each under `taskset` on its own core.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from absl import app, flags

from benchmarks import machine
from benchmarks.standard import released, runs, tasks
from benchmarks.standard.runs import Curve, remembered
from benchmarks.standard.tasks import Task

DEFAULT, BASELINES, SEEDS = "bmarl_ppo", ("mappo", "ippo"), range(5)
SCRIPT_STEPS, EPYMARL_STEPS = 5_000_000, 20_000_000
_EPYMARL_TASK = "10x10-3p-3f"
_WIN_ROWS = 7  # of 100 episodes, which is about what an update of JaxMARL's script scores
_TASKS = flags.DEFINE_list("tasks", None, "Train only these rows; 'none' just prints the tables.")
_ALGORITHMS = flags.DEFINE_list("algorithms", [DEFAULT, *BASELINES, "qmix"], "Train only these.")
_SEEDS = flags.DEFINE_list("seeds", list(map(str, SEEDS)), "Train only these.")
_RECORDS = flags.DEFINE_string(
    "records", "results/standard", "Runs in this folder are not trained again."
)
_JAXMARL = flags.DEFINE_string("jaxmarl", None, "A checkout of JaxMARL, to run its MAPPO.")
_EPYMARL = flags.DEFINE_string("epymarl", None, "A checkout of EPyMARL, to time its MAPPO.")


def _kept(name: str = "") -> Path:
    return Path(_RECORDS.value, name).resolve()


def _wanted(name: str, algorithm: str = DEFAULT, seed: int = 0) -> bool:
    chosen = algorithm in _ALGORITHMS.value and str(seed) in _SEEDS.value
    return chosen and name in (_TASKS.value or [name])


def _curves(task: Task, algorithm: str = DEFAULT, **more: object) -> list[Curve]:
    found = (
        runs.curve(_kept(), task, algorithm, s, _wanted(task.name, algorithm, s), **more)
        for s in SEEDS
    )
    return list(filter(None, found))


def _figure(score: float) -> str:
    return f"{score:.{3 if abs(score) < 2 else 2 if abs(score) < 10 else 1}f}"


def _mean(found: Sequence[Curve]) -> str:
    """The mean score, and how many seeds it is of if some are missing."""
    if not found:
        return "not run"
    seeds = f" ({len(found)})" * (len(found) < len(SEEDS))
    return _figure(fmean(curve.final for curve in found)) + seeds


def scores(rows: Sequence[Task], baselines: Sequence[str], targets: machine.Targets) -> None:
    def row(task: Task) -> list[str]:
        ours = _curves(task)
        if task.target and ours:
            targets.at_least(task.name, fmean(curve.final for curve in ours), task.target)
        return [
            f"`{task.name}`",
            f"{task.settings['steps'] / 1e6:g}M",
            f"{np.median([curve.seconds[-1] for curve in ours]):.0f}" if ours else "",
            f"**{_mean(ours)}**",
            ", ".join(_figure(curve.final) for curve in ours),
            *(_mean(_curves(task, algorithm)) for algorithm in baselines),
            *[f"{task.published:g}" if task.published else ""] * (rows is tasks.TABLE),
        ]

    header = ["task", "steps", "seconds", f"`{DEFAULT}`", "each seed"]
    header += [*(f"`{name}`" for name in baselines), *["published"] * (rows is tasks.TABLE)]
    machine.table(header, map(row, rows))


def overall(targets: machine.Targets) -> None:
    foraging = [[curve.final for curve in _curves(task)] for task in tasks.FORAGING]
    if all(foraging):
        published = fmean(task.published or 0 for task in tasks.FORAGING)
        targets.at_least("foraging overall", fmean(map(fmean, foraging)), published)
    if found := _curves(next(task for task in tasks.WAREHOUSE if task.name == "small-2ag")):
        targets.at_least("small-2ag, worst seed", min(curve.final for curve in found), 4)


def qmix() -> None:
    def row(task: Task) -> list[str]:
        found = _curves(task, "qmix", steps=tasks.QMIX_STEPS)
        seconds = f"{np.median([curve.seconds[-1] for curve in found]):.0f}" if found else ""
        return [f"`{task.name}`", seconds, _mean(found), f"{tasks.QMIX[task.name]:g}"]

    rows = (row(task) for task in tasks.FORAGING if task.name in tasks.QMIX)
    machine.table(["task", "seconds", "`qmix`", "published QMIX"], rows)


def jaxmarl(targets: machine.Targets) -> None:
    def rows() -> Iterator[list[str]]:
        for task in tasks.SMAX:
            log, enough = _kept(f"peers/jaxmarl-{task.name}.jsonl"), task.target or 2
            if _JAXMARL.value and _wanted(task.name) and not log.exists():
                log.parent.mkdir(parents=True, exist_ok=True)
                arguments = str(Path(_JAXMARL.value).resolve()), task.name, SCRIPT_STEPS, enough
                machine.isolated(
                    "benchmarks.rivals.scripts:jaxmarl_mappo", *arguments, str(log), peer=True
                )
            if not (log.exists() and log.read_text() and (ours := _curves(task))):
                continue
            theirs = Curve(*np.transpose(list(map(json.loads, log.read_text().splitlines()))))
            if not task.target and theirs.steps[-1] < SCRIPT_STEPS:
                print(f"JaxMARL's run on {task.name} was cut short; delete {log}", file=sys.stderr)
                continue
            level = task.target or theirs.final
            steps, seconds = np.median([curve.reaching(level, _WIN_ROWS) for curve in ours], 0)
            targets.at_least(f"{task.name}: times sooner", theirs.seconds[-1] / seconds, 4)
            figures = theirs.steps[-1], theirs.seconds[-1], steps, seconds
            yield [f"`{task.name}`", f"{level:.2f}", *(f"{figure:,.0f}" for figure in figures)]

    machine.table(["map", "win rate", "JaxMARL's steps", "seconds", "our steps", "seconds"], rows())


def epymarl(targets: machine.Targets) -> None:
    task = next(task for task in tasks.FORAGING if task.name == _EPYMARL_TASK)
    arguments = (
        str(Path(_EPYMARL.value or "").resolve()),
        f"lbforaging:Foraging-{task.name}-v3",
        30_000,
    )
    function, run = "benchmarks.rivals.scripts:epymarl_mappo", bool(_EPYMARL.value)
    if (each := remembered(_kept("epymarl.json"), run, function, *arguments, peer=True)) and (
        ours := _curves(task)
    ):
        seconds = np.median([curve.seconds[-1] for curve in ours])
        targets.at_least("EPyMARL's run over ours", each * EPYMARL_STEPS / seconds, 20)
        figures = (f"{x:,.0f}" for x in (1 / each, each * EPYMARL_STEPS, seconds))
        header = ["task", "EPyMARL's steps/s", "seconds for its 20M", "seconds for our run"]
        machine.table(header, [[f"`{task.name}`", *figures]])


def python_environments(targets: machine.Targets) -> None:
    def rows() -> Iterator[list[str]]:
        for env, (_, earlier, _) in released.TASKS.items():
            name, module = env.split(":")[0].split(".")[-1], released.__name__
            whole = remembered(
                _kept(f"{name}-released.json"), _wanted(name), f"{module}:released_seconds", env
            )
            results = (
                remembered(
                    _kept(f"{name}-seed{s}.json"),
                    _wanted(name, seed=s),
                    f"{module}:within",
                    env,
                    whole / 2,
                    s,
                )
                for s in (SEEDS if whole else ())
            )
            if found := list(filter(None, results)):
                steps, returns = np.transpose(found)
                targets.at_least(f"{name} in half the time", returns.mean(), earlier)
                figures = f"{whole:.0f}", f"{earlier:g}", f"{np.median(steps):,.0f}"
                yield [f"`{name}`", *figures, ", ".join(map(_figure, returns))]

    header = [
        "environment",
        "BMARL+'s seconds",
        "its return",
        "the default's steps",
        "each seed's return",
    ]
    machine.table(header, rows())


def main(_: Sequence[str]) -> None:
    print(machine.describe())
    scores(tasks.TABLE, BASELINES, targets := machine.Targets())
    overall(targets)
    qmix()
    jaxmarl(targets)
    epymarl(targets)
    python_environments(targets)
    scores(tasks.BUNDLED, BASELINES[:1], targets)
    scores(tasks.OTHERS, (), targets)
    targets.finish()


if __name__ == "__main__":
    app.run(main)
