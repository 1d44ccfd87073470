"""The PPO learner: its objective, its scaling, its turns, and its critic in use."""

import copy
import logging

import keras
import numpy as np
import pytest
import tensorflow as tf
import toys
from mpe2 import simple_spread_v4
from parts import loop_of, small

import bmarl_tf
from bmarl_tf import Config, EnvError, UserError
from bmarl_tf.envs.make import team_of
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.ops import losses
from bmarl_tf.ops.return_scaler import ReturnScaler, RunningMoments


def ppo(algorithm="bmarl_ppo", **settings):
    return small(algorithm, **{"num_envs": 16, "rollout_length": 8} | settings)


@pytest.fixture(scope="module")
def weather(tmp_path_factory):
    config = ppo(env="toys:Weather", steps=6000, learning_rate=3e-3)
    return bmarl_tf.train(config, tmp_path_factory.mktemp("weather"))


def test_the_objective_gains_nothing_beyond_the_clip_and_loses_in_full():
    ratio, advantage = np.float32([1.1, 2, 0.5, 0.5, 2]), np.float32([1, 1, 1, -1, -1])
    loss = losses.clipped_loss(np.log(ratio), advantage, 0.2)
    np.testing.assert_allclose(loss, [-1.1, -1.2, -0.5, 0.8, 2], rtol=1e-6)


def test_team_spirit_mixes_within_a_role_and_belongs_to_tasks_for_teams():
    roles, counted = np.eye(2, dtype=bool)[[0, 1, 0, 0]], np.array([[1, 1, 1, 0]], bool)
    mixed = losses.team_advantage(tf.constant([[1.0, 7, 5, 99]]), counted, roles, 0.75)
    assert mixed.numpy()[0, :3].tolist() == [2.5, 7, 3.5]
    teams = ["Foraging-8x8-2p-2f-v1", "rware-tiny-2ag-v2", "rware:rware-tiny-2ag-v2"]
    spirits = [Config(env=env).team_spirit for env in (*teams, "predator_prey", "toys:Echo")]
    assert spirits == [0.9, 0.9, 0.9, 0, 0]


@pytest.mark.long
@pytest.mark.parametrize(("spirit", "action"), [(0, 0), (0.9, 1)])
def test_only_team_spirit_makes_an_agent_pay_for_anothers_gain(spirit, action, tmp_path):
    class Gifts(toys.Echo):
        def pay(self, actions):
            gave = [float(action == 1) for action in actions.values()]
            return {"a_0": 3 * gave[1] - gave[0], "a_1": 3 * gave[0] - gave[1]}

    run = bmarl_tf.train(ppo(env=Gifts, steps=3000, team_spirit=spirit, ramp_steps=100), tmp_path)
    assert run.metrics["reward_per_step"][-1] == pytest.approx(2 * action, abs=0.2)


def test_moments_pool_a_networks_agents_and_skip_what_does_not_count():
    rng, moments = (
        np.random.default_rng(0),
        RunningMoments(np.float32([[1, 0, 1], [0, 1, 0]]), np.inf),
    )
    values, counted = np.float32(rng.normal(5, 2, (4, 9, 3))), rng.random((4, 9, 3)) < 0.6
    counted[0, :, 1] = False
    for batch in zip(values, counted, strict=True):
        moments.add(*map(tf.constant, batch))
    pooled = [values[..., own][counted[..., own]] for own in ([0, 2], [1], [0, 2])]
    expected = [list(map(figure, pooled)) for figure in (np.mean, np.std)]
    np.testing.assert_allclose(moments.per_agent(), expected, rtol=1e-5)


def test_advantages_far_below_the_rewards_stay_small():
    scaler, everyone = ReturnScaler(np.ones((1, 1), "f")), tf.ones((2, 1), tf.bool)
    scaler.rewards.add(tf.constant([[0.0], [20.0]]), everyone)
    for size, expected in [(1e-3, 1e-3 / 3.001), (97, 0.97)]:
        scaled = scaler.advantages(tf.constant([[0.0], [2.0 * size]]), everyone)
        np.testing.assert_allclose(scaled, [[-expected], [expected]], rtol=1e-5)
    constant = ReturnScaler(np.ones((1, 1), "f"))
    constant.rewards.add(tf.fill([2, 1], 1e-4), everyone)
    lone = constant.advantages(tf.constant([[3e-4]]), everyone[:1])
    np.testing.assert_allclose(lone, [[10]], rtol=1e-5)


def test_an_update_sees_the_memories_that_were_played_across_resets_and_absences():
    loop = loop_of(ppo(env=toys.Comings, memory="gru", learning_rate=1e-10))
    logits = [actor.get_layer("logits").kernel for actor in loop.policy.actors]
    for kernel in logits:
        kernel.assign(1000 * kernel.value)
    loop.algorithm.encoders.observe = lambda *_: None  # A kept turn was played under other scaling.
    assert max(loop.round()["learner/kl"] for _ in range(3)) < 1e-9
    loop.rollout.carry = loop.rollout.carry._replace(memory=loop.rollout.carry.memory + 1)
    trajectory = loop.rollout.play(np.random.default_rng(0))
    forgotten = trajectory._replace(memory=0 * trajectory.memory)
    assert loop.algorithm.learn(forgotten)["kl"] > 1e-3


def test_the_actors_stop_at_the_kl_limit_and_the_critics_go_on():
    loop = loop_of(ppo(env=toys.Echo, learning_rate=0.1, kl_limit=1e-4))
    loop.round()
    assert [int(optimizer.iterations) for optimizer in loop.algorithm.optimizers] == [1, 16]


@pytest.mark.long
def test_a_reward_that_comes_rounds_after_leaving_is_learned_from(tmp_path):
    config = ppo(env=toys.Messenger, env_kwargs={"length": 8}, rollout_length=3, steps=12_000)
    run = bmarl_tf.train(Config(given=config.given, learning_rate=3e-3), tmp_path)
    assert bmarl_tf.evaluate(run, 30, greedy=True)["roles"]["scout"]["reward_per_episode"] == 1
    assert run.values({"base": [1], "scout": [1]})["scout"].mean == pytest.approx(1, abs=0.25)


@pytest.mark.long
@pytest.mark.parametrize("scale", [1e4, 1e-4])
def test_only_truncation_bootstraps_at_any_scale_of_rewards(scale, tmp_path):
    config = ppo(env=toys.Comings, env_kwargs={"scale": scale}, steps=12_000, learning_rate=3e-3)
    run = bmarl_tf.train(config, tmp_path)
    assert run.act({"saver": 0, "debtor": 0}, greedy=True) == {"saver": 1, "debtor": 0}
    assert [run.act({"late": cue}, greedy=True)["late"] for cue in range(3)] == [0, 1, 2]


@pytest.mark.long
def test_a_scenario_is_learned_without_retracing_by_copies_that_have_drifted_apart():
    loop = loop_of(Config(env="cooperative_communication", num_envs=32))
    records = [loop.round() for _ in range(100)]
    reward = np.concatenate([each["reward/listener"] for each in records]) / 25
    assert reward[:50].mean() < -1.2 and reward[-300:].mean() > -0.7
    assert {25} == set(np.concatenate([each["length"] for each in records]))
    assert len(set(loop.rollout.carry.timestep.step.numpy())) > 10
    last = {name: records[-1][f"learner/{name}"] for name in ("kl", "clipped_share")}
    assert 0 < last["kl"] < 0.1 and 0 < last["clipped_share"] < 0.5
    assert records[-1]["learner/explained_variance"] > 0.5
    learner = loop.algorithm
    compiled = loop.rollout._loop, learner._prepare, learner._update_actors, learner.head._refit
    assert [function.experimental_get_tracing_count() for function in compiled] == [1] * 4


def test_values_follow_the_global_state_in_python_and_in_the_export(weather, tmp_path):
    seen = {"a_0": [1], "a_1": [1]}
    values = [weather.values(seen, state=[fine, 0, 0, 0, 0])["a_0"] for fine in (0, 1)]
    np.testing.assert_allclose([each.mean for each in values], [1, 11], atol=0.5)
    assert all(0 < each.std < 0.5 for each in values)
    with pytest.raises(UserError, match=r"give state=env.state\(\)"):
        weather.values(seen)
    assert weather.values(seen, state={"padding": np.zeros(4), "fine": 1})["a_0"] == values[1]
    with pytest.raises(UserError, match=r"had \('fine', 'padding'\) in training"):
        weather.values(seen, state={"padding": np.zeros(4), "sunny": 1})

    critic = tf.saved_model.load(bmarl_tf.export(weather, tmp_path, critic=True)).signatures[
        "critic"
    ]
    own = {"observation": np.ones((2, 1), "f"), "present": np.ones(2, "f")}
    inputs = {f"{agent}_{name}": x for agent in seen for name, x in own.items()}
    served = critic(**inputs, state=np.float32([[0] * 5, [1, 0, 0, 0, 0]]))
    np.testing.assert_allclose(np.transpose([served["a_0_mean"], served["a_0_std"]]), values, 1e-3)


def test_intervals_cover_what_they_claim(weather):
    calibration = bmarl_tf.calibrate(weather, 500)
    np.testing.assert_allclose(calibration["coverage"], calibration["levels"], atol=0.08)


@pytest.mark.long
def test_a_prior_brings_the_evidence_and_no_open_turn(weather, tmp_path):
    def first_round(**source):
        config = ppo(env="toys:Weather", steps=1, num_envs=4, **source)
        return bmarl_tf.train(config, tmp_path / "-".join(source)).metrics

    prior, weights = (first_round(**{k: str(weather.path)}) for k in ("prior_from", "weights_from"))
    assert prior["explained_variance"][0] > 0.9
    assert prior["posterior_std"][0] < weights["posterior_std"][0]


@pytest.mark.parametrize("memory", ["none", pytest.param("gru", marks=pytest.mark.long)])
@pytest.mark.long
def test_a_fixed_role_may_have_a_memory_of_another_size(memory, tmp_path):
    other = bmarl_tf.train(small("iql", env=toys.Messenger, steps=1), tmp_path / "other")
    fixed = {"fixed_role": "scout", "fixed_from": str(other.path)}
    run = bmarl_tf.train(
        ppo(env=toys.Messenger, steps=200, memory=memory, **fixed), tmp_path / "run"
    )
    run.act(seen := {"base": [1], "scout": [1]})
    assert run.values(seen)["base"].mean == pytest.approx(0, abs=1e-3)
    assert bmarl_tf.calibrate(run, 20)["roles"]["base"]["coverage"][-1] == 1


@pytest.mark.long
def test_a_role_learns_against_a_fixed_one(tmp_path):
    chase = {"env": "predator_prey", "num_envs": 32, "rollout_length": 32}
    prey = bmarl_tf.train(ppo("mappo", steps=1, **chase), tmp_path / "prey")
    fixed = {"fixed_role": "prey", "fixed_from": str(prey.path)}
    run = bmarl_tf.train(ppo(steps=150_000, **chase, **fixed), tmp_path / "run")
    np.testing.assert_equal(*(each.policy("prey_0").get_weights() for each in (run, prey)))
    before, after = run.metrics["reward_per_episode_predator"][[0, -2]]
    assert after > before + 5


def test_which_states_are_asked_for(caplog):
    def size(env, **settings):
        return team_of(Config(env=env, **settings).of(EnvSettings)).state_size

    def giving(state):
        return type("Giving", (toys.Echo,), {"state": lambda _: state})

    caplog.set_level(logging.WARNING)
    assert (size(toys.Weather), size(toys.Weather, global_state=False)) == (5, 0)
    assert size("toys:Weather", workers=1) == 5
    assert size(toys.Echo) == size(simple_spread_v4.parallel_env) == 0  # That only repeats.
    assert size(lambda: toys.Echo(state=np.ones(3))) == 0 and not caplog.text
    assert size(giving(np.ones((80, 80)))) == 0 and "over 4,096 numbers" in caplog.text
    assert size(giving(None)) == 0 and "the state is None, not an array" in caplog.text


def test_a_state_may_fail_only_once_the_episode_is_over():
    class ByAgent(toys.Echo):
        def state(self):
            return np.ones(len(self.agents) + (self.time == self.grows))

    def play(grows):
        loop = loop_of(small("vdn", env=ByAgent, env_kwargs={"grows": grows}))
        loop.round()
        return loop.algorithm.replay.take("global_state", np.arange(50))

    assert (play(grows=-1) == np.ones((50, 2))).all()
    with pytest.raises(EnvError, match=r"step 2 .* has 3 numbers, not 2; mend state\(\)"):
        play(grows=2)


@pytest.mark.long
def test_updating_the_actors_beside_the_critics_changes_nothing(monkeypatch):
    loop, states = loop_of(ppo(env=toys.Echo)), []
    loop.round()
    start = copy.deepcopy(loop.state())
    for threads in (1, 2):
        monkeypatch.setattr(
            tf.config.threading, "get_inter_op_parallelism_threads", lambda n=threads: n
        )
        loop.restore(copy.deepcopy(start))
        losses = [loop.round()["learner/actor_loss"] for _ in range(3)]
        states.append(copy.deepcopy(loop.state()) | {"losses": losses})
    np.testing.assert_equal(*states)


def test_an_encoder_that_actors_and_critics_share_is_refused():
    shared = keras.layers.Dense(4)
    with pytest.raises(bmarl_tf.UserError, match="new trainable layers"):
        loop_of(ppo(env=toys.Echo, encoder=lambda: keras.Sequential([shared])))
