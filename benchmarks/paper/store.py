"""The experiments, and what `results/paper` holds of them. It does not load TensorFlow."""

import dataclasses
import functools
import json
from collections import defaultdict
from itertools import compress
from pathlib import Path

from packaging.version import Version

from benchmarks import machine
from bmarl_tf import Config, UserError, __version__
from bmarl_tf.report import grouping, measures, metrics_csv, reading
from bmarl_tf.storage.files import write_text
from bmarl_tf.storage.folder import RunFolder
from launch import flagfile, sweep

RESULTS = machine.ROOT / "results" / "paper"  # has a folder for each release
_FLAGFILES, _MORE_SEEDS = flagfile.PRESETS / "paper", Path(__file__).with_name("more_seeds")
SWEEP_DIR = machine.ROOT / "build" / "paper" / __version__  # the whole runs, with checkpoints
EXPERIMENTS = tuple(sorted(path.stem for path in _FLAGFILES.glob("*.flags")))
COMMUNICATION, ROVER, PREDATOR_PREY = "cooperative_communication", "rover_tower", "predator_prey"
_SEEDS = 5  # of each method, before `more_seeds`
_DERIVED = ("reward_per_episode", "return_std", "team_reward_per_episode", "episode_length")

# The prey's method -> the predators' method -> the prey's reward per step.
Matrix = dict[str, dict[str, float]]


@functools.cache
def runs_of(experiment: str) -> dict[str, Config]:
    """Those of its flagfile, and of its file in `more_seeds` if it has one."""
    paths = (folder / f"{experiment}.flags" for folder in (_FLAGFILES, _MORE_SEEDS))
    sweeps = (sweep.parse([f"--flagfile={path}"])[1] for path in paths if path.exists())
    return {name: config for runs in sweeps for name, config in runs.items()}


class Store:
    """One release's finished runs, as settings and curves, and each seed's cross-play."""

    def __init__(self, path: Path = RESULTS / __version__) -> None:
        self.path = path

    def log(self, name: str, config: Config) -> reading.Log | None:
        """The run as far as `config` asks, if it has the seed and the settings that were given.

        It may differ in the rest, so that a kept run outlives a change of defaults.
        """
        if not (folder := RunFolder(self.path / "runs" / name)).record.exists():
            return None
        log, asked = reading.read(folder, name), config.stored()
        if not log.finished:  # Only finished runs are kept.
            raise UserError(f"{folder.metrics} is cut short; restore it, or delete its folder")
        log = dataclasses.replace(log, settings=log.settings | {"episodes": config.episodes})
        agrees = all(log.settings.get(key) == asked.get(key) for key in (*config.given, "seed"))
        return log if agrees and log.finished else None

    def keep(self, run: RunFolder, processor: str = "") -> None:
        """Leaves out the algorithm's own metrics, and the returns, which follow from the rest."""
        kept = RunFolder(self.path / "runs" / run.path.name)
        kept.path.mkdir(parents=True, exist_ok=True)
        rows = [line.split(",") for line in run.metrics.read_text(encoding="utf-8").splitlines()]
        used = metrics_csv.used(rows[0])
        wanted = [name in used and not name.startswith(_DERIVED) for name in rows[0]]
        write_text(kept.metrics, "".join(",".join(compress(row, wanted)) + "\n" for row in rows))
        record = json.loads(run.record.read_text(encoding="utf-8")) | {"processor": processor}
        write_text(kept.record, json.dumps(record, indent=2) + "\n")

    def task(self, experiment: str, env: str) -> grouping.Task | None:
        """The methods that have runs, on the seeds that they all have, if that is two of each.

        A method that is still short of seeds is left out, so that it takes none from the rest.
        Predator Prey is scored for the prey, on the seeds that have been cross-played.
        """
        asked = (self.log(name, c) for name, c in runs_of(experiment).items() if c.env == env)
        by_method = defaultdict[str, dict[int, reading.Log]](dict)
        for log in filter(None, asked):
            if env != PREDATOR_PREY or self.cross_play(log.settings["seed"]):
                by_method[log.name.rpartition("-seed")[0]][log.settings["seed"]] = log
        if len(by_method) < 2:
            return None
        # The second most, as BMARL can be ahead by the seeds that another experiment gave it.
        enough = min(_SEEDS, sorted(map(len, by_method.values()))[-2])
        methods = [logs for logs in by_method.values() if len(logs) >= enough]
        if len(seeds := set.intersection(*map(set, methods))) < 2:
            return None
        shared = (log for logs in methods for seed, log in logs.items() if seed in seeds)
        tasks = grouping.tasks(shared, measures.REWARD_PER_STEP)
        if split := [g.algorithm for t in tasks for g in t.groups if len(g.logs) < len(seeds)]:
            raise UserError(
                f"the seeds of {split[0]} on {env} in {self.path} were trained with different "
                f"defaults; delete the older ones there and in {SWEEP_DIR}, "
                "and run `make reproduce`"
            )
        return next(task for task in tasks if task.role in ("", "prey"))

    def processors(self, task: grouping.Task) -> list[str]:
        """Those that the task's runs are known to have had."""
        records = (RunFolder(self.path / "runs" / log.name).record for log in task.logs)
        named = {json.loads(path.read_text(encoding="utf-8")).get("processor") for path in records}
        return sorted(filter(None, named))

    def cross_play(self, seed: int) -> Matrix:
        """Empty if the seed has not been cross-played."""
        path = self._cross_play(seed)
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}

    def keep_cross_play(self, seed: int, matrix: Matrix) -> None:
        self._cross_play(seed).parent.mkdir(parents=True, exist_ok=True)
        write_text(self._cross_play(seed), json.dumps(matrix, indent=2) + "\n")

    def drop_cross_play(self, seed: int) -> None:
        self._cross_play(seed).unlink(missing_ok=True)

    def _cross_play(self, seed: int) -> Path:
        return self.path / "cross_play" / f"seed{seed}.json"


def shown(experiment: str, env: str, results: Path = RESULTS) -> tuple[Store, grouping.Task | None]:
    """An experiment on a scenario from one release. A newer one takes over once it has each run."""
    chosen: tuple[Store, grouping.Task | None] = Store(results / __version__), None
    names: set[str] = set()
    paths = sorted((runs.parent for runs in results.glob("*/runs")), key=lambda p: Version(p.name))
    for store in map(Store, paths):
        task = store.task(experiment, env)
        if task and names <= (own := {log.name for log in task.logs}):
            chosen, names = (store, task), own
    return chosen
