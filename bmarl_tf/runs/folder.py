"""A run's folder: its settings, and who may write to it. It does not load TensorFlow."""

import contextlib
import dataclasses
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
from typing import Any

import filelock

from bmarl_tf.config import Config
from bmarl_tf.errors import UserError
from bmarl_tf.runs.checkpoints import Checkpoints
from bmarl_tf.runs.files import replacing, write_text
from bmarl_tf.version import __version__

FORMAT_VERSION = 2
_PACKAGES = ("tensorflow", "tensorflow-probability", "keras", "numpy")


def flag_text(value: Any) -> str:
    """A setting's value as it is written in a flagfile."""
    return shlex.quote(value if isinstance(value, str) else json.dumps(value))


def _from_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    """Turns off what format 1 lacks, and drops what it stored for a head that has no use for it."""
    off = {"reward_outliers": "none", "count_once": False, "tune_prior": False}
    unused = () if settings.get("head") == "bayesian" else Config.of_the_posterior()
    return {name: value for name, value in (off | settings).items() if name not in unused}


def _new_folder(config: Config) -> Path:
    env = re.sub(r"\W+", "_", config.env_name).strip("_")
    stem = f"{env}-{config.algorithm}-seed{config.seed}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        with contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path


class RunFolder:
    """The paths and settings of one run."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.record = self.path / "run.json"
        self.flags = self.path / "run.flags"
        self.metrics = self.path / "metrics.csv"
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
                yield folder
            except (UserError, OSError):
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
        try:
            return Config(**self.settings())
        except TypeError as error:
            raise UserError(f"{self.record} is damaged: {error}") from None

    def settings(self) -> dict[str, Any]:
        """The same, as they were written."""
        if not self.record.is_file():
            raise UserError(f"{self.path} holds no run: it has no {self.record.name}")
        try:
            record = json.loads(self.record.read_text(encoding="utf-8-sig"))
            if record["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{self.path} has format version {record['format_version']}, and this "
                    f"release reads up to {FORMAT_VERSION}; upgrade bmarl-tf"
                )
            settings = dict(record["settings"])
            return _from_format_1(settings) if record["format_version"] == 1 else settings
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.record} is damaged: {error}") from None

    def changed_config(self, changes: dict[str, Any]) -> Config:
        """The stored settings with `changes` applied, if a resumed run can take them."""
        stored = self.config()
        config = dataclasses.replace(stored, **changes)
        declared = Config.declared()
        old, new = stored.stored(), config.stored()
        if stored.outside and config.outside:
            new["env"] = old["env"]  # It may have moved. Its spaces are checked instead.
        refused = [
            f"{name} from {flag_text(old[name])} to {flag_text(new[name])}"
            for name, setting in declared.items()
            if not setting.on_resume and name in old.keys() & new and old[name] != new[name]
        ]
        if refused:
            free = ", ".join(name for name, setting in declared.items() if setting.on_resume)
            raise UserError(
                f"a resumed run cannot change {', or '.join(refused)}. Only {free} may change; "
                "for anything else, start a new run"
            )
        reached = max(self.checkpoints.episodes(), default=0)
        if config.total_episodes < reached:
            raise UserError(f"episodes is {config.episodes}, but the run has reached {reached}")
        return config

    def write_config(self, config: Config) -> None:
        settings = config.stored()
        installed = {
            d.name.replace("_", "-"): d.version for d in importlib.metadata.distributions()
        }
        versions = {"python": platform.python_version(), "bmarl-tf": __version__}
        versions |= {name: installed[name] for name in _PACKAGES if name in installed}
        record = {"format_version": FORMAT_VERSION, "versions": versions, "settings": settings}
        write_text(self.record, json.dumps(record, indent=2) + "\n")
        lines = (f"--{k}={flag_text(v)}\n" for k, v in settings.items() if v != "")
        write_text(self.flags, "".join(lines))

    def portable_files(self) -> list[Path]:
        """All that reporting, evaluating and exporting need. Resuming needs replay too."""
        newest = self.checkpoints.state_path(self.checkpoints.episodes()[0])
        return [self.record, self.flags, self.metrics, self.curve, self.events, newest]

    def receive(self, files: dict[str, bytes]) -> None:
        """Takes the portable files of this run, from a copy that was finished elsewhere."""
        self.checkpoints.path.mkdir(parents=True, exist_ok=True)
        with self._exclusive():
            for name, content in files.items():
                if not (self.path / name).resolve().is_relative_to(self.path.resolve()):
                    raise UserError(f"a worker sent {name}, which is not a file of a run")
                with replacing(self.path / name) as file:
                    file.write(content)

    def _require_unused(self) -> None:
        if self.record.exists():
            raise UserError(
                f"{self.path} already holds a run; add --resume to go on with it, "
                "or choose another --run_dir"
            )
        for taken in (self.flags, self.metrics, self.curve, self.events, self.checkpoints.path):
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
