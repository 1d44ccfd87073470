"""Checkpoints on disk, as NumPy archives without pickles.

A checkpoint is one `state-<episode>.npz` and the `replay-<start>-<stop>.npz` segments that
it lists. A segment is written once and shared by later checkpoints, so a save costs only
what is new. The state is written last: a checkpoint exists whole or not at all.
"""

import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bmarl_tf.errors import UserError
from bmarl_tf.runs.files import replacing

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
        self.episode = 0  # of the checkpoint last saved or restored
        self._segments: list[Segment] = []

    def episodes(self) -> list[int]:
        """Where checkpoints stand, newest first."""
        names = (re.fullmatch(r"state-(\d+)\.npz", p.name) for p in self.path.glob("state-*"))
        return sorted((int(name[1]) for name in names if name), reverse=True)

    def save(
        self, episode: int, state: Arrays, oldest: int, new: Iterator[tuple[Segment, Arrays]]
    ) -> None:
        """Saves `state` and the `new` replay segments. Replay holds episodes from `oldest` on."""
        self.path.mkdir(exist_ok=True)
        segments = [segment for segment in self._segments if segment[1] > oldest]
        for segment, arrays in new:
            _write(self._segment_path(segment), arrays)
            segments.append(segment)
        _write(self.state_path(episode), state | {"segments": np.array(segments)})

        keep = {self.state_path(episode), self.state_path(self.episode)}
        keep.update(map(self._segment_path, segments + self._segments))
        self.episode, self._segments = episode, segments
        for path in self.path.iterdir():
            ours = re.fullmatch(r"\.?(state|replay)[-\d]+\.npz(\.partial)?", path.name)
            if ours and path not in keep:
                path.unlink()

    def restore(self, take: Callable[[Arrays, Iterator[tuple[Segment, Arrays]]], None]) -> None:
        """Gives `take` the newest whole checkpoint's state and replay, if there is one."""
        damage = []
        for episode in self.episodes():
            try:
                state = _read(self.state_path(episode))
                segments = [(start, stop) for start, stop in state.pop("segments").tolist()]
                take(state, ((s, _read(self._segment_path(s))) for s in segments))
            except DamagedError as error:
                damage.append(str(error))
                continue
            if damage:
                _log.warning("%s; using the checkpoint of episode %d", damage[0], episode)
            self.episode, self._segments = episode, segments
            return
        if damage:
            raise UserError(
                f"no whole checkpoint is left: {'; '.join(dict.fromkeys(damage))}. Nothing was "
                "changed; put the file back, or train again from the folder's run.flags"
            )

    def newest_state(self) -> Arrays:
        """The newest readable state, without its replay."""
        found: Arrays = {}
        self.restore(lambda state, _: found.update(state))
        if not found:
            raise UserError(f"{self.path.parent} has no checkpoint yet")
        return found

    def state_path(self, episode: int) -> Path:
        return self.path / f"state-{episode:09d}.npz"

    def _segment_path(self, segment: Segment) -> Path:
        return self.path / "replay-{:09d}-{:09d}.npz".format(*segment)
