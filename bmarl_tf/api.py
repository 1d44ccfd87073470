"""Train, resume and load from Python. Each checks what it can before TensorFlow loads."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from bmarl_tf import runtime
from bmarl_tf.config import Config
from bmarl_tf.runs.folder import RunFolder
from bmarl_tf.runs.monitor import Monitor

if TYPE_CHECKING:
    from bmarl_tf.runs.run import Run

Folder = str | os.PathLike[str]


def train(config: Config, run_dir: Folder | None = None, monitor: Monitor | None = None) -> Run:
    """Trains a new run in `run_dir`, or in a new folder under `runs/`."""
    with RunFolder.create(config, run_dir) as folder:
        return _train(folder, config, monitor)


def resume(run_dir: Folder, monitor: Monitor | None = None, **changes: Any) -> Run:
    """Goes on from the last checkpoint. A change that cannot be applied is refused."""
    folder = RunFolder(run_dir)
    with folder.locked():
        return _train(folder, folder.changed_config(changes), monitor)


def load(run_dir: Folder) -> Run:
    """The policies of a run's newest readable checkpoint."""
    folder = RunFolder(run_dir)
    config = folder.config()
    state = folder.checkpoints.newest_state()
    runtime.prepare()
    from bmarl_tf.runs.run import Run

    return Run(folder.path, config, state)


def _train(folder: RunFolder, config: Config, monitor: Monitor | None) -> Run:
    runtime.prepare(config.threads)
    from bmarl_tf.runs.run import Run
    from bmarl_tf.runs.trainer import Trainer

    trainer = Trainer(folder, config, monitor or Monitor())
    trainer.run()
    return Run(folder.path, config, trainer.state())
