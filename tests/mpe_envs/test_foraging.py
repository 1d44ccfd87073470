"""Foraging against the installed `lbforaging`."""

import collections

import gymnasium
import numpy as np
import pytest
from lbforaging.foraging import ForagingEnv

import mpe_envs

NONE, NORTH, SOUTH, WEST, EAST, LOAD = range(6)


def original_of(task):
    sight = task.sight or task.size
    grid = (task.size, task.size)
    return ForagingEnv(task.agents, 1, 2, 1, None, grid, task.foods, sight, 50, task.coop)


def fresh(task, seed):
    # A new object each time: a used one keeps agents off the cells where they last stood.
    original = original_of(task)
    original.reset(seed=seed)
    return original


def start_of(original):
    cells = np.argwhere(original.field)[::-1]
    return {
        "agent_pos": [player.position for player in original.players],
        "agent_level": [player.level for player in original.players],
        "food_pos": cells,
        "food_level": original.field[tuple(cells.T)],
    }


@pytest.mark.parametrize(
    "name", ["Foraging-5x5-7p-2f-coop-v3", "Foraging-2s-8x8-9p-6f-v3", "Foraging-6x6-2p-3f-v3"]
)
def test_episodes_match_the_original(name, state_of):
    env, rng, met = mpe_envs.make(name, 24), np.random.default_rng(0), collections.Counter()
    originals = [fresh(env.scenario, seed) for seed in range(env.batch_size)]
    state = state_of(env, map(start_of, originals))
    np.testing.assert_array_equal(env.observe(state), [o.test_make_gym_obs() for o in originals])
    for step in range(1, 51):
        actions = rng.choice(6, (env.batch_size, len(env.agents)), p=[0.04, *[0.14] * 4, 0.4])
        state, ours = env.step(state, actions)
        seen, rewards, done, *_ = zip(*map(ForagingEnv.step, originals, actions), strict=True)
        np.testing.assert_array_equal(ours.observation, seen)
        np.testing.assert_allclose(ours.reward, rewards, rtol=1e-6)
        assert ours.terminated.numpy().tolist() == [not o.field.any() for o in originals]
        assert ours.truncated.numpy().tolist() == [step == 50] * env.batch_size
        assert (ours.terminated | ours.truncated).numpy().tolist() == list(done)
        met["shared lift"] += ((np.array(rewards) > 0).sum(1) > 1).sum()
        met["termination"] += ours.terminated.numpy().sum()
        for original in originals:
            met["shared cell"] += len({p.position for p in original.players}) < len(env.agents)
    if len(env.agents) > 2:
        assert min(met.values()) > 0, met


@pytest.mark.parametrize("name", ["Foraging-8x8-2p-2f-coop-v3", "Foraging-2s-15x15-4p-3f-v3"])
def test_an_id_has_the_originals_parameters(name):
    theirs, task = gymnasium.spec(name).kwargs, mpe_envs.catalog.build(name)
    assert theirs["field_size"] == (task.size, task.size)
    assert theirs["sight"] == (task.sight or task.size)
    assert (theirs["players"], theirs["max_num_food"]) == (task.agents, task.foods)
    assert (theirs["force_coop"], theirs["max_episode_steps"]) == (task.coop, task.episode_length)


# The second grid often has no room for all of its foods.
@pytest.mark.parametrize("name", ["Foraging-7x7-4p-3f-v3", "Foraging-5x5-4p-3f-coop-v3"])
def test_starts_have_the_originals_distribution(name, assert_same_distribution):
    env = mpe_envs.make(name, 20_000)
    ours = env.reset(0)[1].observation.numpy()[:, 0]
    original, theirs = original_of(env.scenario), []
    for seed in range(1000 if "7x7" in name else 300):
        for player in original.players:
            player.position = None
        theirs.append(original.reset(seed=seed)[0][0])

    def features(seen):
        row, column, level = seen.reshape(len(seen), -1, 3).T
        steps = np.abs(row[:, None] - row) + np.abs(column[:, None] - column)
        levels_together = level[0] * 10 + level[3:].sum(0)
        return [*row, *column, *level, levels_together, *steps[np.triu_indices(len(row), 1)]]

    assert_same_distribution(features(ours), features(np.array(theirs)))


def test_version_1_has_no_food_that_needs_the_whole_team():
    state, _ = mpe_envs.make("Foraging-10x10-3p-5f-v1", 3000).reset(0)
    team, foods = state.level.numpy().sum(0), state.food_level.numpy()
    for strength in range(3, 7):
        shares = np.bincount(foods[:, team == strength].ravel()) / (5 * (team == strength).sum())
        np.testing.assert_allclose(shares, [0, *[1 / (strength - 1)] * (strength - 1)], atol=0.04)


def test_the_widest_grid_keeps_foods_apart():
    state, _ = mpe_envs.make("Foraging-30x30-2p-30f-coop-v1", 200).reset(0)
    row, column = state.food_row.numpy(), state.food_column.numpy()
    assert set(row.flat) == set(column.flat) == set(range(1, 29))
    assert set(state.column.numpy().flat) == set(range(30))
    steps = np.abs(row[:, None] - row) + np.abs(column[:, None] - column)
    assert steps[np.triu_indices(30, 1)].min() == 3
    assert (state.food_level == state.level.numpy().sum(0)).numpy().all()


def test_the_far_corner_of_the_widest_grid_is_observed(state_of):
    env = mpe_envs.make("Foraging-30x30-2p-1f-v3")
    agents = {"agent_pos": [[29, 29], [0, 0]], "agent_level": [2, 1]}
    state = state_of(env, [agents | {"food_pos": [[28, 28]], "food_level": [6]}])
    assert env.observe(state)[0, 0].numpy().tolist() == [28, 28, 6, 29, 29, 2, 0, 0, 1]
