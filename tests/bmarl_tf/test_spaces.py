"""Gymnasium's spaces as flat observations and actions."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple, flatten

from bmarl_tf.envs.actions import Actions
from bmarl_tf.envs.masks import legal_slots
from bmarl_tf.envs.packing import packed, unpacked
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
    assert spaces.actions.tables[0].tolist() == [[x, y] for x in (-1, 0, 1) for y in (0, 5, 10)]


@pytest.mark.parametrize("mask", [([0, 1], [1, 0, 1]), [0, 1, 1, 0, 1], [0, 0, 0, 1, 0, 1]])
def test_a_mask_is_per_component_joined_or_over_all_combinations(mask):
    actions = Actions.of(MultiDiscrete([2, 3]))
    assert actions.tables[0][legal_slots(actions, mask)].tolist() == [[1, 0], [1, 2]]
    assert legal_slots(Actions.of(MultiDiscrete([2, 3]), 0, True), mask).tolist() == [0, 1, 1, 0, 1]


def test_a_mask_that_ties_factored_choices_is_refused():
    with pytest.raises(ValueError, match="--factored_actions=false"):
        legal_slots(Actions.of(MultiDiscrete([2, 3]), 0, True), [1, 0, 0, 0, 0, 1])


def test_masks_go_by_key_and_a_missing_key_allows_all():
    actions = Actions.of(Dict(a=Discrete(2), b=Box(0, 1, (1,)), c=Tuple([Discrete(3)] * 2)))
    legal = legal_slots(actions, {"b": None, "c": (None, [0, 0, 1])})
    assert legal.tolist() == [1, 1, 1, 1, 1, 0, 0, 1, 1]
    with pytest.raises(ValueError, match=r"action_mask\['a'\] has sizes \[3\], not \[2\]"):
        legal_slots(actions, {"a": [1, 1, 1]})
    with pytest.raises(ValueError, match=r"has the key 'A'; the action has .'a', 'b', 'c'"):
        legal_slots(actions, {"A": [1, 0]})
    with pytest.raises(ValueError, match="is a dictionary, but that action is not"):
        legal_slots(Actions.of(Discrete(2)), {"a": [1, 1]})


@pytest.mark.parametrize(
    "space",
    [
        Box(
            np.array([0.1, -np.inf, 3, -np.inf, 2]),
            np.array([0.3, np.inf, np.inf, -2, 2]),
            None,
            "d",
        ),
        Box(-3.4e38, 3.4e38, ()),
        Box(-2, 7, (2, 2), np.int8),
        Box(0, np.inf, (9,), np.int32),
        MultiBinary((4, 5)),
        Tuple([Dict({7: Discrete(3, start=-1), 8: Box(0, 40, (2,))}), MultiDiscrete([[2, 9]])]),
    ],
)
def test_any_row_is_an_action_of_the_space_and_comes_back(space):
    team = Team(("a",), ("a",), (Spaces.of(Discrete(1), space),))
    actions, rng = Team.from_json(team.to_json()).spaces[0].actions, np.random.default_rng(0)
    for spread in (0.5, 3, 1e4):
        row = [*map(rng.integers, actions.sizes), *rng.normal(0, spread, actions.continuous)]
        [action] = actions.decode(np.array([row]))
        assert space.contains(action)
        [again] = actions.decode(actions.encode(action)[None])
        np.testing.assert_allclose(flatten(space, again), flatten(space, action), 1e-4, 1e-4)


def test_an_action_outside_the_space_is_refused():
    for wrong in ([0, 41], [0], "text", [0, np.nan]):
        with pytest.raises(ValueError, match="not one of its own"):
            Actions.of(Box(0, 40, (2,))).encode(wrong)


@pytest.mark.parametrize(
    ("shape", "dtype", "picture"),
    [
        ((16, 16), "uint8", True),
        ((3, 20, 16), "float32", True),
        ((4, 84, 84, 3), "uint8", True),
        ((15, 84, 3), "uint8", False),
        ((20, 20), "float32", False),
        ((128,), "uint8", False),
    ],
)
def test_which_boxes_are_pictures(shape, dtype, picture):
    [leaf] = Spaces.of(Box(0, 255, shape, dtype), Discrete(2)).leaves
    assert leaf.picture == dtype * picture


def test_pixels_take_a_byte_each_beside_vectors_that_lose_nothing():
    seen = [Dict(a=Box(-9, 9, (3,)), b=Box(0, 255, (16, 17), np.uint8), c=Discrete(2)), NESTED]
    team = Team(("a", "b"), ("a", "b"), tuple(Spaces.of(own, Discrete(2)) for own in seen))
    assert team.row_size == 4 * 3 + 16 * 17 + 4 * 2
    stored = np.zeros((1, 2, team.row_size), np.uint8)
    expected = np.zeros((1, 2, team.obs_dim), np.float32)
    for i, (space, own) in enumerate(zip(seen, team.spaces, strict=True)):
        space.seed(0)
        stored[0, i, : own.obs_bytes] = own.flatten(sample := space.sample(), packed=True)
        expected[0, i, : own.obs_dim] = flatten(space, sample)
    np.testing.assert_array_equal(unpacked(tf.constant(stored), team), expected)
    np.testing.assert_array_equal(packed(tf.constant(expected), team), stored)


def test_an_empty_mask_leaves_the_first_action():
    assert legal_slots(Actions.plain(3), [0, 0, 0]).tolist() == [True, False, False]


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
        legal_slots(Actions.of(action), mask)


@pytest.mark.parametrize(
    ("observation", "action", "bins", "message"),
    [
        (Text(5), Discrete(2), 0, "no fixed size"),
        (Discrete(1), Box(0, np.inf, (2,)), 3, "unbounded"),
        (Discrete(1), Discrete(10**9), 0, "limit of 65,536"),
        (Discrete(1), Dict(a=Text(2)), 0, "use Discrete, MultiDiscrete"),
    ],
)
def test_other_spaces_are_refused_with_what_to_do(observation, action, bins, message):
    with pytest.raises(ValueError, match=message):
        Spaces.of(observation, action, bins)


def test_roles_come_from_names():
    names = ["Predator_12", "red-team 3", "car7", "light_0_1", "3", "solo"]
    roles = ["predator", "red_team", "car", "light", "agent", "solo"]
    assert list(map(role_of, names)) == roles
