"""The warehouse against the installed `rware`."""

import collections
import itertools

import gymnasium
import networkx as nx
import numpy as np
import pytest
import rware.warehouse

import mpe_envs
from mpe_envs import catalog
from mpe_envs.grids.ops import from_board

NOOP, FORWARD, LEFT, RIGHT, TOGGLE = range(5)


def original_of(name):
    return rware.warehouse.Warehouse(**gymnasium.spec(name).kwargs)


def cells(things):
    return [(int(thing.x), int(thing.y)) for thing in things]


def start_of(original):
    return {
        "agent_pos": cells(original.agents),
        "agent_dir": [agent.dir.value for agent in original.agents],
        "carrying": [int(agent.carrying_shelf is not None) for agent in original.agents],
        "shelf_pos": cells(original.shelfs),
        "request_pos": cells(original.request_queue),
    }


def crowd(original, rng):
    """Packs the agents around the goals, and gives half of them shelves, mostly requested ones."""
    height, width = original.grid_size
    side = int(np.ceil(np.sqrt(original.n_agents + 1)))
    area = list(itertools.product(range(width // 2 - 2, width)[:side], range(height)[-side:]))
    loads = [*original.request_queue[:-1], *rng.permutation(original.shelfs)]
    for agent, cell in zip(original.agents, rng.permutation(area), strict=False):
        agent.x, agent.y = map(int, cell)
    for agent, shelf in zip(original.agents, dict.fromkeys(loads), strict=False):
        if original.highways[agent.y, agent.x] and rng.random() < 0.5:
            agent.carrying_shelf, shelf.x, shelf.y = shelf, agent.x, agent.y
    original._recalc_grid()


class Requests:
    """Stands in for the original's generator, so that it requests the shelves that ours did."""

    def __init__(self, original, ours, deliveries):
        self.original, self.relayed = original, deliveries == 2
        self.wanted = {(x, y) for y, x in np.argwhere(from_board(ours, original.grid_size[1]))}

    def choice(self, candidates):
        first, second = self.original.goals
        by_cell = dict(zip(cells(candidates), candidates, strict=True))
        new = [cell for cell in by_cell if cell in self.wanted]
        # Two deliveries, though the second goal's shelf was not requested: it just has been.
        if self.relayed and second in by_cell and first not in by_cell:
            self.relayed = False
            return by_cell[second]
        return by_cell[min(new, key=lambda cell: cell != first)]


@pytest.fixture
def ordered_sets(monkeypatch):
    """Makes networkx list a component's cells in the graph's order, not in a set's."""

    def subgraph(graph, component):
        return nx.subgraph_view(graph, filter_node=lambda cell: cell in component)

    monkeypatch.setattr(nx.DiGraph, "subgraph", subgraph)


def play_both(state_of, name, copies, steps):
    """Checks every step of crowded episodes, and counts what happened in them."""
    env, rng, met = mpe_envs.make(name, copies), np.random.default_rng(0), collections.Counter()
    originals = [original_of(name) for _ in range(copies)]
    for seed, original in enumerate(originals):
        original.reset(seed=seed)
        crowd(original, rng)
    state = state_of(env, map(start_of, originals))
    for _ in range(steps):
        actions = rng.choice(5, (copies, len(env.agents)), p=[0.02, 0.6, 0.13, 0.13, 0.12])
        state, ours = env.step(state, actions)
        seen, rewards, requests = (
            ours.observation.numpy(),
            ours.reward.numpy(),
            state.requests.numpy(),
        )
        for i, original in enumerate(originals):
            before, queue = start_of(original), list(original.request_queue)
            original.np_random = Requests(original, requests[:, i], rewards[i].sum())
            their_seen, their_rewards, *_ = original.step(actions[i])
            np.testing.assert_array_equal(seen[i], their_seen)
            np.testing.assert_array_equal(rewards[i], their_rewards)
            assert set(cells(original.request_queue)) == original.np_random.wanted
            after = start_of(original)
            moves = {
                a: b for a, b in zip(before["agent_pos"], after["agent_pos"], strict=True) if a != b
            }
            met["delivery"] += queue != original.request_queue
            met["two deliveries"] += sum(their_rewards) == 2
            met["queue"] += bool(set(moves) & set(moves.values()))
            met["ring"] += any(nx.simple_cycles(nx.DiGraph(list(moves.items()))))
            met["pick-up"] += sum(after["carrying"]) > sum(before["carrying"])
            met["put-down"] += sum(after["carrying"]) < sum(before["carrying"])
    assert not ours.terminated.numpy().any()
    return met


def test_a_small_team_matches_the_original(state_of):
    met = play_both(state_of, "rware-small-3ag-easy-v2", 40, 25)
    assert all(met[event] for event in ("delivery", "queue", "pick-up", "put-down")), met


def test_a_crowd_matches_the_original_but_for_set_order(state_of, ordered_sets):
    met = play_both(state_of, "rware-tiny-15ag-v2", 120, 6)
    assert min(met.values()) > 0, met


def test_a_tie_between_two_queues_goes_as_in_the_original(state_of):
    name, right, left = "rware-tiny-4ag-v2", 3, 2
    orders = list(itertools.permutations([(2, right), (3, right), (5, left), (6, left)]))
    env, original = mpe_envs.make(name, len(orders)), original_of(name)
    starts, theirs = [], []
    for order in orders:
        original.reset(seed=0)
        for agent, (x, direction) in zip(original.agents, order, strict=True):
            agent.x, agent.y, agent.dir = x, 0, rware.warehouse.Direction(direction)
        original._recalc_grid()
        starts.append(start_of(original))
        theirs.append(original.step([FORWARD] * 4)[0])
    _, ours = env.step(state_of(env, starts), [[FORWARD] * 4] * len(orders))
    np.testing.assert_array_equal(ours.observation, theirs)


def test_every_id_has_the_originals_layout_and_requests():
    for layout, agents, level in itertools.product(
        ["tiny", "small", "medium", "large"], [1, 7], ["", "-easy", "-hard"]
    ):
        name = f"rware-{layout}-{agents}ag{level}-v2"
        task, original = catalog.build(name), original_of(name)
        np.testing.assert_array_equal(task.racks, original.highways == 0)
        assert task.goals == [goal[::-1] for goal in original.goals]
        assert task.requests == original.request_queue_size
        assert task.episode_length == original.max_steps


def test_starts_have_the_originals_distribution(assert_same_distribution):
    name = "rware-tiny-3ag-v2"
    env, original = mpe_envs.make(name, 10_000), original_of(name)
    state, _ = env.reset(0)
    requested = np.array([from_board(board, 10) for board in state.requests.numpy().T])
    requests = np.argwhere(requested)[:, :0:-1].reshape(-1, 3, 2)
    ours = np.stack([state.column, state.row]).T, state.direction.numpy().T, requests
    starts = [start_of(original) for seed in range(1000) if original.reset(seed=seed)]
    for start in starts:
        start["request_pos"].sort(key=lambda cell: cell[::-1])
    theirs = (
        np.array([s[key] for s in starts]) for key in ("agent_pos", "agent_dir", "request_pos")
    )

    def features(agents, directions, requests):
        places = np.concatenate([agents, requests], 1)
        steps = np.abs(places[:, :, None] - places[:, None]).sum(-1).T
        return [*places.reshape(len(places), -1).T, *directions.T, *steps[np.triu_indices(6, 1)]]

    assert_same_distribution(features(*ours), features(*theirs))
    assert np.min(features(*ours)[15]) > 0  # the first two agents never share a cell


def test_the_next_request_is_any_other_shelf_alike(state_of):
    env = mpe_envs.make("rware-tiny-1ag-v2", 6200)
    shelves = [(4, 10), *np.argwhere(env.scenario.racks)[1:, ::-1]]
    start = {"agent_pos": [(4, 10)], "agent_dir": [0], "carrying": [1], "shelf_pos": shelves}
    state = state_of(env, [start | {"request_pos": [(4, 10)]}])
    draws = []
    for step in (0, 1):
        after, timestep = env.step(state._replace(step=state.step + step), [[NOOP]] * 6200)
        assert (timestep.reward == 1).numpy().all()
        draws.append([from_board(board, 10).argmax() for board in after.requests.numpy().T])
    counts = collections.Counter(draws[0])
    assert set(counts) == {10 * y + x for x, y in shelves[1:]}
    assert all(150 < count < 250 for count in counts.values())
    assert np.mean(np.equal(*draws)) == pytest.approx(1 / 31, abs=0.01)
