"""What a rollout gives to an algorithm. T counts rows, C copies and N agents."""

from typing import NamedTuple

import numpy as np

from bmarl_tf.envs.env import TimeStep


class Trajectory(NamedTuple):
    """Row t holds what each copy showed, what its agents did, and what that earned.

    An episode of L steps takes L + 1 rows. The last is `final`: it holds the observation to
    bootstrap from after a truncation, and nobody acts in it. The row after it starts an episode.
    """

    observation: np.ndarray  # float32 [T, C, N, obs_dim], raw; bytes with pictures: see `packing`
    legal: np.ndarray  # bool [T, C, N, actions]; for a fixed role, only its policy's action
    present: np.ndarray  # bool [T, C, N]: the observation is real
    global_state: np.ndarray  # float32 [T, C, state_size]
    final: np.ndarray  # bool [T, C]
    step: np.ndarray  # int32 [T, C]: steps so far in the episode
    info: np.ndarray  # float32 [T, C, infos], where `final`
    memory: np.ndarray  # float32 [T, C, N, memory_size], before acting
    action: np.ndarray  # int32 [T, C, N]; -1 for those who wait, have left or are yet to join
    components: np.ndarray  # float32 [T, C, N, components], where actions are not one number
    log_prob: np.ndarray  # float32 [T, C, N], of the action
    entropy: np.ndarray  # float32 [T, C, N], of the policy
    reward: np.ndarray  # float32 [T, C, N], to learn from; it may come to one who did not act
    raw_reward: np.ndarray  # float32 [T, C, N], the environment's own
    terminated: np.ndarray  # bool [T, C, N]
    after: TimeStep  # what the copies show after the last row
    memory_after: np.ndarray  # float32 [C, N, memory_size]

    @property
    def acted(self) -> np.ndarray:
        """bool [T, C, N]."""
        return self.action >= 0

    def through(self, name: str) -> np.ndarray:
        """The memory, or a field that `after` has too, with one more row: [T + 1, ...]."""
        last = self.memory_after if name == "memory" else getattr(self.after, name)
        return np.concatenate([getattr(self, name), last[None]])

    def with_memory_size(self, size: int) -> "Trajectory":
        """As a policy with that much memory sees it. Another run's agents may have more or less."""

        def fitted(memory: np.ndarray) -> np.ndarray:
            padding = [(0, 0)] * (memory.ndim - 1) + [(0, max(size - memory.shape[-1], 0))]
            return np.pad(memory[..., :size], padding)

        if size == self.memory.shape[-1]:
            return self
        return self._replace(memory=fitted(self.memory), memory_after=fitted(self.memory_after))
