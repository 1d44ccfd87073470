"""The newest rows of the rollouts, and the transitions drawn from them. N counts agents.

Replay lives in NumPy, so it grows without recompiling anything and leaves a GPU's memory free.
Row number r is row r // copies of copy r % copies, counted from the start of the run.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bmarl_tf.envs.team import Team
from bmarl_tf.training.trajectory import Trajectory

FIELDS = (
    *("observation", "legal", "present", "global_state", "step", "final"),
    *("action", "components", "reward", "terminated", "memory"),
)
LATER = ("observation", "legal", "present", "components")  # each agent's own, after its turns
_SEGMENT_BYTES = 2**24
_GROWTH = 1.02
_REDRAWS = 20

# The numbers of a segment's first row and of the one after its last, and its arrays.
Segments = Iterator[tuple[tuple[int, int], dict[str, np.ndarray]]]


class Returns(NamedTuple):
    """Up to `n_step` of each agent's turns, from some rows on. Each is [..., N]."""

    counted: np.ndarray  # bool: the agent acted in the row, and what that earned is known
    reward: np.ndarray  # the discounted sum
    discount: np.ndarray  # of the value that follows; 0 after termination
    end: np.ndarray  # the number of the row that this value is of


class Transitions(NamedTuple):
    """Each is [batch, N, ...]. The `next_` fields are those after the agent's `n_step` turns."""

    observation: np.ndarray
    legal: np.ndarray
    action: np.ndarray  # int32; -1 for those who did not act
    components: np.ndarray
    counted: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    memory: np.ndarray  # before acting
    global_state: np.ndarray  # [batch, size]
    next_observation: np.ndarray
    next_legal: np.ndarray
    next_components: np.ndarray  # what a fixed role then does
    next_present: np.ndarray
    next_memory: np.ndarray
    next_global_state: np.ndarray

    def now(self) -> dict[str, Any]:
        """A critic's inputs."""
        return self._asdict() | {"present": self.action >= 0}

    def later(self, **action: Any) -> dict[str, Any]:
        """The same after the turns, if the agents then take the `action` that is given."""
        fields = self._asdict().items()
        return {k.removeprefix("next_"): x for k, x in fields if "next_" in k} | action


class Replay:
    """A ring of up to `capacity` rows for each copy.

    An agent's turn stays open until it next acts or its episode ends, and collects the rewards
    that arrive meanwhile. If `as_team`, turns are those of the team as one agent, whose reward is
    the agents' mean. Memories are kept only `with_memory`, as in training they go stale.
    """

    def __init__(
        self,
        team: Team,
        copies: int,
        capacity: int,
        as_team: bool = False,
        with_memory: bool = False,
    ) -> None:
        self._team, self._copies, self._as_team = team, copies, as_team
        self._with_memory = with_memory
        self._size, self._takers = capacity * copies, 1 if as_team else team.size
        self.clear()

    def clear(self) -> None:
        self._rows: dict[str, np.ndarray] = {}
        self._latest = np.full((self._copies, self._takers), -1)  # the row of each open turn
        self.oldest = self.end = 0  # the numbers of the first row held and of the next to come
        self.steps = 0  # the rows held in which someone acted

    def add(self, trajectory: Trajectory) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the agent, the reward and the termination of each turn that this closes."""
        new = {name: getattr(trajectory, name) for name in FIELDS}
        if not self._with_memory:
            new["memory"] = new["memory"][..., :0]
        return self.refill(self.end, new)

    def refill(
        self, start: int, new: Mapping[str, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `add`, for the `FIELDS` [T, copies, ...] of the rows from number `start` on."""
        acted: Any = new["action"] >= 0
        reward, terminated = new["reward"], new["terminated"]
        final = new["final"][..., None]
        if self._as_team:
            acted, reward = acted.any(2)[..., None], reward.mean(2, keepdims=True)
            terminated = final & ~new["present"].any(2, keepdims=True)
        numbers = start + np.arange(final.size).reshape(final.shape)
        turns = {"acted": acted, "collected": 0 * reward, "ends": np.zeros_like(acted)}
        self._write(start, {**new, **turns, "gap": np.zeros(acted.shape, np.int32)})

        # A final row closes turns too, and then owns what comes before an agent's first action.
        closes = acted | final
        latest = np.maximum.accumulate([self._latest, *np.where(closes, numbers, -1)])
        before, owner, self._latest = latest[:-1], latest[1:], latest[-1]
        turn = {name: self._rows[name].reshape(-1) for name in (*turns, "gap")}
        held = owner >= self.oldest
        np.add.at(turn["collected"], self._cells(owner)[held], reward[held])
        ended = np.where(final, before, owner)
        turn["ends"][self._cells(ended)[terminated & (ended >= self.oldest)]] = True
        closes &= before >= self.oldest
        closes[closes] = turn["acted"][self._cells(before)[closes]]
        cells = self._cells(before)[closes]
        turn["gap"][cells] = (numbers - before)[closes]
        return cells % self._takers, turn["collected"][cells], turn["ends"][cells]

    def take(self, name: str, rows: np.ndarray) -> np.ndarray:
        """One of the `FIELDS`, for the row numbers `rows`."""
        return self._rows[name].take(rows % self._size, 0)

    def newest(self, rows: np.ndarray, share: float) -> np.ndarray:
        """Whether each of `rows` is within the newest `share` of those held."""
        return self.end - rows <= share * (self.end - self.oldest)

    def draw(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """Row numbers, uniform with replacement among those that hold a closed turn."""
        rows = rng.integers(self.oldest, self.end, shape)
        void = np.arange(rows.size)
        for _ in range(_REDRAWS):  # Any that are left count for nothing.
            if not len(void := void[~self.take("gap", rows.flat[void]).any(-1)]):
                break
            rows.flat[void] = rng.integers(self.oldest, self.end, len(void))
        return rows

    def returns(
        self, rows: np.ndarray, gamma: float, n_step: Any, last: np.ndarray | None = None
    ) -> Returns:
        """Follows each agent's turns from `rows`, and bootstraps from no row after `last`.

        `n_step` is a number, or one for each row.
        """
        end = np.repeat(rows[..., None], self._takers, -1)
        reward, discount = np.zeros(end.shape, "f"), np.ones(end.shape, "f")
        going, counted = np.ones(end.shape, bool), np.zeros(end.shape, bool)
        for turn in range(np.max(n_step)):
            going &= turn < np.expand_dims(n_step, -1)
            cells = self._cells(end)
            gap, collected, ends = (self._rows[k].take(cells) for k in ("gap", "collected", "ends"))
            # A terminal turn counts at once, as the episode's end may be far off.
            going &= ends | ((gap > 0) & (last is None or end + gap <= last[..., None]))
            counted |= going
            reward += going * discount * collected
            discount *= np.where(going, np.float32(gamma) * ~ends, 1)
            going &= ~ends
            end += going * gap
        # Agents with no value to bootstrap are seen as they are when the others' turns come.
        end = np.where(counted & (discount > 0), end, end.max(-1, keepdims=True))
        return Returns(counted, reward, discount, end)

    def transitions(self, rows: np.ndarray, gamma: float, n_step: Any) -> Transitions:
        counted, reward, discount, end = self.returns(rows, gamma, n_step)
        slots, agents = end % self._size, np.arange(self._takers)
        now = ("observation", "legal", "action", "components", "memory", "global_state")
        later = {k: self._rows[k][slots, agents] for k in (*LATER, "memory")}
        later["present"] |= counted & (discount > 0)
        later["global_state"] = self.take("global_state", end.max(-1))
        return Transitions(
            counted=counted,
            reward=reward,
            discount=discount,
            **{name: self.take(name, rows) for name in now},
            **{f"next_{name}": values for name, values in later.items()},
        )

    def segments(self, start: int) -> Segments:
        """Copies of the rows from number `start` on, in pieces for `refill`."""
        size = self._copies * max(1, _SEGMENT_BYTES // (self._copies * self._team.step_bytes))
        for first in range(max(start, self.oldest), self.end, size):
            rows = np.arange(first, min(first + size, self.end)).reshape(-1, self._copies)
            yield (first, first + rows.size), {name: self.take(name, rows) for name in FIELDS}

    def _cells(self, rows: np.ndarray) -> np.ndarray:
        """Row numbers [..., N] -> flat indices into arrays of [rows, N]."""
        return rows % self._size * self._takers + np.arange(self._takers)

    def _write(self, start: int, new: Mapping[str, np.ndarray]) -> None:
        if not self._rows:  # A checkpoint's first segment may start anywhere.
            self.oldest = start
        self.end = start + new["final"].size
        self.oldest = max(self.oldest, self.end - self._size)
        slots, needed = np.arange(start, self.end) % self._size, min(self.end, self._size)
        for name, values in new.items():
            kept = self._rows.setdefault(name, np.zeros((0, *values.shape[2:]), values.dtype))
            if len(kept) < needed:
                # In place, as a copy would briefly need twice the memory.
                grown = min(int(_GROWTH * needed), self._size)
                kept.resize((grown, *kept.shape[1:]), refcheck=False)
            if name == "acted":
                self.steps += int(values.any(-1).sum() - kept[slots].any(-1).sum())
            kept[slots] = values.reshape(len(slots), *kept.shape[1:])
