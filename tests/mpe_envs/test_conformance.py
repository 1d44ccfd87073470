"""PettingZoo's and Gymnasium's own checks, on every scenario and each kind of grid world."""

import warnings

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo import test as checks
from pettingzoo.utils import parallel_to_aec

import mpe_envs

GRIDS = ["Foraging-2s-8x8-2p-2f-coop-v3", "rware-tiny-2ag-v2", "pass", "secret_room"]

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.parametrize("name", [*mpe_envs.scenario_names(), *GRIDS]),
]


def test_parallel_api(name):
    checks.parallel_api_test(mpe_envs.parallel_env(name), num_cycles=60)
    checks.parallel_seed_test(lambda: mpe_envs.parallel_env(name), num_cycles=60)


def test_turn_based_api(name):
    env = mpe_envs.parallel_env(name)
    # `api_test` remarks on any team of unlike agents, unless it is on PettingZoo's own list.
    remarks = set()
    if len({space.shape for space in env.observation_spaces.values()}) > 1:
        remarks |= {
            "Agents have different observation space sizes",
            "Observations are different shapes",
        }
    if len({space.n for space in env.action_spaces.values()}) > 1:
        remarks.add("Agents have different action space sizes")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        checks.api_test(parallel_to_aec(env), num_cycles=60)
    assert {str(warning.message) for warning in caught} <= remarks


def test_gymnasium_api(name):
    check_env(gymnasium.make(mpe_envs.gymnasium_id(name)).unwrapped)
