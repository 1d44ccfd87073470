"""The `novelty` output, and the sample of training that it rests on."""

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from parts import small, trajectory

import bmarl_tf
from bmarl_tf.envs.team import Team
from bmarl_tf.run import Run
from bmarl_tf.training.sightings import Sightings

# The second is usual in each number, but not in the two together.
PROBES = np.float32([[100, 100], [99, 101], [106, 106], [101.3, 101.4]])


def test_the_sample_is_uniform_over_the_steps_in_which_someone_acted():
    sightings, rng = Sightings(Team.plain(["a"], ["a"], [1], [2])), np.random.default_rng(0)
    for numbers in np.arange(40_000).reshape(20, -1):
        action = (numbers % 2 - 1)[:, None]
        sightings.add(trajectory(action, 0 * action, 0 * numbers, False, numbers), rng)
    kept = sightings.state()["observation"].ravel()
    assert len(set(kept)) == 4096 and (kept % 2 == 1).all()
    np.testing.assert_allclose(np.histogram(kept, 4, (0, 40_000))[0], 1024, rtol=0.08)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    config = small(env="rich_toys:Cloud", steps=5000, warmup=10**6)
    return bmarl_tf.train(config, tmp_path_factory.mktemp("cloud"), progress=False)


def test_it_is_the_share_of_training_that_was_less_strange(run):
    rng, policy = np.random.default_rng(0), run.policy("a_1", novelty=True)
    fresh = np.float32(100 + rng.normal(size=(20_000, 1)) + rng.normal(0, 0.1, (20_000, 2)))
    scores = policy({"observation": fresh})["novelty"].numpy()
    assert np.mean(scores > 0.5) == pytest.approx(0.5, abs=0.05)
    assert np.mean(scores > 0.99) == pytest.approx(0.01, abs=0.006)
    usual, unrelated, far, _ = policy({"observation": PROBES})["novelty"].numpy()
    assert usual < 0.5 and unrelated > 0.99 and far > 0.99
    assert policy({"observation": np.float32([[np.nan, 100]])})["novelty"] == 1
    assert "novelty" not in run.policy("a_1").output


@pytest.mark.parametrize("format", ["keras", "saved_model", "litert", "onnx"])
def test_every_export_gives_the_same(run, format, tmp_path):
    policy = run.policy("a_0", novelty=True)
    if format == "keras":
        policy.save(tmp_path / "a.keras")
        found = keras.saving.load_model(tmp_path / "a.keras")({"observation": PROBES})["novelty"]
    elif format == "saved_model":
        model = tf.saved_model.load(str(bmarl_tf.export(run, tmp_path, novelty=True)))
        found = model.signatures["a_0"](observation=tf.constant(PROBES))["novelty"]
    elif format == "litert":
        file = bmarl_tf.export(run, tmp_path, format, novelty=True) / "a_0.tflite"
        found = Interpreter(str(file)).get_signature_runner()(observation=PROBES)["novelty"]
    else:
        file = bmarl_tf.export(run, tmp_path, format, novelty=True) / "a_0.onnx"
        [found] = onnxruntime.InferenceSession(file).run(["novelty"], {"observation": PROBES})
    np.testing.assert_allclose(found, policy({"observation": PROBES})["novelty"], atol=0.01)


def test_a_run_without_a_sample_says_so(run):
    state = {name: x for name, x in run.state.items() if not name.startswith("sightings/")}
    with pytest.raises(bmarl_tf.UserError, match=r"kept no observations of a_0.*resume"):
        Run(run.path, run.config, state).policy("a_0", novelty=True)
