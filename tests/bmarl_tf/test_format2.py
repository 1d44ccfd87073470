"""Runs that commit 5e6fb4d wrote. tests/format2/write.py made them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from parts import long_but

import bmarl_tf
from bmarl_tf import Config, UserError
from bmarl_tf.algorithms.table import ALGORITHMS
from bmarl_tf.report import reading
from bmarl_tf.storage.folder import RunFolder
from bmarl_tf.sweeps import plan
from launch import train

NEWER = ("bmarl_ppo", "mappo", "ippo", "maac_published")
NAMES = [name for name in ALGORITHMS if name not in NEWER]
NAMES += ["doors_qmix", "shapes", "shapes_maddpg", "fixed"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format2")
    shutil.unpack_archive(Path(__file__).parent.parent / "format2" / "runs.zip", folder)
    return folder


@pytest.mark.parametrize("name", long_but(NAMES, "bmarl", "iql", "shapes"))
def test_it_acts_as_it_did_and_exports(name, runs, tmp_path):
    folder = runs / name
    run = bmarl_tf.load(folder)
    team, expected = run.team, json.loads((folder / "expected.json").read_text())
    expected = {
        key: np.moveaxis(np.float32(x), -1, -3) for key, x in expected.items() if np.size(x)
    }
    legal = np.tile(team.real_actions, (4, 1, 1))
    memory = np.zeros((4, team.size, run.team_policy.memory_size), np.float32)
    for observation, before in zip(expected["observation"], expected["probabilities"], strict=True):
        log_policy, memory = run.team_policy(observation, legal, memory)
        np.testing.assert_allclose(np.exp(log_policy), before, atol=2e-5)
    if name.endswith(("iql", "mix", "vdn")):
        np.testing.assert_allclose(memory, expected["memory"], atol=2e-5)
    if "mean" in expected:  # The last observation is far, where the critic no longer clips.
        action = np.ones((4, team.size), np.int32)
        inputs = {"observation": expected["observation"][0], "legal": legal, "action": action}
        values = run.critic.values(inputs | {"present": action > 0})
        for key in ("mean", "std"):
            ours, theirs = (
                np.asarray(x)[:2][legal[:2]] for x in (getattr(values, key), expected[key])
            )
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)
    old = reading.read(RunFolder(folder), name).columns
    np.testing.assert_allclose(run.metrics["reward_per_step"], old["reward_per_step"], rtol=1e-6)

    served = tf.saved_model.load(bmarl_tf.export(run, tmp_path / "export")).signatures[
        team.agents[0]
    ]
    inputs = {"observation": expected["observation"][0, :, 0, : team.obs_dims[0]]}
    for key, spec in served.structured_input_signature[1].items():
        inputs.setdefault(key, np.full((4, spec.shape[1]), key == "action_mask", np.float32))
    before = expected["probabilities"][0, :, 0, : team.n_actions[0]]
    np.testing.assert_allclose(served(**inputs)["probabilities"], before, atol=2e-5)


@pytest.mark.parametrize("name", long_but(NAMES, "bmarl"))
def test_it_evaluates_and_resumes(name, runs, tmp_path):
    folder = shutil.copytree(runs / name, tmp_path / "run")
    run, held = bmarl_tf.load(folder), []
    assert bmarl_tf.evaluate(run, 10)["episode_length"] in (2, pytest.approx(2.5, abs=0.5))
    resumed = bmarl_tf.resume(
        folder, [lambda s: held.append(s.algorithm.replay.steps)], episodes=50
    )
    assert resumed.episode >= 50 and held[0] > 70  # One round alone brings about 30.
    np.testing.assert_array_equal(resumed.metrics["entropy"][:2], run.metrics["entropy"][:2])
    assert np.isfinite(resumed.metrics["critic_loss"]).all()
    assert json.loads((folder / "run.json").read_text())["format_version"] == 3


@pytest.mark.long
def test_a_migrated_run_goes_on_again_through_the_command(runs, tmp_path):
    folder = shutil.copytree(runs / "doors_qmix", tmp_path / "run")
    for episodes in (50, 70):
        assert train.main([f"--run_dir={folder}", "--resume", f"--episodes={episodes}"]) == 0
    assert bmarl_tf.load(folder).episode >= 70 and not list(folder.glob("checkpoints/replay-*"))


@pytest.mark.parametrize("name", NAMES)
def test_a_released_run_flags_gives_the_same_settings(name, runs, caplog):
    config = Config(**train.COMMAND_LINE.parse([f"--flagfile={runs / name / 'run.flags'}"]))
    before = json.loads((runs / name / "run.json").read_text())["settings"]
    assert before.items() <= config.stored().items() and not caplog.text


def test_a_new_run_starts_from_an_old_ones_weights_and_a_sweep_finds_an_old_run(runs, tmp_path):
    sizes = {"algorithm": "qmix", "env": "toys:Doors", "hidden_size": 4, "mixer_size": 4}
    config = Config(weights_from=str(runs / "doors_qmix"), episodes=10, **sizes)
    pair = bmarl_tf.train(config, tmp_path), bmarl_tf.load(runs / "doors_qmix")
    np.testing.assert_equal(*(run.team_policy.actors[0].get_weights()[2:] for run in pair))
    (job,) = plan.plan(plan.by_name([RunFolder(runs / "maac").config()]), runs)
    assert job.finished and job.name == "maac"


def test_format_1_is_refused_by_name(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 1, "settings": {}}')
    with pytest.raises(UserError, match=r"has format 1, .* train again from its run\.flags"):
        bmarl_tf.load(tmp_path)
