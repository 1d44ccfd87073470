"""Lets a round end, and its checkpoint be saved, before a signal stops the run."""

import signal
from typing import Any

from bmarl_tf.callbacks.status import Status


class StopOnSignal:
    """A callback that handles the signals `numbers` while it is used as a context."""

    def __init__(self, *numbers: int) -> None:
        self._numbers = numbers
        self.received = 0

    def __enter__(self) -> "StopOnSignal":
        self._before = {number: signal.signal(number, self._handle) for number in self._numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def __call__(self, status: Status) -> bool:
        return bool(self.received)

    def _handle(self, number: int, _: Any) -> None:
        self.received = number
        # A second one acts at once, which leaves the last checkpoint whole.
        signal.signal(number, self._before[number])
