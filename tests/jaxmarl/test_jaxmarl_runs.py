"""Training, resuming, evaluating and exporting in JaxMARL's environments."""

import importlib.util
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import bmarl_tf

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("jaxmarl"), reason="needs the jaxmarl extra"
)

CONFIG = bmarl_tf.Config(
    env="smax",
    env_kwargs={"map": "3m"},
    algorithm="qmix",
    num_envs=4,
    episodes=24,
    checkpoint_every=8,
    warmup=4,
    window=8,
    hidden_size=8,
    batch_episodes=2,
)

ACT_AND_EXPORT = """
import sys
sys.modules.update(jax=None, jaxmarl=None)
import json, numpy as np, bmarl_tf
run = bmarl_tf.load(sys.argv[1])
seen, masks = np.ones(75, "f"), np.eye(8, dtype="f")
acted = [run.act({"ally_1": seen}, infos={"ally_1": {"action_mask": m}})["ally_1"] for m in masks]
saved, lite = (bmarl_tf.export(run, f"{sys.argv[2]}/{x}", x) for x in ("saved_model", "litert"))
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
inputs = dict(observation=np.tile(seen, (8, 1)), action_mask=masks, memory=np.zeros((8, 8), "f"))
served = tf.saved_model.load(str(saved)).signatures["ally_1"](**inputs)["action"].numpy()
on_device = Interpreter(str(lite / "ally_1.tflite")).get_signature_runner()(**inputs)["action"]
print(json.dumps([acted, served.tolist(), on_device.tolist()]))
"""

OWN_MODULE = """
import jax, jaxmarl
def make():
    return jaxmarl.make("switch_riddle")
"""

MAKE = """
import io, sys, bmarl_tf
from bmarl_tf import runtime
runtime.prepare()
from bmarl_tf.envs import make, settings
sys.stdout = sys.stderr = own = io.StringIO()
team = make.team_of(bmarl_tf.Config(env="riddle:make").of(settings.EnvSettings))
kept = sys.stdout is own and sys.stderr is own
print(team.size, sys.modules["jax"].config.jax_platforms, kept, own.getvalue(), file=sys.__stdout__)
"""


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """An unbroken run, and a copy of it as it was at a checkpoint."""
    folder = tmp_path_factory.mktemp("smax")

    def keep(status):
        if status.episode >= 12 and not (folder / "early").exists():
            shutil.copytree(folder / "whole", folder / "early")

    return bmarl_tf.train(CONFIG, folder / "whole", [keep], progress=False), folder / "early"


def test_resuming_in_the_middle_of_battles_is_exact(runs):
    whole, early = runs
    before = bmarl_tf.load(early)
    assert CONFIG.warmup < before.episode < whole.episode
    assert before.state["rollout/totals"].any()
    resumed = bmarl_tf.resume(early, progress=False)
    assert resumed.state.keys() == whole.state.keys()
    for name, values in whole.state.items():
        # Keras numbers the layers' names through the whole process.
        if name not in ("seconds", "policy/layout"):
            np.testing.assert_array_equal(resumed.state[name], values, name)
    assert np.isfinite(whole.metrics["critic_loss"]).all()


def test_scores_count_the_teams_reward_for_every_unit(runs):
    scores = bmarl_tf.evaluate(runs[0], 8, random_role="all")
    assert scores["info_won"] == 0
    assert 0 < scores["reward_per_episode"] < 1
    per_step = scores["reward_per_episode"] / scores["episode_length"]
    assert scores["reward_per_step"] == pytest.approx(per_step)


def test_acting_and_exporting_take_masks_and_need_no_jax(runs, tmp_path):
    result = python(ACT_AND_EXPORT, runs[0].path, tmp_path)
    assert json.loads(result.stdout) == [list(range(8))] * 3


def test_a_users_module_imports_jaxmarl_quietly_and_on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    (tmp_path / "riddle.py").write_text(OWN_MODULE)
    result = python(MAKE, cwd=tmp_path)
    assert (result.stdout.split(), result.stderr) == (["3", "cpu", "True"], "")
