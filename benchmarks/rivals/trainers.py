"""BenchMARL's trainers on VMAS' speaker-listener, under the settings of one of our runs."""

import dataclasses
import tempfile
import time
from typing import Any

from benchmarl.algorithms import MaddpgConfig, MasacConfig, QmixConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import GruConfig, MlpConfig
from torch import nn

STEPS = 25
ALGORITHMS = {"masac": MasacConfig, "maddpg": MaddpgConfig, "qmix": QmixConfig}


class Clock(Callback):
    """Notes when each round's episodes have been collected."""

    def __init__(self) -> None:
        super().__init__()
        self.times: list[float] = []

    def on_batch_collected(self, batch: Any) -> None:
        self.times.append(time.perf_counter())


def episodes_per_second(
    ours: dict[str, Any], rounds: int, name: str, options: dict[str, Any]
) -> float:
    """Over `rounds` rounds of collecting and training, after five that are not timed."""
    config = ExperimentConfig.get_from_yaml()
    config.prefer_continuous_actions = False  # Its MADDPG has only continuous ones.
    config.off_policy_n_envs_per_worker = ours["num_envs"]
    config.off_policy_collected_frames_per_batch = ours["num_envs"] * STEPS
    config.off_policy_n_optimizer_steps = round(ours["num_envs"] * ours["updates_per_episode"])
    config.off_policy_train_batch_size = ours.get("batch_size") or ours["batch_episodes"] * STEPS
    config.max_n_iters, config.max_n_frames = rounds + 6, None
    # Everything that costs time and is not training is off.
    config.evaluation = config.render = config.create_json = config.clip_grad_norm = False
    config.clip_grad_val, config.loggers = None, []

    task = VmasTask.SIMPLE_SPEAKER_LISTENER.get_from_yaml()
    task.config["max_steps"] = STEPS
    recurrent, width = options.pop("recurrent", False), ours["hidden_size"]
    algorithm = dataclasses.replace(ALGORITHMS[name].get_from_yaml(), **options)
    model = MlpConfig(num_cells=[width] * 2, layer_class=nn.Linear, activation_class=nn.ReLU)
    if recurrent:
        model = GruConfig.get_from_yaml()
        model.hidden_size, model.mlp_num_cells, model.mlp_activation_class = width, [width], nn.ReLU
    clock = Clock()
    with tempfile.TemporaryDirectory() as config.save_folder:
        Experiment(task, algorithm, model, 0, config, callbacks=[clock]).run()
    return rounds * ours["num_envs"] / (clock.times[-1] - clock.times[5])
