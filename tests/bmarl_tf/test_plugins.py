"""The user's own encoder, head, mixer, algorithm and scenario, from files outside the package."""

import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import toys
from gymnasium import spaces
from parts import algorithm_of, same_metrics, small

import bmarl_tf
from bmarl_tf import Config, UserError
from bmarl_tf.envs.spaces import Spaces
from bmarl_tf.envs.team import Team
from examples import actor_critic
from launch import sweep, train

ECHO = "--env=toys:Echo --algorithm=bmarl_plus --encoder_size=16 --batch_size=64 --episodes=500"
EXAMPLES = {
    "algorithm": "--env=toys:Echo --algorithm=examples.actor_critic:ActorCritic "
    "--entropy_weight=0.02 --learning_rate=0.01 --gamma=0.5 --episodes=4000",
    "head": f"{ECHO} --head=examples.quantile_head:QuantileHead --quantiles=4",
    "encoder": f"{ECHO} --env=toys:Picture --encoder=examples.encoders:convolutional",
    "scenario": f"{ECHO} --env=examples.gather:Gather",
}


@pytest.mark.parametrize("kind", EXAMPLES)
@pytest.mark.long
def test_an_example_learns_resumes_exactly_and_exports(kind, tmp_path, caplog):
    flags = [*EXAMPLES[kind].split(), "--hidden_size=32"]
    config = Config(**train.COMMAND_LINE.parse(flags))
    folder = tmp_path / "run"
    config = Config(given=config.given, checkpoint_every=config.episodes - 100)
    run = bmarl_tf.train(config, folder)
    assert run.metrics["reward_per_episode"][-1] > (-12 if kind == "scenario" else 3.3)
    assert not caplog.text
    max(folder.glob("checkpoints/state-*")).unlink()
    assert train.main([f"--run_dir={folder}", "--resume"]) == 0
    same_metrics(bmarl_tf.load(folder), run)

    agent, seen = run.team.agents[0], np.ones((2, run.team.obs_dim), np.float32)
    model = tf.saved_model.load(bmarl_tf.export(run, tmp_path / "export"))
    expected = run.policy(agent)({"observation": seen})["probabilities"]
    served = model.signatures[agent](observation=seen)["probabilities"]
    np.testing.assert_allclose(served, expected, atol=1e-5)
    if kind == "algorithm":
        with pytest.raises(UserError, match=r"cannot change entropy_weight from 0\.02 to 0\.5"):
            train.main([f"--run_dir={folder}", "--resume", "--entropy_weight=0.5"])
        script = (
            "import sys, bmarl_tf; sys.modules['examples'] = None; "
            f"print(bmarl_tf.load({str(folder)!r}).act({{'a_0': [2]}}, greedy=True))"
        )
        result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert (result.stdout, result.stderr) == ("{'a_0': 2}\n", "")


def test_the_example_algorithm_is_short():
    assert len(Path(actor_critic.__file__).read_text().splitlines()) < 80


@pytest.mark.long
def test_plug_ins_and_their_settings_sweep_beside_built_in_parts(tmp_path):
    grid = {"entropy_weight": [0.1], "head": ["examples.quantile_head:QuantileHead"]}
    flags = [
        *("--env=examples.gather:Gather", "--encoder=examples.encoders:normalised", "--steps=200"),
        *("--algorithms=examples.actor_critic:ActorCritic,maddpg", f"--grid={json.dumps(grid)}"),
        *("--quantiles=3", "--hidden_size=4", "--jobs=1", f"--sweep_dir={tmp_path}"),
    ]
    assert sweep.main(flags) == 0
    own, built_in = (
        json.loads(path.read_text())["settings"] for path in sorted(tmp_path.glob("*/run.json"))
    )
    assert own["entropy_weight"] == 0.1 and "quantiles" not in own
    assert built_in["quantiles"] == 3 and "entropy_weight" not in built_in
    _, configs = sweep.parse(flags)
    assert all(job.finished for job in sweep.plan.plan(configs, tmp_path))


class Doubled(keras.layers.Layer):
    def call(self, inputs):
        return 2 * inputs


class Clashing(bmarl_tf.Head):
    class Settings(bmarl_tf.Settings):
        tau = bmarl_tf.setting(0.9, "The expectile.")


class Weighted(bmarl_tf.Mixer):
    def mix(self, values, state):
        weights = keras.layers.Dense(values.shape[1], "softplus")(state)
        return keras.ops.sum(weights * values, 1, keepdims=True)


def test_classes_are_taken_from_python_and_a_layer_class_loads(tmp_path):
    config = small("vdn", env=toys.Echo, mixer=Weighted, encoder=Doubled, episodes=60)
    run = bmarl_tf.train(config, tmp_path)
    assert np.isfinite(run.metrics["critic_loss"]).all()
    assert Doubled in map(type, run.team_policy.actors[0].layers)


def test_an_algorithms_arrays_counters_and_generator_resume_and_a_growing_list_is_named(
    tmp_path, caplog
):
    class Counting(bmarl_tf.Algorithm):
        def __init__(self, settings, team):
            super().__init__(settings, team)
            self.policy, self.rng = bmarl_tf.make_policy(self.encoders, 4), np.random.default_rng(0)
            self.buffer, self.pair = {"sum": np.zeros(2), "rounds": [0]}, (np.zeros(1), 7)
            self.growing = []

        def learn(self, trajectory):
            self.buffer["sum"] += self.rng.random(2)
            self.buffer["rounds"][0] += 1
            self.pair[0][0] += 10
            self.growing.append(1.0)
            return {"total": self.buffer["sum"].sum() + self.buffer["rounds"][0] + self.pair[0][0]}

    config = Config(env=toys.Echo, algorithm=Counting, episodes=60, log_every=60)
    bmarl_tf.train(config, tmp_path)
    assert caplog.text.count("algorithm/growing/0 did not exist") == 1
    run = bmarl_tf.resume(tmp_path, algorithm=Counting, episodes=120)
    assert run.metrics["total"][1] == pytest.approx(np.random.default_rng(0).random(4).sum() + 22)


def test_an_encoder_gets_the_shape_of_the_space():
    seen = []

    class Spy(keras.layers.Layer):
        def call(self, inputs):
            seen.append(keras.tree.map_structure(lambda x: tuple(x.shape[1:]), inputs))
            return inputs["map"]

    parts = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, ())])
    observation = spaces.Dict(map=spaces.Box(0, 1, (2, 5, 1)), rest=parts)
    team = Team(("a",), ("a",), (Spaces.of(observation, spaces.Discrete(2), 0),))
    algorithm_of(Config(encoder=Spy, hidden_size=4), team)
    assert seen[0] == {"map": (2, 5, 1), "rest": [(3,), (1,)]}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": "toys:Echo"}, "toys:Echo must subclass bmarl_tf.Algorithm"),
        ({"head": "examples.actor_critic:ActorCritic"}, "must subclass bmarl_tf.Head"),
        (
            {"algorithm": "bmarl", "head": Clashing},
            "declares the setting tau, which this run already has",
        ),
        ({"head": "nowhere:Head"}, "No module named 'nowhere'"),
        ({"encoder": "builtins:dict"}, "returned {}, not a Keras layer"),
        ({"encoder": lambda: keras.layers.Lambda(lambda x: x)}, "cannot load the policy in safe"),
        ({"encoder": "examples.encoders:convolutional"}, "(?s)the encoder .* failed.*ndim"),
    ],
)
def test_a_part_that_cannot_work_is_refused_before_training(settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        bmarl_tf.train(Config(env="toys:Echo", steps=1, **settings), tmp_path / "run")
    assert not list(tmp_path.iterdir())
