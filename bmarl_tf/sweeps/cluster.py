"""Hands runs to a Dask cluster, and brings their results home."""

import contextlib
import logging
import signal
import sys
import uuid
from collections.abc import Callable, Iterator
from multiprocessing import resource_tracker
from pathlib import Path

import dask
import distributed

from bmarl_tf.errors import UserError
from bmarl_tf.storage.files import write_text
from bmarl_tf.sweeps import task
from bmarl_tf.sweeps.plan import Job

_RETRIES = 2
_SECONDS_TO_CONNECT = 10
# Dask's processes otherwise wake a hundred times a second, on the cores that train.
_QUIET = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the end. Threads and processes started meanwhile never get it."""
    if sys.platform == "win32":  # It has no signal masks.
        yield
        return
    resource_tracker.ensure_running()  # Started any later, it would lift the mask.
    # The mask alone is not enough, as an older thread may take the signal.
    caught = []
    handler = signal.signal(signal.SIGINT, lambda *_: caught.append(True))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    if caught:
        signal.raise_signal(signal.SIGINT)


@contextlib.contextmanager
def connect(scheduler: str, jobs: int) -> Iterator[distributed.Client]:
    """The cluster at `scheduler`, or else `jobs` single-threaded workers on this machine."""
    stack = contextlib.ExitStack()
    try:
        stack.enter_context(dask.config.set(_QUIET))
        # A terminal sends Ctrl-C to the workers too, and only this process should act on it.
        with _uninterrupted():
            where = scheduler or stack.enter_context(
                distributed.LocalCluster(
                    n_workers=jobs,
                    threads_per_worker=1,
                    protocol="tcp://",
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    worker_dashboard_address="127.0.0.1:0",
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = stack.enter_context(distributed.Client(where, timeout=_SECONDS_TO_CONNECT))
        except (OSError, ValueError) as error:
            raise UserError(f"no Dask scheduler answers at {scheduler}: {error}") from None
        if not client.nthreads():
            _log.warning("the cluster has no workers yet; runs will start as they join")
        yield client
    finally:
        with _uninterrupted():
            stack.close()


def _sweep_id(sweep_dir: Path) -> str:
    """Names this sweep's folder on the workers, so that no other sweep resumes its runs."""
    if not (path := sweep_dir / ".sweep_id").exists():
        write_text(path, uuid.uuid4().hex[:12])
    return path.read_text(encoding="utf-8").strip()


class Trainings:
    """Runs train under `worker_dir` on the workers' own disks, or in place if that is None."""

    def __init__(
        self,
        client: distributed.Client,
        sweep_dir: Path,
        worker_dir: str | None,
        progress: Callable[[str, int], None],
    ) -> None:
        self._client, self._remote = client, bool(worker_dir)
        sweep_dir.mkdir(parents=True, exist_ok=True)
        self._base = f"{worker_dir}/{_sweep_id(sweep_dir)}" if worker_dir else sweep_dir.resolve()
        self._topic = f"bmarl-{uuid.uuid4().hex}"
        client.subscribe_topic(self._topic, lambda event: progress(*event[1]))
        self._finished: list[Job] = []
        self._waiting: dict[distributed.Future, Job] = {}
        self._ending = distributed.as_completed(loop=client.loop)

    def add(self, job: Job) -> None:
        if job.finished:
            self._finished.append(job)
            return
        future = self._client.submit(
            task.train,
            f"{self._base}/{job.name}",
            job.given,
            self._topic,
            self._remote,
            pure=False,
            retries=_RETRIES,
            priority=job.config.budget - job.reached,  # Short runs fill the gaps at the end.
        )
        self._waiting[future] = job
        self._ending.add(future)

    def __iter__(self) -> Iterator[tuple[Job, str | None]]:
        """Each job as it ends, with the cause if it failed. More may be added meanwhile."""
        while self._finished or self._waiting:
            yield (self._finished.pop(), None) if self._finished else self._end(next(self._ending))

    def _end(self, future: distributed.Future) -> tuple[Job, str | None]:
        job, cause = self._waiting.pop(future), None
        try:
            if isinstance(result := future.result(), UserError):
                raise result
            if self._remote:
                job.folder.receive(result)
        except distributed.KilledWorker:
            cause = "every worker that took it died"
        except (UserError, task.CrashedError) as error:
            cause = str(error)
        except Exception as error:  # Whatever else a cluster raises, the other runs go on.
            cause = f"{type(error).__name__}: {error}"
        future.release()
        return job, cause
