"""The settings of the posterior. It does not load TensorFlow."""

from bmarl_tf.settings import Scope, Settings, setting

_WITH_REPLAY = Scope("the bayesian head, off-policy", lambda values: "buffer_size" in values)


class PosteriorSettings(Settings):
    applies_to = "the bayesian head"

    prior_variance: float = setting(0.001, "Variance σ² of the last layer's prior.", 1e-12, 1e12)
    noise_variance: float = setting(3e-4, "Variance σε² of the targets' noise.", 1e-12, 1e12)
    forgetting: float = setting(0.0, "Share of earlier evidence that a refit keeps.", 0, 0.9999)
    count_once: bool = setting(
        False, "Discount the evidence for transitions that are drawn again.", only=_WITH_REPLAY
    )
    tune_noise: bool = setting(False, "Let σε² follow the mean squared residual.")
    tune_prior: bool = setting(False, "Let σ² follow the evidence.")
    refit_every: int = setting(100, "Episodes between refits.", 1, 10**6, only=_WITH_REPLAY)
    refit_size: int = setting(2048, "Transitions B per refit.", 1, 2**20)
