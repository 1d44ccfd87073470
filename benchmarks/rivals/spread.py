"""BenchMARL's MAPPO, with its own settings, on `mpe2`'s continuous `simple_spread`."""

import contextlib
import tempfile
import time
from typing import Any

from benchmarl.algorithms import MappoConfig
from benchmarl.environments.pettingzoo.common import PettingZooClass
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from mpe2 import simple_spread_v4
from torchrl.envs import PettingZooWrapper

STEPS = 25  # of an episode, as `mpe2` has it


class Spread(PettingZooClass):
    """BenchMARL's own task names a module that PettingZoo no longer has."""

    def get_env_fun(self, num_envs: int, continuous_actions: bool, seed: int, device: Any) -> Any:
        return lambda: PettingZooWrapper(
            simple_spread_v4.parallel_env(continuous_actions=True), return_state=True, seed=seed
        )


class TimeLimit(Callback):
    """Keeps each batch's mean return per agent, and stops at the first that is played too late."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds
        self.rows: list[list[float]] = []

    def on_batch_collected(self, batch: Any) -> None:
        score = STEPS * float(batch["next", "agent", "reward"].mean())
        self.rows.append([self.experiment.total_frames, round(time.process_time(), 1), score])
        if time.process_time() > self._seconds:
            raise TimeoutError


def curve(seconds: float, seed: int) -> list[list[float]]:
    """Steps, the processor's seconds and the return, for each batch."""
    config, limit = ExperimentConfig.get_from_yaml(), TimeLimit(seconds)
    config.evaluation = config.render = config.create_json = False
    config.loggers = []
    task = Spread("SIMPLE_SPREAD", {"max_cycles": STEPS})
    parts = task, MappoConfig.get_from_yaml(), MlpConfig.get_from_yaml()
    with tempfile.TemporaryDirectory() as config.save_folder, contextlib.suppress(TimeoutError):
        Experiment(*parts, seed, config, callbacks=[limit]).run()
    return limit.rows
