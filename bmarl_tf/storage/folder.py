"""A run's folder: its settings, and who may write to it. It does not load TensorFlow."""

import contextlib
import functools
import importlib.metadata
import itertools
import json
import os
import platform
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from bmarl_tf.config import BUDGETS, Config, merged
from bmarl_tf.errors import UserError
from bmarl_tf.storage.checkpoints import Checkpoints
from bmarl_tf.storage.files import replacing, write_text
from bmarl_tf.version import __version__

FORMAT_VERSION = 3
_PACKAGES = ("tensorflow", "tensorflow-probability", "keras", "numpy")


def flag_text(value: Any) -> str:
    """A setting's value as it is written in a flagfile."""
    return shlex.quote(value if isinstance(value, str) else json.dumps(value))


def flagfile_text(settings: dict[str, Any]) -> str:
    return "".join(f"--{k}={flag_text(v)}\n" for k, v in settings.items() if v != "")


class Reached(NamedTuple):
    episodes: int = 0
    steps: int = 0


@functools.cache
def _versions() -> dict[str, str]:
    installed = {d.name.replace("_", "-"): d.version for d in importlib.metadata.distributions()}
    own = {"python": platform.python_version(), "bmarl-tf": __version__}
    return own | {name: installed[name] for name in _PACKAGES if name in installed}


def _from_format_2(settings: dict[str, Any]) -> dict[str, Any]:
    """Names what format 2 always did, wherever the default is now something else."""
    always: dict[str, Any] = {"linear_range": 10.0, "exploration": "none"}
    always |= {"n_step": 1} if "head" in settings else {"td_lambda": 0.0, "last_action": False}
    always |= {"fade_updates": 0, "recovery": 0.0} if "usage_bonus" in settings else {}
    always |= (
        {"global_state": False, "factored_actions": False, "zero_sum": "false"}
        if ":" in settings["env"]
        else {}
    )
    return always | settings


def _new_folder(config: Config) -> Path:
    env, algorithm = (
        re.sub(r"\W+", "_", config.stored()[k]).strip("_") for k in ("env", "algorithm")
    )
    stem = f"{env}-{algorithm}-seed{config.seed}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        with contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path


def inheriting(config: Config) -> Config:
    """Networks that come from another run bring the form of their inputs and actions with them."""
    # A policy that always wins has a constant return too, and a bonus would lead it astray.
    trained = (config.prior_from or config.weights_from) and "exploration" in config.stored()
    brought: dict[str, Any] = {"exploration": "none"} if trained else {}
    networks = ("linear_range", "last_action", "global_state", "factored_actions")
    for path, names in (
        (config.outside and (config.opponent or config.fixed_from), networks[-1:]),
        (config.prior_from or config.weights_from, networks),
    ):
        earlier = RunFolder(path).settings() if path else {}
        brought |= {k: earlier[k] for k in earlier.keys() & config.stored().keys() & set(names)}
    return Config(given=brought | config.given) if brought else config


class RunFolder:
    """The paths and settings of one run."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.record = self.path / "run.json"
        self.flags = self.path / "run.flags"
        self.metrics = self.path / "metrics.csv"
        self.evaluations = self.path / "evaluations.csv"
        self.curve = self.path / "curve.png"
        self.events = self.path / "events.out.tfevents.bmarl"
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self._lock = self.path / ".lock"

    @classmethod
    @contextlib.contextmanager
    def create(cls, config: Config, path: str | os.PathLike[str] | None) -> Iterator["RunFolder"]:
        """A locked folder for a new run. If training is refused at the outset, it is undone."""
        existed = path is not None and cls(path).path.exists()
        folder = cls(_new_folder(config) if path is None else path)
        if folder.path.is_file():
            raise UserError(f"run_dir {folder.path} is a file, not a folder")
        folder.path.mkdir(parents=True, exist_ok=True)
        with folder._exclusive():
            folder._require_unused()
            try:
                folder.write_config(config)
                folder.write_flags(config)
                yield folder
            except Exception:
                if not folder.metrics.exists():
                    for file in (folder.flags, folder.record, folder._lock):
                        with contextlib.suppress(OSError):
                            file.unlink()
                    if not existed:
                        with contextlib.suppress(OSError):
                            folder.path.rmdir()
                raise

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """The sole right to write to an existing run."""
        self.config()
        return self._exclusive()

    def config(self) -> Config:
        """The settings that the run was last trained with."""
        settings = self.settings()
        try:
            return Config.from_stored(settings)
        except UserError as error:
            raise UserError(f"{self.record} is damaged: {error}") from None

    def settings(self) -> dict[str, Any]:
        """The same, as they were written."""
        return self._read()["settings"]

    def reached(self) -> Reached:
        """Where the newest checkpoint stands."""
        return self._read()["reached"]

    def changed_config(self, changes: dict[str, Any]) -> Config:
        """The stored settings with `changes` applied, if a resumed run can take them."""
        old, declared = self.config().stored(), Config.declared()
        if changes.get("algorithm", old["algorithm"]) in declared["algorithm"].parts:
            # The old algorithm's settings would otherwise each be warned about first.
            self._refuse({"algorithm": changes.get("algorithm", old["algorithm"])}, old)
        config = Config(**merged(old, changes))
        self._refuse(config.stored(), old)
        spent = config.spent(*self.reached())
        if config.budget < spent and any(old.get(k) != getattr(config, k) for k in BUDGETS):
            unit = config.budget_unit
            raise UserError(f"{unit} is {getattr(config, unit)}, but the run has reached {spent}")
        return config

    def write_config(self, config: Config, reached: Reached | None = None) -> None:
        settings = config.stored()
        record = {"format_version": FORMAT_VERSION, "versions": _versions(), "settings": settings}
        record["reached"] = (reached or Reached())._asdict()
        write_text(self.record, json.dumps(record, indent=2) + "\n")

    def write_flags(self, config: Config) -> None:
        write_text(self.flags, flagfile_text(config.stored()))

    def portable_files(self) -> list[Path]:
        """All that reporting, evaluating and exporting need. Resuming needs replay too."""
        states = self.checkpoints.state_path(self.checkpoints.numbers()[0]), self.checkpoints.best
        return [p for p in (self.record, self.flags, *self._outputs(), *states) if p.exists()]

    def receive(self, files: dict[str, bytes]) -> None:
        """Takes the portable files of this run, from a copy that was finished elsewhere."""
        self.checkpoints.path.mkdir(parents=True, exist_ok=True)
        with self._exclusive():
            for name, content in files.items():
                if not (self.path / name).resolve().is_relative_to(self.path.resolve()):
                    raise UserError(f"a worker sent {name}, which is not a file of a run")
                with replacing(self.path / name) as file:
                    file.write(content)

    def _read(self) -> dict[str, Any]:
        if not self.record.is_file():
            raise UserError(f"{self.path} holds no run: it has no {self.record.name}")
        try:
            record = json.loads(self.record.read_text(encoding="utf-8-sig"))
            version, settings = record["format_version"], dict(record["settings"])
            if version == 2:  # Its checkpoints are numbered by episode.
                reached = Reached(max(self.checkpoints.numbers(), default=0))
                return {"settings": _from_format_2(settings), "reached": reached}
            if version == FORMAT_VERSION:
                return {"settings": settings, "reached": Reached(**record["reached"])}
            remedy = "upgrade bmarl-tf" if version > 2 else "train again from its run.flags"
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.record} is damaged: {error}") from None
        raise UserError(
            f"{self.path} has format {version}, and this release reads formats 2 to "
            f"{FORMAT_VERSION}; {remedy}"
        )

    def _refuse(self, new: dict[str, Any], old: dict[str, Any]) -> None:
        declared = Config.declared()
        free = [name for name, setting in declared.items() if setting.on_resume]
        # The user's own code may have moved. Spaces and shapes are checked instead.
        free_here = {k for k in new if k in declared and declared[k].code and ":" in new[k]}
        free_here = {*free, *(k for k in free_here if ":" in old.get(k, ""))}
        if refused := [
            f"{name} from {flag_text(old[name])} to {flag_text(value)}"
            for name, value in new.items()
            if name not in free_here and old.get(name, value) != value
        ]:
            raise UserError(
                f"a resumed run cannot change {', or '.join(refused)}. Only {', '.join(free)} may "
                "change; for anything else, start a new run"
            )

    def _outputs(self) -> list[Path]:
        return [self.metrics, self.evaluations, self.curve, self.events]

    def _require_unused(self) -> None:
        if self.record.exists():
            raise UserError(
                f"{self.path} already holds a run; add --resume to go on with it, "
                "or choose another --run_dir"
            )
        for taken in (self.flags, *self._outputs(), self.checkpoints.path):
            if taken.exists():
                raise UserError(f"a run would overwrite {taken}; choose another --run_dir")

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        # The operating system holds this lock, so it ends with the process, however that dies.
        try:
            held = filelock.FileLock(self._lock).acquire(timeout=0)
        except filelock.Timeout:
            raise UserError(f"another process is training in {self.path}") from None
        with held:
            yield
