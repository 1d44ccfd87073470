"""What a Dask worker does for one run. It does not load TensorFlow."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import distributed

from bmarl_tf import runtime
from bmarl_tf.errors import UserError
from bmarl_tf.storage.folder import RunFolder

# Dask sets this for its workers. It has freed memory go straight back, to be faulted in again.
_TRIMMING = "MALLOC_TRIM_THRESHOLD_"


class CrashedError(Exception):
    """The run's process ended without saying why. Another try may do better."""


def train(
    run_dir: str, settings: dict[str, Any], topic: str, send: bool
) -> dict[str, bytes] | UserError:
    """Trains or resumes, posting progress under `topic`.

    Returns the run's files but for replay, if asked to `send` them, or why it was refused.
    """
    worker, folder = distributed.get_worker(), RunFolder(run_dir)
    key, refusal = worker.get_current_task(), None
    # Seeds of one setting share their compiled programs, in a folder that goes with the worker.
    variables = runtime.cache_variables(Path(worker.local_directory, "xla"))
    variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    with (
        tempfile.TemporaryFile() as printed,
        subprocess.Popen(
            [sys.executable, "-m", "bmarl_tf.sweeps.job"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=printed,
            text=True,
            env={k: v for k, v in (os.environ | variables).items() if k != _TRIMMING},
            start_new_session=True,
        ) as process,
    ):
        print(json.dumps([run_dir, settings]), file=process.stdin, flush=True)
        for news in map(json.loads, process.stdout or ()):
            if "error" in news:
                refusal = UserError(news["error"])
            elif getattr(worker.state.tasks.get(key), "state", "") == "cancelled":
                process.kill()  # The sweep was stopped, and Dask cannot end a running task.
            else:
                worker.log_event(topic, [folder.path.name, news["spent"]])
        if (status := process.wait()) and not refusal:
            printed.seek(max(printed.seek(0, os.SEEK_END) - 2000, 0))
            last = printed.read().decode(errors="replace").strip()
            raise CrashedError(f"its process ended with status {status}\n{last}".strip())
    if refusal or not send:
        return refusal or {}
    return {p.relative_to(folder.path).as_posix(): p.read_bytes() for p in folder.portable_files()}
