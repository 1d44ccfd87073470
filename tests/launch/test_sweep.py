"""Sweeps: planning a grid, and training it on real Dask clusters."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import bmarl_tf
from bmarl_tf import UserError
from bmarl_tf.report import reading
from bmarl_tf.storage.folder import RunFolder
from bmarl_tf.sweeps import cluster
from launch import sweep

TINY = ["--env=toys:Doors", "--algorithm=maddpg", "--hidden_size=8", "--batch_size=8"]
PATH = {"PYTHONPATH": os.pathsep.join(sys.path)}


@pytest.fixture(autouse=True)
def own_signal_handler():
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


def test_a_dry_run_lists_each_distinct_run_once(tmp_path, capsys):
    grid = [
        "--presets=rover.flags,communication.flags",
        "--algorithms=bmarl, MAAC",
        "--seeds=0-1,5",
    ]
    grid += ['--grid={"prior_variance": [0.001, 0.1]}', "--episodes=100", "--dry_run"]
    assert sweep.main([*grid, f"--sweep_dir={tmp_path / 'grid'}"]) == 0
    *runs, total = capsys.readouterr().out.splitlines()
    assert total == "18 in the grid: 0 finished, 18 to train"  # MAAC has no prior.
    assert runs[3] == "new      rover_tower-bmarl-prior_variance=0.1-seed0 (0 of 100 episodes)"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--algorithms=bmarl,mac"], "did you mean 'maac'"),
        (["--algorithms=iql,qmix", "--env=predator_prey"], "algorithm=qmix: .*opposed"),
        (['--grid={"gamma": [0.9, 2]}'], "gamma=2: gamma must be"),
        (['--grid={"gama": [0.9]}'], "did you mean 'gamma'"),
        (['--grid={"gamma": 0.9}'], "needs a list"),
        (['--grid={"env_kwargs": [{}, {"pair": 2}]}'], "unknown parameter 'pair'"),
        (["--fixed_role=all", "--fixed_from=x"], "leaves nobody to learn"),
        (["--env=toys:Shapes", "--algorithm=iql"], "action_bins"),
        (["--seeds=3-1"], "numbers and ranges"),
        (["--seeds=0-99999", "--algorithms=iql,vdn"], "limit is 100,000"),
    ],
)
def test_the_whole_grid_is_checked_before_anything_starts(tmp_path, flags, message):
    with pytest.raises(UserError, match=message):
        sweep.main([*flags, f"--sweep_dir={tmp_path / 'grid'}"])
    assert not list(tmp_path.iterdir())


def test_a_local_cluster_listens_on_loopback_alone():
    with cluster.connect("", 1):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}


def test_one_failure_spares_the_rest_and_a_second_call_does_only_what_is_left(tmp_path, capsys):
    flags = [*TINY, "--env=toys:Faulty", "--episodes=20", "--jobs=1", f"--sweep_dir={tmp_path}"]
    with pytest.raises(UserError, match=r"(?s)1 of 2 runs failed:\n.*fault_raise.*hill is gone"):
        sweep.main([*flags, '--grid={"env_kwargs": [{"fault": "raise"}, {}]}'])
    capsys.readouterr()
    assert sweep.main(flags) == 0
    assert "1 finished, 0 to train" in capsys.readouterr().out
    assert sweep.main([*flags, "--episodes=30", "--dry_run"]) == 0
    assert capsys.readouterr().out.startswith("resume ")


@contextlib.contextmanager
def started(*arguments, cwd):
    cwd.mkdir(exist_ok=True)
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(
        command, cwd=cwd, env=os.environ | PATH, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.mark.long
def test_a_cluster_that_loses_a_worker_gives_the_metrics_of_runs_trained_alone(tmp_path):
    loopback = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
    card = tmp_path / "scheduler.json"
    with contextlib.ExitStack() as stack:
        scheduler = ["dask", "scheduler", "--port=0", f"--scheduler-file={card}", *loopback]
        stack.enter_context(started(*scheduler, cwd=tmp_path))
        wait_for(lambda: card.exists() and card.read_text().endswith("}"))
        address = json.loads(card.read_text())["address"]
        worker = ["dask", "worker", address, "--nthreads=1", "--no-nanny", *loopback]
        # A relative worker_dir gives each worker a disk of its own.
        doomed, _ = (stack.enter_context(started(*worker, cwd=tmp_path / name)) for name in "ab")
        with cluster.connect(address, 0) as client:
            client.wait_for_workers(2, timeout=60)
        flags = [*TINY, "--episodes=600", "--checkpoint_every=100", "--seeds=0,1"]
        flags += [f"--scheduler={address}", "--worker_dir=work", "--sweep_dir=sweep"]
        submitter = stack.enter_context(started("launch.sweep", *flags, cwd=tmp_path / "home"))
        wait_for(lambda: list(tmp_path.glob("a/work/*/*/checkpoints/state-*")))
        (training,) = psutil.Process(doomed.pid).children()
        doomed.kill()
        assert submitter.wait(180) == 0
    assert not training.is_running() or training.status() == psutil.STATUS_ZOMBIE
    assert all(RunFolder(p).reached().episodes < 600 for p in tmp_path.glob("a/work/*/*"))

    folders = sorted(tmp_path.glob("home/sweep/*-seed*"))
    assert len(folders) == 2 and not list(tmp_path.glob("home/**/rows-*"))
    for folder in folders:
        alone = bmarl_tf.train(RunFolder(folder).config(), tmp_path / folder.name)
        swept = bmarl_tf.load(folder)
        np.testing.assert_equal(swept.metrics | {"seconds": 0}, alone.metrics | {"seconds": 0})
        assert reading.read(RunFolder(folder), "").finished
