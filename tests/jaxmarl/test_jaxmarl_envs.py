"""JaxMARL's environments as an `Env`, against JaxMARL itself."""

import functools
import importlib.util

import numpy as np
import pytest
import tensorflow as tf

import bmarl_tf
from bmarl_tf.envs.env import Action
from bmarl_tf.envs.make import make_env
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.errors import EnvError, UserError
from bmarl_tf.ops.graphs import compiled

pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("jaxmarl"), reason="needs the jaxmarl extra"),
    pytest.mark.filterwarnings("ignore:OvercookedV2"),
]

COPIES = 10  # They restart two at a time.
SMAX_LIMIT = 14  # Random play ends some battles before this, and not others.


def made(env, **settings):
    return make_env(bmarl_tf.Config(env=env, num_envs=COPIES, **settings).of(EnvSettings))


def original(task):
    import jaxmarl
    from jaxmarl.environments.overcooked import overcooked_layouts
    from jaxmarl.environments.smax import map_name_to_scenario

    kwargs = dict(TASKS[task][1])
    if "map" in kwargs:
        scenario = map_name_to_scenario(kwargs.pop("map"))
        return jaxmarl.make("HeuristicEnemySMAX", scenario=scenario, **kwargs)
    if "layout" in kwargs:
        kwargs["layout"] = overcooked_layouts[kwargs["layout"]]
    return jaxmarl.make(**kwargs)


TASKS = {
    "smax": ("smax", {"map": "3m", "max_steps": SMAX_LIMIT}),
    "hanabi": ("jaxmarl:make", {"env_id": "hanabi"}),
    "overcooked": (
        "jaxmarl:make",
        {"env_id": "overcooked", "layout": "coord_ring", "max_steps": 12},
    ),
    "particles": (
        "jaxmarl:make",
        {"env_id": "MPE_simple_speaker_listener_v4", "action_type": "Continuous", "max_steps": 9},
    ),
}


def play(env, rows, choose=None):
    """The state and timestep of each row, the seed that led to it, and the actions taken in it."""
    rng, step = np.random.default_rng(0), compiled(env.step)
    seed = rng.integers(2**31, size=2, dtype=np.int32)
    (state, now), played = compiled(env.reset)(seed), []
    for _ in range(rows):
        seen = tf.nest.map_structure(lambda x: x.numpy(), now)
        drawn = (seen.legal * (1 + rng.random(seen.legal.shape))).argmax(-1)
        action = np.where(seen.present, choose(seen, drawn) if choose else drawn, -1).astype("i")
        played.append((state, seen, seed, action))
        seed = rng.integers(2**31, size=2, dtype=np.int32)
        state, now = step(state, now, Action(action, seen.observation[..., :0]), seed)
    return played


def mostly_shoot(now, drawn):
    """Half of the copies shoot whenever they can and else go east, and the others roam."""
    shots = now.legal[..., 5:]
    fighting = np.where(shots.any(-1), 5 + shots.argmax(-1), np.where(now.legal[..., 1], 1, 4))
    return np.where(np.arange(COPIES)[:, None] % 2, fighting, drawn)


@functools.cache
def played(task):
    name, kwargs = TASKS[task]
    env = made(name, env_kwargs=kwargs, action_bins=3, factored_actions=False)
    return env, play(env, 100 if task == "smax" else 40, mostly_shoot if task == "smax" else None)


def fields(task):
    """Each field of the timesteps, [rows, copies, ...]."""
    return tf.nest.map_structure(lambda *x: np.stack(x), *(row[1] for row in played(task)[1]))


@pytest.mark.parametrize("task", TASKS)
def test_every_step_and_reset_is_jaxmarls_own(task):
    import jax

    (env, rows), theirs = played(task), original(task)
    reset, step = jax.jit(theirs.reset), jax.jit(theirs.step_env)
    masks = {"smax": "get_avail_actions", "hanabi": "get_legal_moves"}.get(task)
    masks = masks and jax.jit(getattr(theirs, masks))
    for copy in range(COPIES):
        over, episodes, actions, state = True, 0, {}, None
        for _, now, seed, action in rows[:36]:
            key = jax.random.split((seed if over else ~seed).view(np.uint32), COPIES)[copy]
            if over:
                observations, state = reset(key)
                rewards, over, episodes = dict.fromkeys(theirs.agents, 0), False, episodes + 1
            else:
                observations, state, rewards, dones, _ = step(key, state, actions)
                over = bool(dones["__all__"])
            assert now.final[copy] == over
            np.testing.assert_allclose(
                now.global_state[copy], observations.get("world_state", []), atol=1e-4
            )
            for i, (agent, spaces) in enumerate(zip(theirs.agents, env.team.spaces, strict=True)):
                padded = np.zeros(env.team.obs_dim)
                padded[: spaces.obs_dim] = spaces.flatten(observations[agent])
                np.testing.assert_allclose(now.observation[copy, i], padded, atol=1e-4)
                assert now.raw_reward[copy, i] == pytest.approx(float(rewards[agent]), abs=1e-4)
                legal = np.array(masks(state)[agent]) > 0 if masks else env.team.real_actions[i]
                np.testing.assert_array_equal(now.legal[copy, i], legal)
                # A waiting Hanabi player's -1 picks the last action, which passes.
                actions[agent] = spaces.actions.tables[0][action[copy, i]]
        assert episodes > 1


@pytest.mark.parametrize(("task", "length"), [("overcooked", 12), ("particles", 10)])
def test_a_step_limit_truncates(task, length):
    now = fields(task)
    assert set(now.step[now.final]) == {length}
    assert not now.terminated.any()
    assert now.present.all()


def test_a_battle_terminates_only_when_a_side_is_gone():
    now = fields("smax")
    health = now.global_state[..., :60].reshape(*now.final.shape, 2, 3, 10)[..., 0]
    allies, enemies = np.moveaxis((health > 0).any(-1), -1, 0)
    decided, last = ~(allies & enemies), now.step == SMAX_LIMIT + 1
    assert (now.terminated == decided[..., None]).all()
    assert (now.final == decided | last).all()
    assert all(case.any() for case in (decided & ~last, decided & last, ~decided & last))

    assert played("smax")[0].info_names == ["won"]
    won = now.info[now.final][:, 0]
    assert (won == (allies & ~enemies)[now.final]).all()
    assert (won == (now.reward[now.final][:, 0] >= 1)).all()
    assert 0 < won.mean() < 1


def test_a_dead_unit_can_only_stop_and_earns_the_teams_reward():
    now = fields("smax")
    dead = (now.global_state[..., :30:10] <= 0) & ~now.final[..., None]
    assert now.present[dead].all()
    assert (now.legal[dead] == (np.arange(8) == 4)).all()
    assert (now.reward == now.reward[..., :1]).all()
    assert (now.reward[1:][dead[:-1]] > 0).any()


def test_hanabis_players_take_turns_and_terminate_together():
    now = fields("hanabi")
    turn = (now.step[..., None] % 2 == np.arange(2)) & ~now.final[..., None]
    assert (now.present == turn).all()
    assert (now.terminated == now.final[..., None]).all()


@pytest.mark.parametrize("bins", [0, 3])
def test_continuous_and_separate_actions_reach_the_environment(bins):
    env, seed = made("jaxmarl:make", env_kwargs=TASKS["particles"][1], action_bins=bins), [0, 1]
    state, now = compiled(env.reset)(tf.constant(seed))
    # The speaker says (0, 0.5, 1): as indices of bins, or before the tanh.
    components = np.zeros((COPIES, 2, 5), np.float32)
    components[:, 0, :3] = [0, 1, 2] if bins else [-20, 0, 20]
    action = Action(np.zeros((COPIES, 2), np.int32), components)
    _, after = compiled(env.step)(state, now, action, tf.constant(seed))
    np.testing.assert_allclose(after.observation[0, 1, -3:], [0, 0.5, 1], atol=1e-6)


def test_agents_keep_their_own_spaces():
    team = played("particles")[0].team
    assert team.roles == ("speaker", "listener")
    assert (team.obs_dims, team.n_actions) == ((3, 11), (3**3, 3**5))
    assert not team.masks
    assert played("overcooked")[0].team.spaces[0].leaves[0].shape == (5, 5, 26)


@pytest.mark.parametrize("task", ["smax", "overcooked", "particles"])
def test_frames_follow_the_state(task, capsys):
    env, rows = played(task)
    first, later = (env.frame(rows[row][0]) for row in (0, 5))
    assert (first.dtype, first.shape[2], first.shape) == (np.uint8, 3, later.shape)
    assert (first != later).any()
    assert not capsys.readouterr().out


def test_hanabi_cannot_be_filmed(capsys):
    env, rows = played("hanabi")
    with pytest.raises(UserError, match="HanabiEnv cannot be filmed: it gives no picture"):
        env.frame(rows[0][0])
    assert not capsys.readouterr().out


def counter(fails=False):
    """A user's own: it counts to the sum of the actions, and its state changes type."""
    import jax.numpy as jnp
    from jaxmarl.environments import MultiAgentEnv, spaces

    class Counter(MultiAgentEnv):
        def __init__(self):
            super().__init__(2)
            self.observation_spaces = {"agent_0": spaces.Discrete(8), "agent_1": spaces.Dict({})}
            self.action_spaces = {
                "agent_0": spaces.Discrete(3),
                "agent_1": spaces.MultiDiscrete([2, 2]),
            }

        def get_obs(self, count):
            return {
                "agent_0": count,
                "agent_1": {"b": -count, "a": jnp.ones(2), "action_mask": jnp.arange(4) > count},
            }

        def reset(self, key):
            return self.get_obs(jnp.int8(0)), jnp.int8(0)

        def step_env(self, key, count, actions):
            if fails:
                raise KeyError("gears")
            count += actions["agent_0"] + actions["agent_1"].sum()
            infos = {"agent_0": {"Top Score": count}, "agent_1": {"Top Score": 0}}
            rewards = {"agent_0": count, "agent_1": -1.0}
            return self.get_obs(count), count, rewards, {"__all__": count > 3}, infos

    return Counter()


def test_a_users_own_environment():
    env = made(counter)
    rows = [row[1] for row in play(env, 4, lambda now, drawn: np.array([[1, 2]] * COPIES))]
    assert [now.step[0] for now in rows] == [0, 1, 2, 0]
    assert rows[1].observation[0].tolist() == [[0, 0, 1, 0, 0, 0, 0, 0], [1, 1, -2, 0, 0, 0, 0, 0]]
    assert rows[1].legal[0].tolist() == [[1, 1, 1, 0], [0, 0, 0, 1]]
    assert rows[2].legal[0, 1].tolist() == [1, 0, 0, 0]
    assert rows[2].reward[0].tolist() == [4, -1]
    assert rows[2].terminated.all()
    assert (env.info_names, rows[2].info[0].tolist()) == (["top_score"], [2])
    assert env.team.masks == {"agent_1": "info"}


def test_max_episode_steps_truncates():
    now = play(made(counter, max_episode_steps=1), 2, lambda now, drawn: 0 * drawn)[1][1]
    assert now.final.all()
    assert not now.terminated.any()


def test_an_error_in_a_users_step_shows_its_line():
    with pytest.raises(EnvError, match=r'(?s)tracing Counter failed.*raise KeyError\("gears"\)'):
        made(counter, env_kwargs={"fails": True})


def logged():
    from jaxmarl.wrappers.baselines import LogWrapper

    return LogWrapper(counter())


@pytest.mark.parametrize(
    ("env", "kwargs", "workers", "message"),
    [
        ("smax", {"map": "2s3x"}, 0, "unknown map '2s3x'; did you mean '2s3z'. The maps are 3m,"),
        ("smax", {"speed": 2}, 0, "cannot make HeuristicEnemySMAX .* argument 'speed'"),
        ("smax", {}, 2, "smax is compiled into the training loop and takes no workers"),
        ("jaxmarl:make", {"env_id": "hanabi"}, 1, "takes no workers"),
        ("jaxmarl:make", {}, 0, "needs an id"),
        ("jaxmarl:make", {"env_id": "hannabi"}, 0, "did you mean 'hanabi'"),
        ("jaxmarl:make", {"env_id": "overcooked", "layout": "cramped"}, 0, "'cramped_room'"),
        (logged, {}, 0, "LogWrapper has no step_env of its own"),
    ],
)
def test_bad_settings_get_one_line(env, kwargs, workers, message):
    with pytest.raises(UserError, match=message) as caught:
        made(env, env_kwargs=kwargs, workers=workers)
    assert "\n" not in str(caught.value)
