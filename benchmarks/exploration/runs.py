"""Trains until a score is reached, and says what that took."""

import tempfile
import time
from typing import Any

import numpy as np

import bmarl_tf

_SIDE = 30  # of `pass`


def until(settings: dict[str, Any], score: str, goal: float) -> dict[str, Any]:
    """Stops once a row of the metrics has `goal`. Seconds are the processor's, after a round."""
    record: dict[str, Any] = {"bonus_from": None, "best": 0.0}
    first: list[float] = []

    def watch(status: bmarl_tf.Status) -> bool:
        first[:] = first or [time.process_time(), status.step]
        if status.algorithm.active_exploration and record["bonus_from"] is None:
            record["bonus_from"] = status.step
        record["best"] = max([record["best"], *(row[score] for row in status.new_metrics)])
        record["seconds"], record["timed_steps"] = np.subtract(
            [time.process_time(), status.step], first
        )
        return record["best"] >= goal

    with tempfile.TemporaryDirectory() as folder:
        run = bmarl_tf.train(bmarl_tf.Config(**settings, threads=1), folder, [watch], False)
    return record | {"steps": run.step, "reached": record["best"] >= goal}


def visits(exploration: str, steps: int) -> list[list[int]]:
    """How often a uniform sample of training has an agent on each cell of `pass`, by [y, x]."""
    config = bmarl_tf.Config(env="pass", exploration=exploration, steps=steps, threads=1)
    with tempfile.TemporaryDirectory() as folder:
        run = bmarl_tf.train(config, folder, progress=False)
    x, y = run.state["sightings/observation"][:, 0, :4].reshape(-1, 2).T.astype(int)
    return np.bincount(y * _SIDE + x, minlength=_SIDE**2).reshape(_SIDE, _SIDE).tolist()
