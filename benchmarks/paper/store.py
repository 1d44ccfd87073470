"""The experiments, and what `results/` holds of them. It does not load TensorFlow."""

import dataclasses
import functools
import json
from itertools import compress
from pathlib import Path

from benchmarks import machine
from bmarl_tf import Config, UserError
from bmarl_tf.report import grouping, measures, metrics_csv, reading
from bmarl_tf.storage.files import write_text
from bmarl_tf.storage.folder import RunFolder
from launch import flagfile, sweep

EXPERIMENTS = tuple(sorted(path.stem for path in (flagfile.PRESETS / "paper").glob("*.flags")))
COMMUNICATION, ROVER, PREDATOR_PREY = "cooperative_communication", "rover_tower", "predator_prey"

# The prey's method -> the predators' method -> the prey's reward per step.
Matrix = dict[str, dict[str, float]]


@functools.cache
def runs_of(experiment: str) -> dict[str, Config]:
    return sweep.parse([f"--flagfile={flagfile.PRESETS / 'paper' / experiment}.flags"])[1]


class Store:
    """Each finished run's settings and curve, and each seed's cross-play."""

    def __init__(self, path: Path = machine.ROOT / "results") -> None:
        self.path = path

    def log(self, name: str, config: Config) -> reading.Log | None:
        """The run as far as `config` asks, if it has the seed and the settings that were given.

        It may differ in the rest, so that a kept run outlives a change of defaults.
        """
        if not (folder := RunFolder(self.path / "runs" / name)).record.exists():
            return None
        log, asked = reading.read(folder, name), config.stored()
        log = dataclasses.replace(log, settings=log.settings | {"episodes": config.episodes})
        agrees = all(log.settings.get(key) == asked.get(key) for key in (*config.given, "seed"))
        return log if agrees and log.finished else None

    def keep(self, run: RunFolder) -> None:
        """Leaves out the algorithm's own metrics, which no figure uses."""
        kept = RunFolder(self.path / "runs" / run.path.name)
        kept.path.mkdir(parents=True, exist_ok=True)
        rows = [line.split(",") for line in run.metrics.read_text(encoding="utf-8").splitlines()]
        used = metrics_csv.used(rows[0])
        wanted = [name in used for name in rows[0]]
        write_text(kept.metrics, "".join(",".join(compress(row, wanted)) + "\n" for row in rows))
        write_text(kept.record, run.record.read_text(encoding="utf-8"))

    def task(self, experiment: str, env: str, role: str = "") -> grouping.Task | None:
        """An experiment on one scenario, if all of its runs are kept."""
        configs = {name: c for name, c in runs_of(experiment).items() if c.env == env}
        logs = [self.log(name, config) for name, config in configs.items()]
        tasks = grouping.tasks(filter(None, logs), measures.REWARD_PER_STEP) if all(logs) else []
        seeds = len({config.seed for config in configs.values()})
        if split := [g.algorithm for task in tasks for g in task.groups if len(g.logs) < seeds]:
            raise UserError(
                f"the seeds of {split[0]} on {env} in {self.path} were trained with different "
                "defaults; delete the older ones, and run `make reproduce`"
            )
        return next((task for task in tasks if task.role == role), None)

    def cross_play(self, seed: int) -> Matrix | None:
        path = self._cross_play(seed)
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None

    def keep_cross_play(self, seed: int, matrix: Matrix) -> None:
        self._cross_play(seed).parent.mkdir(parents=True, exist_ok=True)
        write_text(self._cross_play(seed), json.dumps(matrix, indent=2) + "\n")

    def _cross_play(self, seed: int) -> Path:
        return self.path / "cross_play" / f"seed{seed}.json"
