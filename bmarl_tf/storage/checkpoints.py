"""Checkpoints on disk, as NumPy archives without pickles.

A checkpoint is one `state-<step>.npz` and the `rows-<start>-<stop>.npz` replay segments that
it lists. A segment is written once and shared by later checkpoints, so a save costs only
what is new. The state is written last: a checkpoint exists whole or not at all.
"""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from bmarl_tf.errors import UserError
from bmarl_tf.storage.files import replacing

Arrays = dict[str, np.ndarray]
Segment = tuple[int, int]

_log = logging.getLogger(__name__)


class DamagedError(UserError):
    """A checkpoint's file is missing, cut short or altered."""


def _write(path: Path, arrays: Arrays) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _read(path: Path) -> Arrays:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except Exception as error:  # Zip and NumPy raise a dozen types, by which byte is wrong.
        raise DamagedError(f"{path} is damaged or missing ({type(error).__name__})") from None


class Checkpoints:
    """The checkpoints of one run. It keeps the newest and the one before it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.best = path / "best.npz"
        self.number = 0  # of the checkpoint last saved or restored
        self.replay_end = 0  # the row up to which it holds replay
        self._files: dict[Segment, Path] = {}

    def numbers(self) -> list[int]:
        """The steps at which checkpoints stand, newest first."""
        names = (re.fullmatch(r"state-(\d+)\.npz", p.name) for p in self.path.glob("state-*"))
        return sorted((int(name[1]) for name in names if name), reverse=True)

    def save(
        self, number: int, state: Arrays, oldest: int, new: Iterable[tuple[Segment, Arrays]]
    ) -> None:
        """Saves `state` and the `new` replay segments. Replay holds the rows from `oldest` on."""
        self.path.mkdir(exist_ok=True)
        files = {s: path for s, path in self._files.items() if self.replay_end and s[1] > oldest}
        for segment, arrays in new:
            files[segment] = self._segment_path("rows", segment)
            _write(files[segment], arrays)
        _write(self.state_path(number), state | {"segments": np.array(list(files))})

        keep = {self.state_path(number), self.state_path(self.number)}
        keep |= {*files.values(), *self._files.values()}
        self.number, self._files, self.replay_end = number, files, max(files, default=(0, 0))[1]
        for path in self.path.iterdir():
            ours = re.fullmatch(r"\.?(state|rows|replay)[-\d]+\.npz(\.partial)?", path.name)
            if ours and path not in keep:
                path.unlink()

    def save_best(self, state: Arrays) -> None:
        self.path.mkdir(exist_ok=True)
        _write(self.best, state)

    def restore(self, take: Callable[[Arrays, Iterator[tuple[Segment, Arrays]]], None]) -> None:
        """Gives `take` the newest whole checkpoint's state and replay, if there is one."""
        damage = []
        for number in self.numbers():
            try:
                state = _read(self.state_path(number))
                # Format 2 has whole episodes under another name, and the next save replaces them.
                stem = "rows" if "format" in state else "replay"
                segments = [(start, stop) for start, stop in state.pop("segments").tolist()]
                files = {segment: self._segment_path(stem, segment) for segment in segments}
                take(state, ((segment, _read(path)) for segment, path in files.items()))
            except DamagedError as error:
                damage.append(str(error))
                continue
            if damage:
                _log.warning("%s; using %s", damage[0], self.state_path(number).name)
            self.number, self._files = number, files
            self.replay_end = max(files, default=(0, 0))[1] if stem == "rows" else 0
            return
        if damage:
            raise UserError(
                f"no whole checkpoint is left: {'; '.join(dict.fromkeys(damage))}. Nothing was "
                "changed; put the file back, or train again from the folder's run.flags"
            )

    def state(self, checkpoint: str = "last") -> Arrays:
        """The "best" state, or the "last" that is readable, without replay."""
        if checkpoint == "best":
            if not self.best.exists():
                raise UserError(
                    f"{self.path.parent} has no best checkpoint, as it was never evaluated in "
                    "training; train with eval_every"
                )
            return _read(self.best)
        found: Arrays = {}
        self.restore(lambda state, _: found.update(state))
        if not found:
            raise UserError(f"{self.path.parent} has no checkpoint yet")
        return found

    def state_path(self, number: int) -> Path:
        return self.path / f"state-{number:09d}.npz"

    def _segment_path(self, stem: str, segment: Segment) -> Path:
        return self.path / "{}-{:09d}-{:09d}.npz".format(stem, *segment)
