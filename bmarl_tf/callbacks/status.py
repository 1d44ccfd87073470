"""What a callback gets after each round. It does not load TensorFlow."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bmarl_tf.config import Config


@dataclasses.dataclass(frozen=True)
class Status:
    run_dir: Path
    config: Config
    algorithm: Any  # the live `Algorithm`
    episode: int  # finished so far
    step: int  # taken so far
    metrics: dict[str, float]  # the newest row of metrics.csv; empty before the first
    evaluation: dict[str, float]  # the same for evaluations.csv
    new_metrics: list[dict[str, float]]  # the rows that this round added
    new_evaluation: bool

    @property
    def spent(self) -> int:
        """`episode` or `step`, whichever the budget is in."""
        return self.config.spent(self.episode, self.step)

    @property
    def finished(self) -> bool:
        return self.spent >= self.config.budget


# Returning True saves a checkpoint and ends training.
Callback = Callable[[Status], Any]
