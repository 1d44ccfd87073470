"""Continuous and nested actions and pictures, from the distributions to the exports."""

import json
import math

import keras
import numpy as np
import onnxruntime
import pytest
import rich_toys
import tensorflow as tf
import toys
from ai_edge_litert.interpreter import Interpreter
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from parts import long_but, same_metrics, small
from scipy import integrate, special, stats

import bmarl_tf
from bmarl_tf import Config, UserError
from bmarl_tf.envs.env import Action
from bmarl_tf.envs.make import team_of
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.envs.spaces import Leaf, Spaces
from bmarl_tf.envs.team import Team
from bmarl_tf.networks.action_distributions import Factored
from bmarl_tf.networks.pictures import convolved
from bmarl_tf.suiting import suited

long = pytest.mark.long
MIXED = Dict(a=MultiDiscrete([2, 3]), b=Box(np.float32([0, -np.inf]), np.float32([4, np.inf])))
LOGITS, MEAN, DEVIATION = [0.0, 1.0, 2.0, 0.0, 5.0], [0.5, -3.0], [0.4, 2.0]


def mixed(rows, epsilon=None):
    """Its last option is masked."""
    team = Team(("a",), ("a",), (Spaces.of(Discrete(1), MIXED),))
    spread = 3 * np.arctanh((np.log(DEVIATION) + 2) / 3) - 2
    outputs = tf.constant(np.tile([*LOGITS, *MEAN, *spread], (rows, 1, 1)), tf.float32)
    legal = tf.constant(np.tile(np.arange(7) != 4, (rows, 1, 1)))
    return Factored(team, outputs, legal, epsilon)


def test_a_mixed_distribution_has_the_density_and_entropy_of_its_parts():
    first, second = special.softmax([0, 1]), special.softmax([2, 0])
    action = Action(tf.zeros([1, 1], tf.int32), tf.constant([[[1, 1, 0.2, 1.0]]]))
    density = first[1] * second[1] * stats.norm.pdf([0.2, 1], MEAN, DEVIATION).prod()
    assert mixed(1).log_prob(action).numpy() == pytest.approx(np.log(density), 1e-5)

    def squashed(x):
        return special.entr(stats.norm.pdf(np.arctanh(x), 0.5, 0.4) / (1 - x**2))

    entropy = stats.entropy(first) + stats.entropy(second) + stats.norm.entropy(scale=2)
    entropy += integrate.quad(squashed, -1, 1)[0]
    assert mixed(1).entropy().numpy() == pytest.approx(entropy, 1e-4)


def test_draws_follow_the_distribution_or_are_uniform_or_greedy():
    def draws(epsilon):
        return mixed(20_000, epsilon).sample(tf.constant([1, 2])).components.numpy()[:, 0]

    usual, random, greedy = map(draws, (None, tf.ones(1), tf.zeros(1)))
    np.testing.assert_allclose(usual.mean(0), [*special.expit([1, -2]), *MEAN], atol=0.03)
    np.testing.assert_allclose(usual.std(0)[2:], DEVIATION, rtol=0.03)
    assert np.abs(np.corrcoef(usual.T) - np.eye(4)).max() < 0.03
    assert stats.kstest(np.tanh(random[:, 2]), "uniform", (-1, 2)).pvalue > 0.01
    assert random[:, 1].max() == 1 and random[:, 1].mean() == pytest.approx(0.5, abs=0.02)
    assert (greedy == [1, 0, *MEAN]).all()


COCKPIT = {"env": "rich_toys:Cockpit", "hidden_size": 32, "critic_size": 16, "gamma": 0.5}


@pytest.fixture(scope="module")
def cockpit(tmp_path_factory):
    config = Config(**COCKPIT, steps=1000)
    return bmarl_tf.load(bmarl_tf.train(config, tmp_path_factory.mktemp("cockpit")).path)


@long
def test_the_default_learner_learns_every_kind_of_space(tmp_path):
    run = bmarl_tf.train(Config(**COCKPIT, steps=20_000), tmp_path)
    scores = bmarl_tf.evaluate(run, 32, greedy=True, observation_noise=0.01)["roles"]
    assert min(own["reward_per_step"] for own in scores.values()) > 0.9


def test_the_default_learner_takes_every_kind_of_space(cockpit):
    assert cockpit.team.n_actions == (40, 5, 7, 3)  # the sums of the sizes
    assert cockpit.state["algorithm/open_turns/kept/observation"].dtype == np.uint8


@pytest.mark.parametrize("shape", [(25, 30, 3), (3, 25, 30)])
def test_the_encoder_of_pictures_is_two_convolutions(shape):
    flat = keras.Input((math.prod(shape),))
    model = keras.Model(flat, convolved(flat, Leaf((), shape)))
    first, second = model.get_weights()
    picture = np.random.default_rng(0).normal(size=(2, *shape)).astype("f")
    features, first = model(picture.reshape(2, -1)), first.reshape(3, 3, 3, 16)
    if shape[0] == 3:
        picture, first = np.moveaxis(picture, 1, 3), np.moveaxis(first, 0, 2)
    grid = tf.nn.relu(tf.nn.conv2d(picture, first, 3, [[0, 0], [0, 2], [0, 0], [0, 0]]))
    grid = tf.nn.conv2d(grid, second.reshape(3, 3, 16, 32), 2, [[0, 0], [1, 1], [1, 1], [0, 0]])
    np.testing.assert_allclose(features, np.maximum(grid, 0).reshape(2, -1), atol=1e-4)


def runner(folder, format, agent):
    if format == "saved_model":
        return tf.saved_model.load(folder).signatures[agent]
    if format == "litert":
        return Interpreter(str(folder / f"{agent}.tflite")).get_signature_runner()
    session = onnxruntime.InferenceSession(folder / f"{agent}.onnx")
    names = [output.name for output in session.get_outputs()]
    return lambda **inputs: dict(zip(names, session.run(None, inputs), strict=True))


@pytest.mark.parametrize("format", long_but(["saved_model", "litert", "onnx"], "saved_model"))
def test_each_format_acts_as_the_trainer_does(cockpit, format, tmp_path):
    folder, count = bmarl_tf.export(cockpit, tmp_path, format), 2000
    seen, infos = rich_toys.Cockpit().reset(0)
    greedy, cue = cockpit.act(seen, True, infos=infos), np.eye(3)[seen["panel"]]
    observation, legal, _ = cockpit._encode(seen, infos)
    outputs = cockpit.team_policy.logits(tf.constant(observation))[0].numpy()[0]

    def ask(agent, **inputs):
        batch = {
            k: np.repeat([x], count, 0).astype("B" if "picture" in k else "f")
            for k, x in inputs.items()
        }
        return {k: np.array(x) for k, x in runner(folder, format, agent)(**batch).items()}

    camera, fuel = seen["pilot"].values()
    pilot = ask("pilot", observation=fuel, picture_camera=camera, action_mask_gear=legal[0, 1, :3])
    chances = special.softmax(np.where(legal[0, 1, :3], outputs[1, :3], -np.inf))
    np.testing.assert_allclose(pilot["probabilities_gear"][0], chances, atol=1e-5)
    np.testing.assert_allclose(pilot["greedy_action_speed"][0], greedy["pilot"]["speed"], 1e-5)
    assert pilot["greedy_action_gear"][0] == greedy["pilot"]["gear"]
    scores = (np.arctanh(pilot["action_speed"] / 20 - 1) - outputs[1, 3:5]) / np.exp(
        3 * np.tanh((outputs[1, 5:7] + 2) / 3) - 2
    )
    assert np.abs(scores.mean(0)).max() < 0.15 and np.abs(np.cov(scores.T) - np.eye(2)).max() < 0.2

    panel = ask("panel", observation=cue)
    assert panel["greedy_action"][0].tolist() == greedy["panel"].tolist()
    on = special.softmax(outputs[0].reshape(20, 2), 1)[:, 1]
    np.testing.assert_allclose(panel["action"].mean(0), on, atol=0.06)

    # Few combinations keep one probability and one mask entry each.
    radio = ask("radio", observation=cue, action_mask=np.repeat(legal[0, 2, :3], 4))
    each = np.split(np.where(legal[0, 2], outputs[2], -np.inf)[:7], [3, 5])
    joint = np.einsum("a,b,c->abc", *map(special.softmax, each)).ravel()
    np.testing.assert_allclose(radio["probabilities"][0], joint, atol=1e-5)
    described = json.loads(next(folder.rglob("agents.json")).read_text())["pilot"]
    assert described["inputs"]["picture_camera"] == [16, 18, 3]
    assert described["parts"]["action_speed"]["high"] == [40, 40]


def test_an_agents_keras_model_opens_in_safe_mode(cockpit, tmp_path):
    (policy := cockpit.policy("pilot")).save(tmp_path / "pilot.keras")
    inputs = {k: np.ones((1, *x.shape[1:]), x.dtype) for k, x in policy.input.items()}
    loaded = keras.saving.load_model(tmp_path / "pilot.keras")
    np.testing.assert_equal(
        *(keras.tree.map_structure(np.array, m(inputs)) for m in (loaded, policy))
    )


@pytest.fixture(scope="module")
def pilots(tmp_path_factory):
    config = Config(env="rich_toys:Pilots", steps=6000, hidden_size=32, gamma=0.5)
    return bmarl_tf.train(config, tmp_path_factory.mktemp("pilots"))


@long
@pytest.mark.parametrize("algorithm", ["mappo", "bmarl_plus", "maddpg"])
def test_resuming_is_exact_with_memory_faults_and_a_fixed_seat(pilots, algorithm, tmp_path):
    fixed = {"fixed_role": "pilot_2", "fixed_from": str(pilots.path), "action_drop": 0.1}
    config = small(algorithm, env="rich_toys:Pilots", steps=1200, memory="gru", **fixed)
    cut = bmarl_tf.train(config, tmp_path / "cut", [lambda status: status.step > 900])
    whole = bmarl_tf.train(config, tmp_path / "whole")
    same_metrics(bmarl_tf.resume(cut.path), whole)
    lineup = {"greedy": True, "action_drop": 0, "other_run": pilots, "other_role": "all"}
    scores = bmarl_tf.evaluate(whole, 10, **lineup), bmarl_tf.evaluate(pilots, 10, greedy=True)
    assert scores[0]["reward_per_episode"] == pytest.approx(scores[1]["reward_per_episode"])


@long
@pytest.mark.parametrize("algorithm", ["bmarl_plus", "maddpg", "mad3pg", "maac", "bmarl"])
def test_off_policy_learners_turn_dials(algorithm, tmp_path):
    settings = {"gamma": 0.5, "n_step": 1, "learning_rate": 3e-3}
    run = bmarl_tf.train(
        small(algorithm, env="rich_toys:Dials", episodes=1500, **settings), tmp_path
    )
    assert bmarl_tf.evaluate(run, 30, greedy=True)["reward_per_step"] > 0.9
    if algorithm != "bmarl_plus":
        return
    right, wrong = np.float32([[10, 25], [30, 15]])  # They miss by 0 and by 0.75.
    values = run.values({"a_0": 0, "a_1": 0}, {"a_0": right, "a_1": wrong})
    assert values["a_0"].mean - values["a_1"].mean == pytest.approx(0.75, abs=0.25)
    critic = tf.saved_model.load(bmarl_tf.export(run, tmp_path / "out", critic=True))
    inputs = {"a_0_action": right, "a_1_action": wrong}
    for agent in run.team.agents:
        inputs |= {f"{agent}_observation": [1, 0, 0], f"{agent}_present": 1}
    served = critic.signatures["critic"](**{k: np.float32([x]) for k, x in inputs.items()})
    np.testing.assert_allclose([served["a_1_mean"][0], served["a_1_std"][0]], values["a_1"], 1e-3)


def test_a_q_learner_asks_for_bins(tmp_path):
    with pytest.raises(UserError, match=r"a_0's action has 2 continuous.*--action_bins=5"):
        bmarl_tf.train(Config(env="rich_toys:Dials", algorithm="qmix"), tmp_path)


def test_a_mask_over_all_combinations_keeps_them_one_choice():
    class Tied(toys.Echo):
        def spaces(self):
            return dict.fromkeys(["a_0", "b_0"], (Box(0, 2), MultiDiscrete([2, 3])))

        def info(self, agent):
            return {"action_mask": [1, 0, 0, 0, 0, 1]}

    assert team_of(Config(env=Tied).of(EnvSettings)).n_actions == (6, 6)


def test_defaults_shrink_for_large_observations_unless_they_are_given():
    pong = Spaces.of(Box(0, 255, (84, 84, 4), np.uint8), Discrete(3))
    team = Team(("a", "b"), ("a", "a"), (pong, pong))
    config = suited(Config(env="a:b", algorithm="bmarl_plus", batch_size=999), team)
    assert 2**29 < config.buffer_size * 2 * 84 * 84 * 4 < 2**30 and config.batch_size == 999


def test_a_gpu_gets_more_copies_and_gradient_steps_of_the_same_size():
    def sizes(obs_dim, **settings):
        spaces = Spaces.of(Box(0, 1, (obs_dim,)), Discrete(3))
        config = suited(Config(env="pass", **settings), Team(("a",), ("a",), (spaces,)), True)
        return config.num_envs, config.minibatches

    assert sizes(10) == (256, 16)
    assert sizes(3500) == (128, 8)  # 64 copies take 27 MiB a round, of 64
    assert sizes(10, num_envs=8) == (8, 4)
    assert sizes(10, algorithm="bmarl") == (10, None)
