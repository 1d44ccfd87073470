"""The default learner's side of the race with BenchMARL on continuous `simple_spread`."""

import tempfile
import time

import bmarl_tf
from bmarl_tf.training.metrics import recent_mean

OUR_SECONDS, THEIR_SECONDS = 120, 600
_EPISODES = 240  # as in a batch of BenchMARL's


def ours(seed: int) -> list[float]:
    """The steps taken in time, start-up included, and the return of the last episodes."""
    config = bmarl_tf.Config(
        env="mpe2.simple_spread_v4:parallel_env",
        env_kwargs={"continuous_actions": True},
        log_every=20,
        seed=seed,
        threads=1,
    )
    with tempfile.TemporaryDirectory() as folder:
        run = bmarl_tf.train(config, folder, [lambda _: time.process_time() > OUR_SECONDS], False)
    return [run.step, recent_mean(run.metrics, "reward_per_episode", _EPISODES)[0]]
