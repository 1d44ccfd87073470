"""`pass` and `secret_room`, against their rules written out cell by cell."""

import math

import numpy as np
import pytest

import mpe_envs

UP, DOWN, LEFT, RIGHT = range(4)
SIZES = {"pass": 30, "secret_room": 25}


def doors_of(name, agents):
    def pressed(switch, reach):
        return any(math.dist(switch, agent) <= reach for agent in agents)

    if name == "pass":
        return int(pressed((3, 24), 4.5) or pressed((24, 3), 4.5))
    order = [((5, 20), 7), ((20, 4), 4), ((20, 12), 2), ((20, 20), 1)]
    return next((doors for switch, doors in order if pressed(switch, 1.5)), 0)


def is_open(name, x, y, doors):
    if not (0 <= x < SIZES[name] and 0 <= y < SIZES[name]):
        return False
    if name == "pass":
        return x != 15 or (doors == 1 and 12 <= y <= 18)
    if x == 12:
        return any(
            doors & bit and abs(y - middle) <= 1 for bit, middle in [(4, 4), (2, 12), (1, 20)]
        )
    return x < 12 or y not in (8, 16)


def by_the_rules(name, agents, actions):
    doors, moved = doors_of(name, agents), []
    for (x, y), action in zip(agents, actions, strict=True):
        target = [(x, y - 1), (x, y + 1), (x - 1, y), (x + 1, y)][action]
        moved.append(target if is_open(name, *target, doors) else (x, y))
    solved = all(x >= 16 if name == "pass" else x >= 14 and y <= 9 for x, y in moved)
    return [*moved[0], *moved[1], doors_of(name, moved)], solved


@pytest.mark.parametrize("name", SIZES)
def test_every_move_from_every_cell(name):
    cells = [
        cell
        for cell in np.ndindex(SIZES[name], SIZES[name])
        if is_open(name, *cell, 7 if name != "pass" else 1)
    ]
    partners = [(3, 24), (24, 3), (5, 20), (20, 4), (20, 12), (20, 20), (0, 0)]
    agents = [(cell, partner) for cell in cells for partner in partners for _ in range(4)]
    actions = np.column_stack([np.arange(len(agents)) % 4, np.arange(len(agents)) // 5 % 4])
    env = mpe_envs.make(name, len(agents))
    x, y = np.array(agents, np.int32).T
    _, ours = env.step(env.reset(0)[0]._replace(x=x, y=y), actions)
    expected = (by_the_rules(name, *case) for case in zip(agents, actions.tolist(), strict=True))
    seen, solved = map(np.array, zip(*expected, strict=True))
    np.testing.assert_array_equal(ours.observation, np.stack([seen, seen], 1))
    np.testing.assert_array_equal(ours.terminated, solved)
    np.testing.assert_array_equal(ours.reward, np.stack([solved, solved], 1))


# Each pair is a plan for one agent: (action, times). Walking into an edge or a wall is waiting.
@pytest.mark.parametrize(
    ("name", "start", "first", "second"),
    [
        (
            "pass",
            [4, 4, 3, 3, 0],
            [(DOWN, 8), (RIGHT, 26), (UP, 9), (LEFT, 2), *[(LEFT, 1), (RIGHT, 1)] * 20],
            [(DOWN, 21), (LEFT, 13), (UP, 6), (RIGHT, 40)],
        ),
        (
            "secret_room",
            [3, 3, 2, 2, 0],
            [(RIGHT, 28), *[(RIGHT, 1), (LEFT, 1)] * 20],
            [(RIGHT, 3), (DOWN, 19), (UP, 18), (RIGHT, 30)],
        ),
    ],
)
def test_taking_turns_at_the_switches_solves_it(name, start, first, second):
    env = mpe_envs.parallel_env(name)
    assert env.reset()[0]["agent_1"].tolist() == start
    plans = ([action for action, times in plan for _ in range(times)] for plan in (first, second))
    for actions in zip(*plans, strict=False):
        _, rewards, terminated, truncated, _ = env.step(dict(zip(env.agents, actions, strict=True)))
        if any(rewards.values()):
            break
    assert rewards == {"agent_0": 1, "agent_1": 1}
    assert all(terminated.values()) and not any(truncated.values()) and env.agents == []
