"""The library's functions. Each checks what it can before TensorFlow loads."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bmarl_tf import runtime
from bmarl_tf.config import Config
from bmarl_tf.errors import UserError
from bmarl_tf.exports import versions
from bmarl_tf.runs.folder import RunFolder
from bmarl_tf.runs.monitor import Monitor
from mpe_envs import catalog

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


def evaluate(run: Run, episodes: int | None = None, seed: int = 0, **lineup: Any) -> dict[str, Any]:
    """Scores `run` on fresh episodes. `lineup` takes the other flags of `launch.evaluate`."""
    from bmarl_tf.runs import evaluation

    return evaluation.evaluate(run, episodes, seed, **lineup)


def calibrate(
    run: Run, episodes: int | None = None, seed: int = 0, **lineup: Any
) -> dict[str, Any]:
    """How often the critic's intervals hold fresh one-step targets. See `evaluate`."""
    from bmarl_tf.runs import calibration

    return calibration.calibrate(run, episodes, seed, **lineup)


def export(run: Run, export_dir: Folder, format: str = "saved_model", critic: bool = False) -> Path:
    """Writes the actors, and the critic if asked, as the next numbered version in `export_dir`."""
    import tensorflow as tf

    from bmarl_tf.exports import agents, formats
    from bmarl_tf.exports.critic import signature

    if format not in versions.FORMATS:
        raise UserError(catalog.unknown("format", format, versions.FORMATS))
    if critic and format == "litert":
        raise UserError("the critic needs every agent's observation; export it as a saved_model")
    team = agents.agents_of(run)
    write = formats.write_litert if format == "litert" else formats.write_saved_model
    more = [signature(run, team)] if critic else []
    try:
        return versions.publish(
            Path(export_dir).expanduser(), format, lambda to: write(team, to, *more)
        )
    except tf.errors.ResourceExhaustedError:
        raise UserError(f"{export_dir}: no space is left for the export") from None


def _train(folder: RunFolder, config: Config, monitor: Monitor | None) -> Run:
    runtime.prepare(config.threads)
    from bmarl_tf.runs.run import Run
    from bmarl_tf.runs.trainer import Trainer

    trainer = Trainer(folder, config, monitor or Monitor())
    trainer.run()
    return Run(folder.path, config, trainer.state())
