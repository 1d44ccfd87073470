import itertools

import numpy as np

import mpe_envs
from benchmarks import planner


def test_a_beam_that_drops_nothing_finds_the_best_of_all_plans():
    env = mpe_envs.make("cooperative_communication", 2 * 25 * 5, episode_length=4)
    state, _ = mpe_envs.make("cooperative_communication", 2).reset(0)
    found = planner.best_return(env, state, 1, np.array([1, 4]))

    pushes = 0.5 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    for world, first in enumerate([1, 4]):
        goal = state.landmarks.numpy()[state.task["goal"][0, world], :, world]
        returns = []
        for plan in itertools.product([first], *[range(5)] * 3):
            position, velocity, earned = state.position.numpy()[1, :, world], 0, 0
            for move in plan:
                velocity = 0.75 * velocity + pushes[move]
                position = position + 0.1 * velocity
                earned -= np.sum((position - goal) ** 2)
            returns.append(earned)
        np.testing.assert_allclose(found[world], max(returns), rtol=1e-5)
