"""The presets beside the released commit: its code and its scores come from git's history.

python -m benchmarks.released [speed] [scores]
"""

import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks import machine, records
from bmarl_tf import Config
from bmarl_tf.report import reading
from bmarl_tf.storage.folder import RunFolder
from bmarl_tf.training.metrics import SCORE_EPISODES
from launch.train import COMMAND_LINE

RELEASED = "5e6fb4d9ef3f98c18ac4795cdc270ae495a59a9d"
PRESETS = ("rover.flags", "rover_fast.flags")
SCORED = {
    "communication_fast.flags": "",
    "communication.flags": "",
    "rover.flags": "",
    "rover_fast.flags": "",
    "predator_prey.flags": "_prey",
}
SEEDS = range(5)
EPISODES, SETTLED, REPEATS = 800, 200, 2


class Cost(NamedTuple):
    seconds: dict[int, float]  # at each logged episode
    peak_gib: float
    processor_seconds: float  # of the whole command


def checkout(folder: Path) -> Path:
    """Writes the released commit's files in `folder`."""
    archive = subprocess.check_output(["git", "archive", RELEASED], cwd=machine.ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def train(code: Path, *flags: str) -> Cost:
    """One run of the checkout `code`, on one core."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "launch.train",
            *flags,
            "--threads=1",
            f"--run_dir={folder}",
        ]
        with subprocess.Popen(
            command,
            cwd=code,
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, [max(os.sched_getaffinity(0))]),
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"error: training failed in {code}")
        with Path(folder, "metrics.csv").open(encoding="utf-8") as file:
            seconds = {int(row["episode"]): float(row["seconds"]) for row in csv.DictReader(file)}
    return Cost(seconds, usage.ru_maxrss / 2**20, usage.ru_utime + usage.ru_stime)


def speed(targets: machine.Targets) -> None:
    """Short runs by turns, as a shared machine drifts. A whole run's time follows from them."""

    def rows(released: Path) -> Iterator[list[str]]:
        for preset in PRESETS:
            flag, checkouts = f"--flagfile={preset}", {RELEASED[:7]: released, "this": machine.ROOT}
            budget = Config(**COMMAND_LINE.parse([flag])).episodes
            runs = [
                {
                    name: train(path, flag, f"--episodes={EPISODES}").seconds
                    for name, path in checkouts.items()
                }
                for _ in range(REPEATS)
            ]
            figures = []
            for name, path in checkouts.items():
                start, end = (
                    np.mean([run[name][at] for run in runs]) for at in (SETTLED, EPISODES)
                )
                rate = (EPISODES - SETTLED) / (end - start)
                # The whole budget, and so its replay, with few updates.
                peak = train(
                    path, flag, "--updates_per_episode=0.05", "--refit_every=2000"
                ).peak_gib
                figures.append((rate, whole := start + (budget - SETTLED) / rate, peak))
                yield [f"`{preset}`", name, f"{rate:.1f}", f"{whole:.0f}", f"{peak:.2f}"]
            rates, times, peaks = np.divide(figures[1], figures[0])
            targets.at_least(f"{preset}: episodes/s over the released commit's", rates, 0.9)
            targets.under(f"{preset}: a whole run's time over its", times, 1.1)
            targets.under(f"{preset}: peak memory over its", peaks, 1.0)

    with tempfile.TemporaryDirectory() as folder:
        header = ["run", "code", "episodes/s", "seconds for a whole run", "peak GiB"]
        machine.table(header, rows(checkout(Path(folder))))


def scores(targets: machine.Targets) -> None:
    def rows(released: Path) -> Iterator[list[str]]:
        for preset, role in SCORED.items():
            records.records(flags := f"--flagfile={preset}", SEEDS)
            episodes = Config(**COMMAND_LINE.parse([flags])).episodes
            ours = [records.folder_of(records.seeded(flags, seed)) for seed in SEEDS]
            theirs = [released / "results" / "runs" / path.name for path in ours]
            both = []
            for name, paths in {RELEASED[:7]: theirs, "this": ours}.items():
                logs = (reading.read(RunFolder(path), name) for path in paths)
                column, window = f"reward_per_step{role}", SCORE_EPISODES // records.ROW
                own = [
                    log.columns[column][: episodes // records.ROW][-window:].mean() for log in logs
                ]
                both.append(own)
                yield [f"`{preset}`", *records.row(name, np.array(own))]
            worse = stats.ttest_ind(*both, equal_var=False, alternative="greater").pvalue
            targets.at_least(f"{preset}: Welch's p that this is no worse", worse, 0.05)

    with tempfile.TemporaryDirectory() as folder:
        header = ["preset", "code", *(f"seed {seed}" for seed in SEEDS), "mean"]
        machine.table(header, rows(checkout(Path(folder))))


if __name__ == "__main__":
    machine.main(__doc__, speed, scores)
