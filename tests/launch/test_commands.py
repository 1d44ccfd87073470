"""Training, resuming and evaluating, through the commands."""

import csv
import json
import shlex
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import bmarl_tf
import mpe_envs
from bmarl_tf.storage.folder import RunFolder
from launch import evaluate, train

# Replay wraps round, and neither rows nor refits line up with checkpoints.
SMALL = shlex.split(
    "--flagfile=communication_fast.flags --hidden_size=16 --encoder_size=8 --batch_size=16 "
    "--refit_size=64 --refit_every=30 --buffer_size=3000 --log_every=35 --checkpoint_every=100 "
    "--episodes=400 --threads=1"
)

# Runs the command, and signals itself as the checkpoint of a 25-step episode is put in place.
SIGNALLED = """
import os, pathlib, runpy, sys
number, episode = int(sys.argv.pop(1)), int(sys.argv.pop(1))
replace = pathlib.Path.replace
def interrupted(self, target):
    if target.name == f"state-{25 * episode:09}.npz":
        os.kill(os.getpid(), number)
    return replace(self, target)
pathlib.Path.replace = interrupted
runpy.run_module("launch.train", run_name="__main__")
"""


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


def rows(run_dir):
    with (run_dir / "metrics.csv").open() as file:
        return [row | {"seconds": None} for row in csv.DictReader(file)]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("unbroken")
    result = python("-m", "launch.train", *SMALL, f"--run_dir={run_dir}")
    assert (result.returncode, result.stderr) == (0, "")
    assert "Reward per step over the last 400 episodes" in result.stdout
    assert result.stdout.endswith(f"-m launch.evaluate --run_dir={run_dir}\n")
    return run_dir


@pytest.fixture
def run_dir(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "run")


def test_the_run_folder(unbroken):
    table = rows(unbroken)
    assert [int(row["episode"]) for row in table] == [*range(35, 400, 35), 400]
    assert table[-1]["env_steps"] == "10000" and float(table[-1]["posterior_std"]) > 0
    events = EventAccumulator(str(unbroken)).Reload().Scalars("reward_per_step")
    expected = [float(row["reward_per_step"]) for row in table]
    np.testing.assert_allclose([event.value for event in events], expected, rtol=1e-6)
    assert Image.open(unbroken / "curve.png").width > 400
    assert json.loads((unbroken / "run.json").read_text())["format_version"] == 3


@pytest.mark.long
def test_a_run_that_is_stopped_killed_mid_save_and_extended_equals_an_unbroken_one(
    unbroken, tmp_path
):
    where = f"--run_dir={tmp_path}"
    stopped = python("-c", SIGNALLED, int(signal.SIGINT), 100, *SMALL, where, "--episodes=310")
    assert (stopped.returncode, stopped.stderr) == (130, "")
    assert "Stopped at episode 100" in stopped.stdout
    killed = python("-c", SIGNALLED, int(signal.SIGKILL), 300, where, "--resume")
    assert killed.returncode == -signal.SIGKILL
    assert list(tmp_path.glob("checkpoints/.state-*.partial"))
    assert train.main([where, "--resume", "--episodes=400", "--checkpoint_every=70"]) == 0
    assert rows(tmp_path) == rows(unbroken)
    assert len(EventAccumulator(str(tmp_path)).Reload().Scalars("entropy")) == len(rows(unbroken))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--resume", "--gamma=0.5"], "cannot change gamma from .* to 0.5"),
        (["--resume", "--episodes=100"], "has reached 400"),
        (SMALL, "already holds a run"),
    ],
)
def test_a_run_is_not_changed_or_overwritten(run_dir, unbroken, flags, message):
    with pytest.raises(bmarl_tf.UserError, match=message):
        train.main([f"--run_dir={run_dir}", *flags])
    for name in ("run.flags", "run.json", "metrics.csv"):
        assert (run_dir / name).read_bytes() == (unbroken / name).read_bytes()


def test_an_edit_to_run_flags_is_not_dropped(run_dir):
    with (run_dir / "run.flags").open("a") as file:
        file.write("--tau=0.5\n")
    with pytest.raises(bmarl_tf.UserError, match="cannot change tau"):
        train.main([f"--run_dir={run_dir}", "--resume"])


def test_a_second_writer_is_refused(run_dir):
    with RunFolder(run_dir).locked():
        result = python("-m", "launch.train", f"--run_dir={run_dir}", "--resume")
    assert (result.returncode, result.stderr) == (
        1,
        f"error: another process is training in {run_dir}\n",
    )


def test_a_replay_too_large_is_refused_with_its_size_and_leaves_no_folder(tmp_path):
    with pytest.raises(
        bmarl_tf.UserError, match=r"[56],\d+\.\d GiB of it is for a replay of 10,000,000,000"
    ):
        flags = "--algorithm=bmarl", "--buffer_size=1e10", "--steps=1e11"
        train.main([f"--run_dir={tmp_path / 'run'}", *flags])
    assert not list(tmp_path.iterdir())


def test_divergence_stops_the_run_and_keeps_the_checkpoint(run_dir):
    path = run_dir / "checkpoints" / "state-000010000.npz"
    state = dict(np.load(path))
    for name in (name for name in state if name.startswith("algorithm/target_critic/")):
        state[name] += 1e30
    np.savez(path, **state)
    with pytest.raises(bmarl_tf.DivergedError, match=r"non-finite at episode 410.*400 .* is kept"):
        bmarl_tf.resume(run_dir, episodes=500)
    assert RunFolder(run_dir).checkpoints.numbers() == [10000, 7500]


def test_evaluate_writes_scores_and_a_film(unbroken, tmp_path):
    output, video = tmp_path / "scores.json", tmp_path / "team.gif"
    flags = [f"--output={output}", f"--video={video}", "--random_role=all", "--episodes=3000"]
    assert evaluate.main([f"--run_dir={unbroken}", *flags]) == 0
    scores = json.loads(output.read_text())
    assert scores["reward_per_step"] == pytest.approx(-1.65, abs=4 * scores["standard_error"])
    assert 0.01 < scores["standard_error"] < 0.04
    assert Image.open(video).n_frames > 80


def test_a_loaded_run_acts_on_pettingzoos_dictionaries(unbroken):
    run, env = bmarl_tf.load(unbroken), mpe_envs.parallel_env("cooperative_communication")
    observations, _ = env.reset(seed=0)
    while env.agents:
        observations, *_ = env.step(run.act(observations))
    batch = {"observation": observations["listener_0"][None]}
    greedy = run.act({"listener_0": observations["listener_0"]}, greedy=True)
    assert greedy == {"listener_0": run.policy("listener_0")(batch)["greedy_action"][0]}
    assert run.act(observations, greedy=True) == run.act(observations, greedy=True)
    with pytest.raises(bmarl_tf.UserError, match=r"speaker_0's observation has shape \(2,\)"):
        run.act({"speaker_0": [0, 0]})


ENDLESS = """
import sys
from launch import command
log = open(sys.argv[1], "w")
def main(_):
    log.write("kept")
    while True:
        print("a line", flush=True)
command.run(main)
"""


def test_a_closed_pipe_ends_a_command_quietly_and_flushes_the_users_files(tmp_path):
    command = [sys.executable, "-c", ENDLESS, tmp_path / "log"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    assert (tmp_path / "log").read_text() == "kept"
