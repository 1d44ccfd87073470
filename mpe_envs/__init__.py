"""Batched particle environments in TensorFlow, with PettingZoo and Gymnasium adapters.

Importing this registers the Gymnasium ids. TensorFlow loads with the first environment.
"""

from mpe_envs.catalog import make, parallel_env, register_with_gymnasium, scenario_names

__all__ = ["make", "parallel_env", "scenario_names"]

register_with_gymnasium()
