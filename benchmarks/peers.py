"""Training speed beside BenchMARL (`make peers` installs it), and cold time to a score.

python -m benchmarks.peers [masac] [cold]
"""

import csv
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import machine
from bmarl_tf import Config
from launch.train import COMMAND_LINE

WINDOW = 500  # episodes whose mean must reach the score


def masac(targets: machine.Targets) -> None:
    flags = ["--flagfile=communication_fast.flags"]
    settings = dataclasses.asdict(Config(**COMMAND_LINE.parse(flags)))
    ours = machine.isolated("benchmarks.train:measure", flags, 1)["episodes_per_second"]
    function = "benchmarks.rivals.masac:episodes_per_second"
    # Its default is two critics, and we have one, so the target is against the faster of the two.
    theirs = {n: machine.isolated(function, settings, 20, n, peer=True) for n in (1, 2)}
    machine.table(
        ["speaker-listener, one core", "episodes/s"],
        [
            ["BMARL+", f"{ours:.0f}"],
            *([f"BenchMARL MASAC, critics: {n}", f"{rate:.1f}"] for n, rate in theirs.items()),
        ],
    )
    targets.at_least("episodes/s over BenchMARL's MASAC", ours / max(theirs.values()), 10)


def time_to_score(preset: str, score: float, cores: int) -> str:
    """Starts the command, and watches `metrics.csv` until the score is reached."""
    pinned = sorted(os.sched_getaffinity(0))[-cores:]
    with tempfile.TemporaryDirectory() as run_dir:
        started, metrics = time.perf_counter(), Path(run_dir, "metrics.csv")
        flags = [f"--flagfile={preset}", f"--run_dir={run_dir}", f"--threads={cores}"]
        with subprocess.Popen(
            [sys.executable, "-m", "launch.train", *flags],
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, pinned),
        ) as process:
            while process.poll() is None:
                time.sleep(0.2)
                lines = metrics.read_text().split("\n")[:-1] if metrics.exists() else []
                rows = list(csv.DictReader(lines))[-WINDOW // 100 :]
                rewards = [float(row["reward_per_step"]) for row in rows]
                if len(rewards) == WINDOW // 100 and np.mean(rewards) >= score:
                    process.kill()
                    return f"{time.perf_counter() - started:.0f} s, episode {rows[-1]['episode']}"
    return "not reached"


def cold(_: machine.Targets) -> None:
    machine.table(
        ["from typing the command, seed 0", "score", "one core", "two cores"],
        (
            [f"`{preset}`", score, *(time_to_score(preset, score, cores) for cores in (1, 2))]
            for preset, score in [("rover_fast.flags", 4.61), ("communication_fast.flags", -0.3)]
        ),
    )


if __name__ == "__main__":
    machine.main(__doc__, masac, cold)
