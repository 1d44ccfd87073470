"""Builds the parts of a run directly, for tests that look inside."""

import numpy as np
import pytest

from bmarl_tf import Config, seeds
from bmarl_tf.envs.env import TimeStep
from bmarl_tf.envs.make import make_env
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.training.loop import Loop
from bmarl_tf.training.trajectory import Trajectory

SMALL = {"hidden_size": 32, "encoder_size": 16, "batch_size": 64, "refit_size": 512}


def long_but(names, *quick):
    """Parameters for `names`, of which `make test` leaves all but `quick` to `make test-long`."""
    return [pytest.param(name, marks=[pytest.mark.long] * (name not in quick)) for name in names]


def small(algorithm="bmarl_plus", **settings):
    """The algorithm's own defaults, with small networks."""
    applying = Config(algorithm=algorithm).stored()
    return Config(algorithm=algorithm, **{k: SMALL[k] for k in SMALL if k in applying} | settings)


def algorithm_of(config, team):
    with seeds.initial_weights(config.seed):
        return config.build("algorithm", team)


def loop_of(config):
    env = make_env(config.of(EnvSettings))
    return Loop(env, algorithm_of(config, env.team), config.seed)


def trajectory(action, reward, final, terminated=False, observation=None):
    """One copy's rows. `action`, `reward` and `terminated` are [T, N], and `final` is [T].

    An observation is the row's number, unless they are given.
    """
    action, final = np.int32(action)[:, None], np.array(final, bool)[:, None]
    count, _, agents = action.shape
    step = np.zeros((count, 1), np.int32)
    for row in range(1, count):
        step[row] = 0 if final[row - 1] else step[row - 1] + 1
    terminated = np.broadcast_to(np.array(terminated, bool), (count, agents))[:, None]
    numbers = np.float32(np.arange(count) if observation is None else observation)
    fields = dict.fromkeys(Trajectory._fields) | {
        "observation": np.tile(numbers[:, None, None, None], (1, 1, agents, 1)),
        "legal": np.ones((count, 1, agents, 2), bool),
        "present": (action >= 0) | (final[..., None] & ~np.roll(terminated, 1, 0)),
        "global_state": np.zeros((count, 1, 0), np.float32),
        "final": final,
        "step": step,
        "action": action,
        "components": np.zeros((count, 1, agents, 0), np.float32),
        "reward": np.float32(reward)[:, None],
        "terminated": terminated,
        "memory": np.zeros((count, 1, agents, 0), np.float32),
    }
    after = {"present": action[-1] >= 0, "final": np.zeros(1, bool)}
    fields["after"] = TimeStep(**dict.fromkeys(TimeStep._fields) | after)
    return Trajectory(**fields)


def same_metrics(first, second):
    np.testing.assert_equal(first.metrics | {"seconds": 0}, second.metrics | {"seconds": 0})
