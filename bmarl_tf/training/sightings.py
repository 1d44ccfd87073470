"""A uniform sample of all that the agents saw in training. N counts agents."""

import numpy as np

from bmarl_tf.envs.team import Team
from bmarl_tf.state import Arrays
from bmarl_tf.training.trajectory import Trajectory

_MOST_STEPS, _FEWEST_STEPS, _BYTES = 4096, 8, 2**23


class Sightings:
    """A reservoir of steps: `observation` [steps, N, row_size] as stored, `acted` [steps, N]."""

    def __init__(self, team: Team) -> None:
        size = np.clip(_BYTES // team.step_bytes, _FEWEST_STEPS, _MOST_STEPS)
        self._observation = np.zeros((size, team.size, team.row_size), team.row_dtype)
        self._acted, self._seen = np.zeros((size, team.size), bool), 0

    def add(self, trajectory: Trajectory, rng: np.random.Generator) -> None:
        acted, size = trajectory.acted, len(self._acted)
        row, copy = np.nonzero(acted.any(2))
        numbers, self._seen = self._seen + np.arange(len(row)), self._seen + len(row)
        place = np.where(numbers < size, numbers, rng.integers(numbers + 1))
        row, copy, place = (values[place < size] for values in (row, copy, place))
        self._observation[place], self._acted[place] = (
            trajectory.observation[row, copy],
            acted[row, copy],
        )

    def state(self) -> Arrays:
        held = {"observation": self._observation, "acted": self._acted}
        return {k: x[: self._seen].copy() for k, x in held.items()} | {"seen": np.array(self._seen)}

    def restore(self, saved: Arrays) -> None:
        """A run of format 2 has none, and starts its sample when it is resumed."""
        if seen := int(saved.get("seen", 0)):
            self._observation[:seen], self._acted[:seen] = saved["observation"], saved["acted"]
            self._seen = seen
