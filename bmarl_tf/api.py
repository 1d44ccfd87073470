"""The library's functions. Each checks what it can before TensorFlow loads."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bmarl_tf import runtime
from bmarl_tf.callbacks.signals import StopOnSignal
from bmarl_tf.callbacks.status import Callback
from bmarl_tf.config import Config
from bmarl_tf.errors import UserError
from bmarl_tf.exports import versions
from bmarl_tf.settings import Setting
from bmarl_tf.storage.folder import RunFolder, inheriting

if TYPE_CHECKING:
    from bmarl_tf.evaluation.match import Match
    from bmarl_tf.run import Run

Folder = str | os.PathLike[str]

CHECKPOINT = Setting(
    "last",
    "The newest policy, or the best of those that eval_every scored.",
    choices=("last", "best"),
)
EPISODES = Setting(1000, "Episodes to play; 100 in an outside environment.", 1, 10**7)
SEED = Setting(0, "Decides the starts and the actions drawn.", 0, 2**32 - 1)
FORMAT = Setting(
    "saved_model",
    "A SavedModel for TF Serving, or a LiteRT or an ONNX file per agent.",
    choices=tuple(versions.FORMATS),
)


def train(
    config: Config,
    run_dir: Folder | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
) -> Run:
    """Trains a new run in `run_dir`, or in a new folder under `runs/`.

    Each callback gets a `Status` after every round, and ends training by returning True.
    """
    if not isinstance(config, Config):
        raise UserError(f"train takes a bmarl_tf.Config, not {config!r}")
    with RunFolder.create(config := inheriting(config), run_dir) as folder:
        return _train(folder, config, callbacks, progress)


def resume(
    run_dir: Folder, callbacks: Sequence[Callback] = (), progress: bool = True, **changes: Any
) -> Run:
    """Goes on from the last checkpoint. A change that cannot be applied is refused."""
    folder = RunFolder(run_dir)
    with folder.locked():
        return _train(folder, folder.changed_config(changes), callbacks, progress)


def load(run_dir: Folder, checkpoint: str = "last") -> Run:
    """The policies of a run's newest readable checkpoint, or of its "best"."""
    folder = RunFolder(run_dir)
    config = folder.config()
    state = folder.checkpoints.state(CHECKPOINT.check("checkpoint", checkpoint))
    runtime.prepare(config.threads, quiet=True)  # The run can then be resumed exactly.
    from bmarl_tf.run import Run

    return Run(folder.path, config, state)


def evaluate(run: Run, episodes: int | None = None, seed: int = 0, **lineup: Any) -> dict[str, Any]:
    """Scores `run` on fresh episodes. `lineup` takes the other flags of `launch.evaluate`."""
    from bmarl_tf.evaluation import scores

    return scores.evaluate(*_checked(run, episodes, seed, lineup))


def calibrate(
    run: Run, episodes: int | None = None, seed: int = 0, **lineup: Any
) -> dict[str, Any]:
    """How often the critic's intervals hold fresh targets. See `evaluate`."""
    from bmarl_tf.evaluation import calibration

    return calibration.calibrate(*_checked(run, episodes, seed, lineup))


def export(
    run: Run,
    export_dir: Folder,
    format: str = "saved_model",
    critic: bool = False,
    novelty: bool = False,
) -> Path:
    """Writes the actors, and the critic if asked, as the next numbered version in `export_dir`."""
    import tensorflow as tf

    from bmarl_tf.exports import agents, formats
    from bmarl_tf.exports.critic import signature
    from bmarl_tf.run import require_run

    require_run("run", run)
    format = FORMAT.check("format", format)
    if critic and format != "saved_model":
        raise UserError("the critic needs every agent's observation; export it as a saved_model")
    team = agents.agents_of(run, critic, novelty)
    write = getattr(formats, f"write_{format}")
    more = [signature(run, team)] if critic else []
    try:
        return versions.publish(
            Path(export_dir).expanduser(), format, lambda to: write(team, to, *more)
        )
    except tf.errors.ResourceExhaustedError:
        raise UserError(f"{export_dir}: no space is left for the export") from None


def _checked(run: Run, episodes: Any, seed: Any, lineup: dict[str, Any]) -> tuple[Match, int, int]:
    from bmarl_tf.evaluation.match import Match

    match = Match.of(run, lineup)
    episodes = match.usual_episodes() if episodes is None else episodes
    return match, EPISODES.check("episodes", episodes), SEED.check("seed", seed)


def _train(folder: RunFolder, config: Config, callbacks: Sequence[Callback], progress: bool) -> Run:
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise UserError(f"callbacks must be a list of functions, not {callbacks!r}")
    runtime.prepare(config.threads)
    from bmarl_tf.callbacks.progress import Progress
    from bmarl_tf.run import Run
    from bmarl_tf.trainer import Trainer

    trainer = Trainer(folder, config)
    # Ctrl-C saves first, unless the caller handles it in a way of their own.
    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    ours = usual and threading.current_thread() is threading.main_thread()
    with StopOnSignal(*[signal.SIGINT] * ours) as interrupt, contextlib.ExitStack() as stack:
        bar = (
            [stack.enter_context(contextlib.closing(Progress(trainer.status())))]
            if progress
            else []
        )
        trainer.run([*bar, *callbacks, interrupt])
    if interrupt.received:
        raise KeyboardInterrupt
    return Run(folder.path, trainer.config, trainer.state())
