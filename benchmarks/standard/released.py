"""The default learner on Python environments, in half the time that release 0.1.0 takes."""

import tempfile
import time
from pathlib import Path

import bmarl_tf
from benchmarks import released

# The episodes that release 0.1.0's BMARL+ trained for, its mean return, and the episodes to score.
TASKS = {
    "mpe2.simple_spread_v4:parallel_env": (3000, -17.0, 400),
    "pettingzoo.sisl.pursuit_v6:parallel_env": (100, -22.6, 16),
}


def released_seconds(env: str) -> float:
    flags = "--algorithm=bmarl_plus", f"--env={env}", f"--episodes={TASKS[env][0]}"
    with tempfile.TemporaryDirectory() as folder:
        return released.train(released.checkout(Path(folder)), *flags).processor_seconds


def within(env: str, seconds: float, seed: int) -> list[float]:
    """The steps taken in that time, start-up included, and then the return on fresh episodes."""
    config = bmarl_tf.Config(env=env, seed=seed, threads=1)
    with tempfile.TemporaryDirectory() as folder:
        run = bmarl_tf.train(config, folder, [lambda _: time.process_time() > seconds], False)
    return [run.step, bmarl_tf.evaluate(run, TASKS[env][2])["reward_per_episode"]]
