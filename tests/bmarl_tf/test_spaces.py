"""Gymnasium's spaces as flat observations and numbered actions."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple, flatten

from bmarl_tf.envs.spaces import Spaces
from bmarl_tf.envs.team import Team, role_of

NESTED = Dict(
    b=Tuple([Discrete(3, start=-1), MultiBinary((2, 2))]),
    a=Dict(grid=Box(0, 255, (2, 3, 2), np.uint8), pick=MultiDiscrete([[2, 3]], start=[[4, 0]])),
    c=Box(-1, 1, ()),
)


def test_observations_are_flattened_as_gymnasium_does_even_after_storing():
    team = Team(("a",), ("a",), (Spaces.of(NESTED, Box(0, 0.3, (2,)), 4),), masks={"a": "info"})
    stored = Team.from_json(team.to_json())
    assert stored == team and stored.masks == team.masks
    NESTED.seed(0)
    for sample in (NESTED.sample() for _ in range(20)):
        np.testing.assert_allclose(stored.spaces[0].flatten(sample), flatten(NESTED, sample))


def test_bins_span_each_component():
    spaces = Spaces.of(Discrete(1), Box(np.float32([-1, 0]), np.float32([1, 10])), 3)
    assert spaces.table.tolist() == [[x, y] for x in (-1, 0, 1) for y in (0, 5, 10)]


@pytest.mark.parametrize("mask", [([0, 1], [1, 0, 1]), [0, 1, 1, 0, 1], [0, 0, 0, 1, 0, 1]])
def test_a_mask_is_per_component_joined_or_over_all_combinations(mask):
    spaces = Spaces.of(Discrete(1), MultiDiscrete([2, 3]), 0)
    assert spaces.table[spaces.legal(mask)].tolist() == [[1, 0], [1, 2]]


def test_an_empty_mask_leaves_the_first_action():
    assert Spaces.plain(1, 3).legal([0, 0, 0]).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("action", "mask", "message"),
    [
        (Discrete(3), [1, 1], r"sizes \[2\], not \[3\]"),
        (Discrete(2), [0, -np.inf], "other than 0 and 1"),
        (MultiDiscrete([2, 2]), [1, 0, 1, 0], "ambiguous"),
    ],
)
def test_a_bad_mask_is_refused(action, mask, message):
    with pytest.raises(ValueError, match=message):
        Spaces.of(Discrete(1), action, 0).legal(mask)


@pytest.mark.parametrize(
    ("observation", "action", "bins", "message"),
    [
        (Text(5), Discrete(2), 0, "no fixed size"),
        (Discrete(1), Box(0, 1, (2,)), 0, "--action_bins"),
        (Discrete(1), Box(0, np.inf, (2,)), 3, "unbounded"),
        (Discrete(1), Box(0, 1, (17,)), 5, "limit is 4,096"),
        (Discrete(1), Dict(a=Discrete(2)), 0, "use Discrete, MultiDiscrete"),
    ],
)
def test_other_spaces_are_refused_with_what_to_do(observation, action, bins, message):
    with pytest.raises(ValueError, match=message):
        Spaces.of(observation, action, bins)


def test_roles_come_from_names():
    names = ["Predator_12", "red-team 3", "car7", "light_0_1", "3", "solo"]
    roles = ["predator", "red_team", "car", "light", "agent", "solo"]
    assert list(map(role_of, names)) == roles
