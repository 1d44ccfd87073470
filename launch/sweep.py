"""Trains a grid of runs, one folder each. Run it again to finish what is left.

python -m launch.sweep --flagfile=rover.flags --algorithms=bmarl,maac --seeds=0-4 --sweep_dir=DIR
"""

import contextlib
import importlib.util
import re
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bmarl_tf.config import Config, merged
from bmarl_tf.errors import UserError
from bmarl_tf.settings import Setting
from bmarl_tf.sweeps import plan
from launch import command
from launch.flags import CommandLine, listed, plugin_settings
from launch.progress import SweepProgress
from mpe_envs import catalog

OWN = {
    "sweep_dir": Setting("", "The folder that holds the runs."),
    "presets": Setting("", "Flagfiles to vary, with commas between. Other flags override them."),
    "algorithms": Setting("", "Algorithms to vary, with commas between."),
    "seeds": Setting("", "Seeds to vary, such as 0,1,2 or 0-4."),
    "grid": Setting({}, 'Other flags to vary, such as {"learning_rate": [1e-4, 1e-3]}.'),
    "dry_run": Setting(False, "Check and list the runs, and start none."),
    "jobs": Setting(0, "Runs at once on this machine; 0 means one per core.", 0, 4096),
    "scheduler": Setting("", "The address of a Dask cluster, to use in place of this machine."),
    "worker_dir": Setting("~/bmarl-sweeps", "Where that cluster's workers keep checkpoints."),
}
COMMAND_LINE = CommandLine(__doc__, OWN | Config.declared(), plugins=True)


def _seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for item in listed(text):
        bounds = re.fullmatch(r"(\d+)(?:\s*-\s*(\d+))?", item)
        span = range(int(bounds[1]), int(bounds[2] or bounds[1]) + 1) if bounds else range(0)
        if not span or span.stop - span.start > plan.MAX_RUNS:
            raise UserError(f"--seeds takes numbers and ranges, as in 0,1,2 or 0-4, not {item!r}")
        seeds += span
    return seeds


def _axes(own: dict[str, Any], given: dict[str, Any]) -> dict[str, list[Any]]:
    declared = Config.declared() | plugin_settings(own | given)
    axes: dict[str, list[Any]] = {}
    if own["algorithms"]:
        axes["algorithm"] = listed(own["algorithms"])
    for written, values in own["grid"].items():
        name = written.lstrip("-").lower().replace("-", "_")
        if name not in declared:
            raise UserError(f"--grid: {catalog.unknown('flag', written, declared)}")
        if declared[name].on_resume:
            raise UserError(f"--grid: {name} does not change a run's course; give it as a flag")
        if name in axes or (name == "seed" and own["seeds"]):
            raise UserError(f"--grid: {name} is varied twice")
        axes[name] = values
    if own["seeds"]:
        axes["seed"] = _seeds(own["seeds"])
    for name, values in axes.items():
        if not (isinstance(values, list) and values):
            raise UserError(f"{name} needs a list of one or more values to vary, not {values!r}")
    return axes


def parse(argv: Sequence[str]) -> tuple[dict[str, Any], dict[str, Config]]:
    """The sweep's own flags, and its runs' settings by their names."""
    given = COMMAND_LINE.parse(argv)
    own = {name: given.pop(name, s.default) for name, s in OWN.items()}
    training = CommandLine("", Config.declared(), plugins=True)
    presets = [training.parse([f"--flagfile={name}"]) for name in listed(own["presets"])] or [{}]
    return own, plan.grid(
        [merged(preset, given) for preset in presets], _axes(own, merged(*presets, given))
    )


def train(jobs: list[plan.Job], own: dict[str, Any], finished: Callable[[plan.Job], None]) -> None:
    """Calls `finished` for each run that is or gets finished, and raises at the end if any fail."""
    for job in jobs:
        if job.finished:
            finished(job)
    if not (left := [job for job in jobs if not job.finished]):
        return
    from dask.system import CPU_COUNT

    from bmarl_tf.sweeps import cluster

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    failed, worker_dir = [], own["worker_dir"] if own["scheduler"] else None
    progress = SweepProgress({job.name: (job.reached, job.config.budget) for job in left})
    local = min(own["jobs"] or CPU_COUNT, len(left))
    try:
        with cluster.connect(own["scheduler"], local) as client, contextlib.closing(progress):
            sweep_dir = left[0].folder.path.parent
            runs = cluster.Trainings(client, sweep_dir, worker_dir, progress.advance)
            for job in left:
                runs.add(job)
            for job, cause in runs:
                progress.end(job.name, failed=cause is not None)
                if cause is None:
                    finished(job)
                else:
                    failed.append(f"\n{job.name}: {cause}")
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from each run's last checkpoint.")
        raise
    if failed:
        raise UserError(f"{len(failed)} of {len(jobs)} runs failed:{''.join(failed)}")


def main(argv: Sequence[str]) -> int:
    own, configs = parse(argv)
    if not own["sweep_dir"]:
        raise UserError("--sweep_dir is needed: the folder to put the runs in")
    if (sweep_dir := Path(own["sweep_dir"]).expanduser()).is_file():
        raise UserError(f"sweep_dir {sweep_dir} is a file, not a folder")
    if not own["dry_run"] and not importlib.util.find_spec("distributed"):
        raise UserError('sweeps need Dask: pip install "dask[distributed]", or the sweep extra')
    jobs = plan.plan(configs, sweep_dir)

    left = [job for job in jobs if not job.finished]
    if own["dry_run"]:
        for job in jobs:
            state = "finished" if job.finished else "resume" if job.reached else "new"
            print(
                f"{state:<9}{job.name} ({job.reached:,} of {job.config.budget:,} "
                f"{job.config.budget_unit})"
            )
    print(
        f"{len(jobs):,} in the grid: {len(jobs) - len(left):,} finished, {len(left):,} to train",
        flush=True,
    )
    if own["dry_run"]:
        return 0
    done: list[plan.Job] = []
    try:
        train(jobs, own, done.append)
    finally:
        if done:
            report = command.suggestion("report", f"--sweep_dir={sweep_dir}")
            print(f"To compare the runs:\n  {report}")
    return 0


if __name__ == "__main__":
    command.run(main)
