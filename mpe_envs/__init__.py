"""Batched particle and grid worlds in TensorFlow, with PettingZoo and Gymnasium adapters.

Importing this registers the Gymnasium ids. TensorFlow loads with the first environment.
"""

from mpe_envs.api import gymnasium_id, parallel_env, register_with_gymnasium
from mpe_envs.catalog import make, scenario_names

__all__ = ["gymnasium_id", "make", "parallel_env", "scenario_names"]

register_with_gymnasium()
