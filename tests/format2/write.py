"""Writes runs.zip: tiny runs of format 2, each with what its policy and critic gave.

Run it from a checkout of commit 5e6fb4d:

PYTHONPATH=.:tests/support python path/to/write.py
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import bmarl_tf
from bmarl_tf.algorithms import ALGORITHMS

TINY = {"hidden_size": 4, "encoder_size": 4, "mixer_size": 4, "atoms": 5, "batch_size": 8}
TINY |= {"refit_size": 32, "episodes": 40, "warmup": 10, "log_every": 15, "buffer_size": 90}
TINY |= {"learning_rate": 0.03, "checkpoint_every": 10**6}
ROVER = {"env": "rover_tower", "env_kwargs": {"pairs": 2, "episode_length": 3}}
CHASE = {"env": "predator_prey", "env_kwargs": {"episode_length": 3}}
RUNS = {name: ROVER | {"algorithm": name} for name in ALGORITHMS} | {
    "doors_qmix": {"env": "toys:Doors", "algorithm": "qmix"},
    "shapes": {"env": "toys:Shapes", "algorithm": "bmarl_plus", "action_bins": 3},
    "shapes_maddpg": {"env": "toys:Shapes", "algorithm": "maddpg", "action_bins": 3}
    | {"share_roles": True},
    "prey": CHASE | {"algorithm": "iql"},
    "fixed": CHASE | {"algorithm": "bmarl_plus", "fixed_role": "prey", "fixed_from": "prey"},
}


def expected(run):
    """Two steps of each agent on made-up observations, some of them far from training's."""
    team, rng = run.team, np.random.default_rng(0)
    real = np.arange(team.obs_dim) < np.array(team.obs_dims)[:, None]
    seen = rng.normal(size=(2, team.size, team.obs_dim, 4)) * [0.3, 0.3, 1, 50] * real[..., None]
    seen, legal = np.float32(seen), np.tile(team.real_actions[..., None], 4)
    memory, probabilities = tf.zeros([team.size, run.behaviour.memory_size, 4]), []
    for observation in seen:
        log_policy, memory = run.behaviour(observation, legal, memory)
        probabilities.append(np.exp(log_policy))
    found = {"observation": seen, "probabilities": probabilities, "memory": memory}
    if run.config.head == "bayesian":
        action = np.ones((team.size, 4), np.int32)
        found |= run.critic.values(seen[0], legal, action, action > 0)._asdict()
    return {name: np.array(values).tolist() for name, values in found.items()}


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("runs")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, settings in RUNS.items():
            applying = bmarl_tf.Config(**settings).stored()
            tiny = {k: v for k, v in (TINY | {"warmup_steps": 0}).items() if k in applying}
            run = bmarl_tf.train(bmarl_tf.Config(**settings | tiny), name)
            Path(name, "expected.json").write_text(json.dumps(expected(run)))
            for unused in ("curve.png", ".lock", "events.out.tfevents.bmarl"):
                Path(name, unused).unlink(missing_ok=True)
        shutil.make_archive(str(archive), "zip", folder)
