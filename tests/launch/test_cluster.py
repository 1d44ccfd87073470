"""Dask's processes: the manual's commands for them, and stopping them."""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from bmarl_tf.sweeps import cluster
from launch import sweep

MANUAL = Path(__file__).parents[2] / "docs" / "sweeps.md"
RUN = "bmarl_tf.sweeps.job"


def documented(start):
    """The manual's commands that begin with `start`, each as one line."""
    text = MANUAL.read_text(encoding="utf-8").replace("\\\n", "")
    return re.findall(rf"^{start} .*?(?= &$|$)", text, re.MULTILINE)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@contextlib.contextmanager
def started(words, folder):
    """A Python module in a process group of its own, as a shell starts it."""
    with subprocess.Popen(
        [sys.executable, "-m", *words],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell has its background jobs ignore SIGINT, and these tests may be one.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def family(process):
    return [parent := psutil.Process(process.pid), *parent.children(recursive=True)]


def commands(processes):
    """The command lines of those that still run."""
    lines = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            lines += [" ".join(process.cmdline())]
    return "".join(lines)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_manuals_cluster_listens_on_loopback_alone(tmp_path):
    port = free_port()
    scheduler, worker = (
        shlex.split(line.replace("8786", port).replace("8787", "0")) for line in documented("dask")
    )
    with started(scheduler, tmp_path) as first, started(worker, tmp_path) as second:
        wait_for(family(first)[0].net_connections)
        with cluster.connect(f"tcp://127.0.0.1:{port}", 0) as client:
            client.wait_for_workers(2, timeout=60)
        sockets = [c for p in family(first) + family(second) for c in p.net_connections()]
    assert {c.laddr.ip for c in sockets if c.status == "LISTEN"} == {"127.0.0.1"}


def test_the_manuals_sweeps_parse():
    lines = documented("python -m launch.sweep")
    assert [len(sweep.parse(shlex.split(line)[3:])[1]) for line in lines] == [9, 5]


@pytest.mark.parametrize("moment", ["spawn_main", RUN], ids=["starting", "training"])
@pytest.mark.long
def test_ctrl_c_prints_one_message_and_leaves_no_process(tmp_path, moment):
    flags = [
        "--env=toys:Doors",
        "--algorithm=maddpg",
        "--seeds=0,1",
        "--jobs=1",
        "--sweep_dir=runs",
    ]
    with started(["launch.sweep", *flags], tmp_path) as process:
        wait_for(lambda: moment in commands(family(process)))
        processes = family(process)
        os.killpg(process.pid, signal.SIGINT)
        for run in (each for each in processes if RUN in commands([each])):
            run.kill()  # A run that had finished compiling would be ended as promptly.
        printed, _ = process.communicate(timeout=60)
        wait_for(lambda: not commands(processes))
    assert printed.splitlines()[1:] == [
        "Stopped. The same command goes on from each run's last checkpoint."
    ]
    assert process.returncode == 130
