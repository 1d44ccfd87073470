"""Exports, cross-play and fixed roles, on Predator Prey."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import toys
from ai_edge_litert.interpreter import Interpreter
from parts import algorithm_of, loop_of
from PIL import Image
from scipy import stats
from tensorflow_serving.apis import prediction_log_pb2

import bmarl_tf
import mpe_envs
from bmarl_tf import Config, UserError
from bmarl_tf.evaluation.scores import ratio
from bmarl_tf.exports import versions
from bmarl_tf.exports.agents import keys_of
from bmarl_tf.training.loop import Loop
from launch import evaluate, export

SMALL = {"env": "predator_prey", "hidden_size": 32, "buffer_size": 5000}

# Runs a signature through the session API, on the graph and saver that TF Serving loads.
SERVE = """
import json, sys
sys.modules.update(dict.fromkeys(["bmarl_tf", "mpe_envs", "tensorflow_probability"]))
import tensorflow.compat.v1 as tf
tf.disable_eager_execution()
tf.set_random_seed(0)
with tf.Session() as session:
    signatures = tf.saved_model.loader.load(session, ["serve"], sys.argv[1]).signature_def
    for name, inputs in json.load(sys.stdin):
        feed = {signatures[name].inputs[key].name: value for key, value in inputs.items()}
        outputs = session.run({k: v.name for k, v in signatures[name].outputs.items()}, feed)
        print(json.dumps({key: value.tolist() for key, value in outputs.items()}))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    config = Config(algorithm="bmarl_plus", episodes=500, encoder_size=16, batch_size=64, **SMALL)
    return bmarl_tf.train(config, tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def version(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    assert export.main([f"--run_dir={run.path}", f"--export_dir={folder}"]) == 0
    return folder / "1"


def trainers_probabilities(run, observation):
    """observation [batch, N, obs_dim] -> [batch, N, actions]."""
    memory = tf.zeros([len(observation), run.team.size, run.team_policy.memory_size])
    return np.exp(run.team_policy(observation, run.team.real_actions, memory)[0])


def starts(batch):
    return mpe_envs.make("predator_prey", batch).reset(0)[1].observation.numpy()


def test_plain_tensorflow_serves_the_trainers_probabilities(run, version):
    team, observation = run.team, starts(200)
    own = {a: observation[:, i, : team.obs_dims[i]].tolist() for i, a in enumerate(team.agents)}
    requests = [("serving_default", {f"{a}_observation": x for a, x in own.items()})]
    requests += [(a, {"observation": x}) for a, x in [*own.items(), *own.items()]]
    for record in tf.data.TFRecordDataset(str(version / "assets.extra/tf_serving_warmup_requests")):
        request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {key: tf.make_ndarray(value).tolist() for key, value in request.inputs.items()}
        requests.append((request.model_spec.signature_name, inputs))
    served = subprocess.check_output(
        [sys.executable, "-c", SERVE, version], input=json.dumps(requests), text=True, cwd=version
    )
    together, *replies = map(json.loads, served.splitlines())
    assert len(replies) == 3 * team.size + 1
    expected = trainers_probabilities(run, observation)
    for i, agent in enumerate(team.agents):
        np.testing.assert_allclose(replies[i]["probabilities"], expected[:, i], atol=1e-5)
        assert together[f"{agent}_probabilities"] == replies[i]["probabilities"]
        assert replies[i]["greedy_action"] == expected[:, i].argmax(1).tolist()
        assert replies[i]["action"] != replies[team.size + i]["action"]
    # One actor per role, and nothing of the critics.
    shapes = [shape for name, shape in tf.train.list_variables(version / "variables/variables")]
    assert sum(shape == [32, 32] for shape in shapes) == 2 and len(shapes) == 2 * 8 + 1


@pytest.mark.long
def test_the_export_scores_what_evaluate_reports(run, version):
    act, team = tf.saved_model.load(version), run.team
    env, total = mpe_envs.make("predator_prey", 4000), 0
    state, timestep = env.reset(0)
    for _ in range(env.episode_length):
        seen = (timestep.observation[:, i, :size] for i, size in enumerate(team.obs_dims))
        actions = [
            act.signatures[a](observation=x)["action"]
            for a, x in zip(team.agents, seen, strict=True)
        ]
        state, timestep = env.step(state, np.int32(actions).T)
        total += np.float64(timestep.reward[:, :-1]).mean(1)
    own = bmarl_tf.evaluate(run, 4000)["roles"]["predator"]
    assert total.mean() == pytest.approx(own["reward_per_episode"], abs=6 * stats.sem(total))
    random = bmarl_tf.evaluate(run, 4000, random_role="predator")["roles"]["predator"]
    assert total.mean() > random["reward_per_episode"] + 12 * stats.sem(total)


def test_litert_files_run_in_the_interpreter(run, tmp_path):
    folder, observation = bmarl_tf.export(run, tmp_path, "litert"), starts(200)
    expected = trainers_probabilities(run, observation)
    for i, agent in enumerate(run.team.agents):
        act = Interpreter(str(folder / f"{agent}.tflite")).get_signature_runner()
        first, second = (act(observation=observation[:, i, : run.team.obs_dims[i]]) for _ in "12")
        np.testing.assert_allclose(first["probabilities"], expected[:, i], atol=1e-5)
        assert (first["action"] != second["action"]).any()
    with pytest.raises(UserError, match="holds litert versions"):
        bmarl_tf.export(run, tmp_path)


def test_masks_memory_and_odd_names_reach_both_formats(tmp_path):
    class Odd(toys.Toy):
        def spaces(self):
            spaces = toys.Shapes().spaces()
            return {"../A b": spaces["tuple_0"], 7: spaces["dial_0"]}

        def see(self, agent):
            return 0 if agent == 7 else ([0, 0], 0)

        def info(self, agent):
            return {"action_mask": [0, 0, 1] if agent == 7 else ([0, 1, 0], [0, 1])}

        def pay(self, actions):
            return dict.fromkeys(actions, 0)

    run = bmarl_tf.train(
        Config(env=Odd, algorithm="iql", action_bins=3, episodes=10), tmp_path / "r"
    )
    inputs = {"observation": np.zeros((2, 5), "f"), "memory": np.zeros((2, 64 + 6), "f")}
    inputs["action_mask"] = np.float32([[0, 0, 0, 1, 0, 0], [0] * 6])
    model = tf.saved_model.load(bmarl_tf.export(run, tmp_path / "saved"))
    folder = bmarl_tf.export(run, tmp_path / "lite", "litert")
    key = json.loads((folder / "agents.json").read_text())["../A b"]["key"]
    lite = Interpreter(str(folder / f"{key}.tflite")).get_signature_runner()
    for act in (model.signatures["../A b"], lite):
        assert np.array(act(**inputs)["action"]).tolist() == [[1, 6], [0, 5]]
    assert f"{key}_memory" in model.signatures["serving_default"].structured_input_signature[1]

    flags = [f"--run_dir={run.path}", f"--video={tmp_path / 'doors.gif'}"]
    with pytest.raises(UserError, match=r"run has the agents 7, \.\./A b .* has the agents left"):
        evaluate.main([*flags, "--env=toys:Doors"])


@pytest.mark.long
def test_an_outside_environment_is_filmed(tmp_path):
    bmarl_tf.train(Config(env="toys:Doors", algorithm="iql", episodes=10), tmp_path)
    assert evaluate.main([f"--run_dir={tmp_path}", f"--video={tmp_path / 'doors.gif'}"]) == 0
    assert Image.open(tmp_path / "doors.gif").size == (8, 8)


def test_a_version_appears_whole_and_never_over_another(tmp_path):
    def fail(folder):
        (folder / "saved_model.pb").touch()
        raise OSError

    def overtaken(folder):
        versions.publish(tmp_path, "saved_model", lambda other: (other / "first").touch())
        (folder / "second").touch()

    (tmp_path / "9").mkdir()
    with pytest.raises(OSError):
        versions.publish(tmp_path, "saved_model", fail)
    versions.publish(tmp_path, "saved_model", overtaken)
    found = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")}
    assert found == {"9", "10", "10/first", "11", "11/second"}


def test_intervals_equal_scipys_for_equal_lengths_and_weigh_unequal_ones():
    totals = np.array([1.0, 4, 7, 20])
    mean, _, interval = ratio(totals, np.full(4, 2))
    np.testing.assert_allclose(interval, stats.ttest_1samp(totals / 2, 0).confidence_interval())
    assert mean == 4 and ratio(totals, 2 * totals) == (0.5, 0, [0.5, 0.5])


@pytest.mark.long
def test_a_fixed_role_plays_the_other_run_and_cross_play_agrees(run, tmp_path):
    fixed = {"fixed_role": "prey", "fixed_from": str(run.path)}
    new = bmarl_tf.train(Config(algorithm="iql", episodes=60, **fixed, **SMALL), tmp_path / "new")
    observation = starts(5)
    ours, theirs = (trainers_probabilities(r, observation) for r in (new, run))
    np.testing.assert_array_equal(ours[:, -1], theirs[:, -1])
    assert not np.allclose(ours[:, 0], theirs[:, 0])
    output = tmp_path / "cross.json"
    crossed = [f"--other_run={new.path}", "--other_role=predator", f"--output={output}"]
    assert evaluate.main([f"--run_dir={run.path}", "--episodes=100", *crossed]) == 0
    roles = json.loads(output.read_text())["roles"]
    assert roles == bmarl_tf.evaluate(new, 100)["roles"]

    moved = run.path.rename(tmp_path / "moved")
    try:
        assert bmarl_tf.resume(new.path, episodes=70).episode == 70
    finally:
        moved.rename(run.path)
    with pytest.raises(UserError, match="does not fit the environment"):
        bmarl_tf.train(Config(**fixed | {"fixed_role": "rover"}), tmp_path / "misfit")


def test_a_fixed_role_is_recorded_with_its_own_action_as_the_only_legal_one(run):
    loop = loop_of(Config(algorithm="maddpg", **SMALL))
    sure = algorithm_of(Config(algorithm="bmarl", **SMALL), loop.env.team).policy
    sure.seats["prey_0"].actor.get_layer("logits").bias.assign([0, 0, 0, 99, 0])
    (loop := Loop(loop.env, loop.algorithm, 0, (sure, ["prey_0"]))).round()
    replay = loop.algorithm.replay
    batch = replay.transitions(replay.draw(np.random.default_rng(0), 500), 0.9, 1)
    assert set(batch.action[:, -1]) == {3} and len(set(batch.action[:, 0])) == 5
    for legal in (batch.legal, batch.next_legal):
        assert (legal[:, -1] == (np.arange(5) == 3)).all() and legal[:, 0].all()


def test_a_policy_is_a_keras_model_that_loads_without_this_library(run, tmp_path):
    observation = starts(7)
    np.save(tmp_path / "seen.npy", observation[:, 0])
    run.policy("predator_0").save(tmp_path / "policy.keras")
    script = (
        "import sys; sys.modules['bmarl_tf'] = None; import keras, numpy; "
        "policy = keras.saving.load_model('policy.keras', safe_mode=True); "
        "numpy.savez('out', **policy({'observation': numpy.load('seen.npy')}))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    outputs, expected = (
        np.load(tmp_path / "out.npz"),
        trainers_probabilities(run, observation)[:, 0],
    )
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-5)
    np.testing.assert_array_equal(outputs["greedy_action"], expected.argmax(1))


@pytest.mark.long
def test_no_two_tensors_or_signatures_share_a_name(tmp_path):
    assert keys_of(["a_0", "b-1"]) == ["a_0", "b_1"]
    for names in (["a", "A"], ["a b", "a_b"], ["a", "a_next"]):
        assert [key[:7] for key in keys_of(names)] == ["agent0_", "agent1_"]
    names = ["critic", "player", "player_greedy", "serving_default"]
    config = Config(env=toys.Echo, env_kwargs={"names": names}, episodes=10, hidden_size=4)
    folder = bmarl_tf.export(
        bmarl_tf.train(config, tmp_path / "run"), tmp_path / "out", critic=True
    )
    signatures = tf.saved_model.load(folder).signatures
    assert len(signatures["serving_default"].structured_outputs) == 3 * 4
    described = json.loads((folder / "assets.extra/agents.json").read_text())
    own = {each["signature"] for each in described.values()}
    assert len(own) == 4 and own | {"critic", "serving_default"} == set(signatures)
    assert len(signatures) == 6
