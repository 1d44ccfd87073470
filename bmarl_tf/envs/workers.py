"""`Copies` spread over worker processes, which end when the trainer does, however it ends.

They are plain subprocesses: a fork is unsafe once TensorFlow runs, and multiprocessing's
spawn would run the user's main script again.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any

import cloudpickle
import numpy as np

from bmarl_tf import plugins
from bmarl_tf.envs.copies import Copies, Steps
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import EnvError, UserError

_SECONDS_TO_CLOSE = 5


class Workers:
    """The interface of `Copies`, and the same results for any number of workers."""

    def __init__(self, settings: EnvSettings) -> None:
        with plugins.users_code("sending the environment's function to the workers", EnvError):
            packed = cloudpickle.dumps(settings)
        count = settings.num_envs
        self._shares = np.array_split(np.arange(count), min(settings.workers, count))
        self._processes = [
            subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
            for _ in self._shares
        ]
        try:
            teams: list[Team] = self._call("make", ((packed, len(s)) for s in self._shares))
            for team in teams:
                teams[0].require_fit(team, "the first worker's copy")
            self.team = teams[0]
        except BaseException:
            self.close()
            raise

    def step(self, *arrays: np.ndarray) -> Steps:
        parts = self._call("step", ([array[share] for array in arrays] for share in self._shares))
        return Steps(*map(np.concatenate, zip(*parts, strict=True)))

    def frame(self) -> np.ndarray:
        return self._call("frame", [()] * len(self._processes))[0]

    def masks(self) -> dict[str, str]:
        found = self._call("masks", [()] * len(self._processes))
        return {agent: place for masks in found for agent, place in masks.items()}

    def close(self) -> None:
        for process in self._processes:
            self._send(process, "close", ())
        deadline = time.monotonic() + _SECONDS_TO_CLOSE
        for process in self._processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()
        self._processes = []

    def _call(self, method: str, arguments: Iterable[Sequence[Any]]) -> list[Any]:
        for process, own in zip(self._processes, arguments, strict=True):
            self._send(process, method, own)
        replies = [self._receive(process) for process in self._processes]
        for reply in replies:
            if isinstance(reply, UserError):
                raise reply
        return replies

    def _send(self, process: Any, method: str, arguments: Sequence[Any]) -> None:
        with contextlib.suppress(BrokenPipeError):  # Receiving then says how it ended.
            pickle.dump((method, arguments), process.stdin)
            process.stdin.flush()

    def _receive(self, process: Any) -> Any:
        try:
            return pickle.load(process.stdout)
        except (EOFError, pickle.UnpicklingError):
            return EnvError(f"a worker of the environment ended with status {process.wait()}")


def serve() -> None:
    """A worker's life: answers on standard output what comes on standard input."""
    # A signal to the whole group leaves the trainer to finish its round and save.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # The environment may print.
    waiting: queue.SimpleQueue = queue.SimpleQueue()

    def listen() -> None:
        """In a thread, so that the trainer's death is noticed even while a step hangs."""
        try:
            while True:
                waiting.put(pickle.load(requests))
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    copies = None
    while (request := waiting.get())[0] != "close":
        method, arguments = request
        try:
            if method == "make":
                with plugins.users_code("loading the environment's function in a worker"):
                    settings = pickle.loads(arguments[0])
                copies = Copies(settings.replace(num_envs=arguments[1]))
            reply = (
                copies.team if copies and method == "make" else getattr(copies, method)(*arguments)
            )
        except UserError as error:
            reply = error
        with contextlib.suppress(BrokenPipeError):
            pickle.dump(reply, replies)
            replies.flush()
    if copies:
        with contextlib.suppress(UserError):
            copies.close()
    sys.stdout.flush()
    os._exit(0)  # The listener would block an orderly exit.


if __name__ == "__main__":
    serve()
