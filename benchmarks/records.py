"""Trains runs for the score tables, one per core, and remembers them in build/scores.

A stopped command goes on where it was. Delete that folder after changing the code or a default.
"""

import concurrent.futures
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import bmarl_tf
from benchmarks import machine, reaching
from bmarl_tf import runtime
from bmarl_tf.report import reading
from bmarl_tf.storage.files import write_text
from bmarl_tf.storage.folder import RunFolder
from bmarl_tf.sweeps.plan import name_of
from bmarl_tf.training.metrics import SCORE_EPISODES
from launch.train import COMMAND_LINE

ROW = 100  # episodes per row of metrics.csv

Record = dict[str, Any]


def folder_of(flags: list[str]) -> Path:
    config = bmarl_tf.Config(**COMMAND_LINE.parse(flags))
    return machine.ROOT / "build" / "scores" / str(config.episodes) / name_of(config)


def train_and_score(flags: list[str]) -> None:
    """Keeps the online reward of each row, and scores on fresh episodes with some at random."""
    runtime.silence()
    config, folder = bmarl_tf.Config(**COMMAND_LINE.parse(flags)), folder_of(flags)
    run = bmarl_tf.resume(folder) if folder.exists() else bmarl_tf.train(config, folder)
    roles = ["", *run.team.role_names] if config.env == "predator_prey" else []
    roles = ["", "all"] if config.outside else roles
    # Fewer of an outside environment's episodes are scored where they are long.
    steps = run.metrics["env_steps"][-1] / run.episode
    episodes = min(round(10_000 / steps), 1000) if config.outside else None
    record = {
        "online": run.metrics["reward_per_step"].tolist(),
        "random": {role: bmarl_tf.evaluate(run, episodes, random_role=role) for role in roles},
    }
    write_text(folder / "record.json", json.dumps(record))
    for replay in folder.glob("checkpoints/rows-*"):
        replay.unlink()


def seeded(flags: str, seed: int) -> list[str]:
    """SEED in `flags` stands for the seed."""
    return [*flags.replace("SEED", str(seed)).split(), f"--seed={seed}", "--threads=1"]


def records(flags: str, seeds: Iterable[int]) -> list[Record]:
    def record(seed: int) -> Record:
        path = folder_of(seeded(flags, seed)) / "record.json"
        if not path.exists():
            machine.isolated("benchmarks.records:train_and_score", seeded(flags, seed), cores=None)
        return json.loads(path.read_text())

    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(record, seeds))


def scores(flags: str, seeds: Iterable[int], episode: int | None = None) -> np.ndarray:
    """Each seed's online reward over the 1,000 episodes up to `episode`, or up to the end."""
    end = episode and episode // ROW
    curves = (record["online"][:end] for record in records(flags, seeds))
    return np.array([np.mean(curve[-SCORE_EPISODES // ROW :]) for curve in curves])


def episodes_to(
    score: float, flags: str, seeds: Sequence[int], window: int = reaching.WINDOW
) -> np.ndarray:
    """For each seed, the episode at which the mean over `window` first reaches `score`."""
    records(flags, seeds)  # Trains those that are missing.
    logs = (reading.read(RunFolder(folder_of(seeded(flags, seed))), flags) for seed in seeds)
    return np.array([reaching.first(log, score, window).episode for log in logs])


def row(name: str, figures: np.ndarray, digits: int = 3) -> list[str]:
    """A table's row: each seed's figure, then their mean."""
    return [name, *(f"{figure:.{digits}f}" for figure in [*figures, figures.mean()])]
