"""BenchMARL's MASAC on VMAS' speaker-listener, under the settings of one of our runs."""

import tempfile
import time
from typing import Any

from benchmarl.algorithms import MasacConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from torch import nn

STEPS = 25


class Clock(Callback):
    """Notes when each round's episodes have been collected."""

    def __init__(self) -> None:
        super().__init__()
        self.times: list[float] = []

    def on_batch_collected(self, batch: Any) -> None:
        self.times.append(time.perf_counter())


def episodes_per_second(ours: dict[str, Any], rounds: int, critics: int) -> float:
    """Over `rounds` rounds of collecting and training, after five that are not timed."""
    config = ExperimentConfig.get_from_yaml()
    config.prefer_continuous_actions = False
    config.off_policy_n_envs_per_worker = ours["num_envs"]
    config.off_policy_collected_frames_per_batch = ours["num_envs"] * STEPS
    config.off_policy_n_optimizer_steps = round(ours["num_envs"] * ours["updates_per_episode"])
    config.off_policy_train_batch_size = ours["batch_size"]
    config.max_n_iters, config.max_n_frames = rounds + 6, None
    # Everything that costs time and is not training is off.
    config.evaluation = config.render = config.create_json = config.clip_grad_norm = False
    config.clip_grad_val, config.loggers = None, []

    task = VmasTask.SIMPLE_SPEAKER_LISTENER.get_from_yaml()
    task.config["max_steps"] = STEPS
    algorithm = MasacConfig.get_from_yaml()
    algorithm.num_qvalue_nets = critics
    model = MlpConfig(
        num_cells=[ours["hidden_size"]] * 2, layer_class=nn.Linear, activation_class=nn.ReLU
    )
    clock = Clock()
    with tempfile.TemporaryDirectory() as config.save_folder:
        Experiment(task, algorithm, model, 0, config, callbacks=[clock]).run()
    return rounds * ours["num_envs"] / (clock.times[-1] - clock.times[5])
