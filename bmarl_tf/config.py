"""Every setting of a run, with its default, range and help. It does not load TensorFlow."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from bmarl_tf.settings import Settings, setting
from mpe_envs import catalog

# Each algorithm is the one learner under its own defaults. Those declared below are the paper's.
ALGORITHMS: dict[str, dict[str, Any]] = {
    "bmarl": {},
    "bmarl_plus": {
        "learned_weights": True,
        "share_roles": True,
        "forgetting": 0.9,
        "tune_noise": True,
        "usage_bonus": 0.1,
        "decay_updates": 2000,
        "gamma": 0.9,
        "learning_rate": 3e-3,
        "tau": 0.02,
        "prior_variance": 0.1,
        "noise_variance": 0.5,
        "alpha": 0.005,
        "logit_penalty": 3e-4,
        "batch_size": 256,
        "refit_size": 1024,
        "refit_every": 30,
    },
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """What to train, and how. Flags, `run.flags` and the table in the docs come from here."""

    env: str = setting("rover_tower", "The scenario.", normalise=catalog.resolve)
    env_kwargs: dict[str, Any] = setting({}, "The scenario's parameters, as a JSON object.")
    algorithm: str = setting("bmarl", "The learning method.", choices=tuple(ALGORITHMS))
    seed: int = setting(0, "Decides every random number of the run.", 0, 2**32 - 1)
    episodes: int = setting(
        25_000, "Episodes to train for, rounded up to whole rounds.", 1, 10**8, on_resume=True
    )

    gamma: float = setting(0.99, "Discount γ.", 0, 0.9999)
    learning_rate: float = setting(5e-4, "Adam's step size, for both networks.", 1e-10, 10)
    tau: float = setting(0.005, "Share τ of the way that targets move per update.", 1e-6, 1)
    prior_variance: float = setting(0.001, "Variance σ² of the last layer's prior.", 1e-12, 1e12)
    noise_variance: float = setting(3e-4, "Variance σε² of the targets' noise.", 1e-12, 1e12)
    alpha: float = setting(0.01, "Entropy weight α, against standardised rewards.", 0, 1000)
    logit_penalty: float = setting(1e-3, "Weight of the actors' mean squared logit.", 0, 1000)
    hidden_size: int = setting(128, "Width of the hidden layers and the features.", 1, 2048)
    encoder_size: int = setting(64, "Width of the Integrator's two encoders.", 1, 2048)

    learned_weights: bool = setting(False, "Weigh Eq. 7's mean over the others by attention.")
    share_roles: bool = setting(False, "One actor, Integrator and posterior per role.")
    forgetting: float = setting(0.0, "Share of earlier evidence that a refit keeps.", 0, 0.9999)
    tune_noise: bool = setting(False, "Let σε² follow the mean squared residual.")
    usage_bonus: float = setting(0.0, "Weight of a bonus for using every action.", 0, 1000)
    decay_updates: int = setting(
        0, "Updates by which the step size has halved; 0 keeps it constant.", 0, 10**9
    )
    head: str = setting("bayesian", "The critic's last layer.", choices=("bayesian", "point"))

    num_envs: int = setting(10, "Episodes played side by side in one round.", 1, 65_536)
    updates_per_episode: float = setting(1.0, "Gradient steps per episode.", 1e-4, 10_000)
    batch_size: int = setting(128, "Transitions K per gradient step.", 1, 65_536)
    refit_every: int = setting(100, "Episodes between refits of the posterior.", 1, 10**6)
    refit_size: int = setting(2048, "Transitions B per refit.", 1, 2**20)
    warmup: int = setting(50, "Episodes played before learning starts.", 0, 10**8)
    buffer_size: int = setting(10**6, "Transitions that replay holds.", 1, 10**10)

    log_every: int = setting(100, "Episodes per row of metrics.csv.", 1, 100)
    checkpoint_every: int = setting(2000, "Episodes between checkpoints.", 1, 10**8, on_resume=True)
    threads: int = setting(0, "CPU threads; 0 means one per core.", 0, 1024, on_resume=True)

    def defaults(self) -> Mapping[str, Any]:
        return ALGORITHMS.get(str(self.algorithm), {})

    @property
    def total_episodes(self) -> int:
        """`episodes`, rounded up to whole rounds of `num_envs`."""
        return math.ceil(self.episodes / self.num_envs) * self.num_envs
