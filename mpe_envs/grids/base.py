"""What the grid worlds' batched environments have in common."""

from typing import Any

import numpy as np
import tensorflow as tf

from mpe_envs.env import BatchedEnv, State, TaskT


class GridEnv(BatchedEnv[TaskT, State]):
    """A team of alike agents: `agent_0`, `agent_1` and so on."""

    def __init__(
        self, scenario: TaskT, batch_size: int, agents: int, n_actions: int, obs_dim: int
    ) -> None:
        super().__init__(scenario, batch_size, {"agent": agents})
        self.n_actions = [n_actions] * agents
        self._set_obs_dims([obs_dim] * agents)


def first_step(batch: int) -> dict[str, tf.Tensor]:
    """The `step` and `valid` fields of a new state."""
    return {"step": tf.zeros([batch], tf.int32), "valid": tf.ones([batch], tf.bool)}


def one_world(state: Any, index: int) -> Any:
    """World `index` of a state, in NumPy arrays without the batch axis."""
    return tf.nest.map_structure(lambda values: np.asarray(values)[..., index], state)
