"""Every setting of a run, with its default, range and help. It does not load TensorFlow."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

from bmarl_tf.algorithms import ALGORITHMS, Algorithm
from bmarl_tf.envs import sources
from bmarl_tf.errors import UserError
from bmarl_tf.settings import Scope, Settings, setting

HEADS = ("bayesian", "point", "ensemble", "categorical")
# Agents there may see alike and yet have to act apart, and observations may be large.
OUTSIDE_DEFAULTS = {"agent_ids": True, "buffer_size": 200_000, "feature_leak": 0.2}

_OUTSIDE = Scope("outside environments", lambda c: c.outside)
_SHARED = Scope("share_roles", lambda c: c.share_roles)
_CRITICS = Scope("actor-critics", lambda c: c.method.learner != "q_learning")
_SOFT = Scope("BMARL and MAAC", lambda c: c.method.learner == "soft_actor_critic")
_BMARL = Scope("BMARL", lambda c: c.method.part == "integrator")
_POSTERIOR = Scope("the bayesian head", lambda c: c.head == "bayesian")
_POINT = Scope("the point head", lambda c: c.head == "point")
_ENSEMBLE = Scope("the ensemble head", lambda c: c.head == "ensemble")
_ATOMS = Scope("the categorical head", lambda c: c.head == "categorical")
_Q = Scope("Q-learners", lambda c: c.method.learner == "q_learning")
_MIXER = Scope("QMIX and MMD-MIX", lambda c: c.method.part in ("monotonic", "particles"))
_PARTICLES = Scope("MMD-MIX", lambda c: c.method.part == "particles")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """What to train, and how. Flags, `run.flags` and the table in the docs come from here.

    A setting that does not apply to the algorithm or the environment is None.
    """

    env: str | Callable[..., Any] = setting(
        "rover_tower",
        "A scenario, or module:function that returns a PettingZoo environment.",
        normalise=sources.normalise,
        functions=True,
    )
    env_kwargs: dict[str, Any] = setting({}, "The environment's parameters, as a JSON object.")
    algorithm: str = setting("bmarl", "The learning method.", choices=tuple(ALGORITHMS))
    seed: int = setting(0, "Decides every random number of the run.", 0, 2**32 - 1)
    episodes: int = setting(
        25_000, "Episodes to train for, rounded up to whole rounds.", 1, 10**8, on_resume=True
    )
    fixed_role: str = setting("", "A role that does not learn, but plays as in fixed_from.")
    fixed_from: str = setting("", "The folder of the run whose policy fixed_role plays.")
    weights_from: str = setting("", "The folder of a run whose networks this one starts from.")
    prior_from: str = setting("", "The same, and that run's posterior is this one's prior.")

    action_bins: int = setting(
        0, "Evenly spaced values per component of a Box action.", 0, 4096, only=_OUTSIDE
    )
    max_episode_steps: int = setting(
        10_000, "An episode is truncated here.", 1, 10**7, only=_OUTSIDE
    )
    schedule_steps: int = setting(
        25,
        "A longer episode counts once per this many steps towards warm-up, refits and updates.",
        1,
        10**7,
        only=_OUTSIDE,
    )
    workers: int = setting(
        0, "Processes that step the copies; 0 is this one.", 0, 1024, only=_OUTSIDE, on_resume=True
    )

    gamma: float = setting(0.99, "Discount γ.", 0, 0.9999)
    learning_rate: float = setting(5e-4, "Adam's step size, for all networks.", 1e-10, 10)
    decay_updates: int = setting(
        0, "Updates by which the step size has halved; 0 keeps it constant.", 0, 10**9
    )
    tau: float = setting(0.005, "Share τ of the way that targets move per update.", 1e-6, 1)
    hidden_size: int = setting(128, "Width of the hidden layers and the features.", 1, 2048)
    share_roles: bool = setting(False, "Agents of one role and like spaces share their networks.")
    agent_ids: bool = setting(False, "Tell agents that share networks who they are.", only=_SHARED)

    reward_outliers: str = setting(
        "none",
        "Rare, far rewards that count as faults, to be kept out of the scale and the posterior.",
        choices=("none", "two_sided", "any"),
    )

    head: str = setting("bayesian", "The critic's last layer.", choices=HEADS, only=_CRITICS)
    logit_penalty: float = setting(
        1e-3, "Weight of the actors' mean squared logit.", 0, 1000, only=_CRITICS
    )
    alpha: float = setting(
        0.01, "Entropy weight α, against standardised rewards.", 0, 1000, only=_SOFT
    )
    usage_bonus: float = setting(
        0.0, "Weight of a bonus for using every action.", 0, 1000, only=_SOFT
    )
    fresh_actions: bool = setting(
        False, "The actor's loss redraws the others' actions.", only=_SOFT
    )
    encoder_size: int = setting(64, "Width of the critic's two encoders.", 1, 2048, only=_SOFT)
    feature_leak: float = setting(
        0.0, "Slope of the Integrator's last ReLU below zero.", 0, 1, only=_BMARL
    )
    learned_weights: bool = setting(
        False, "Weigh Eq. 7's mean over the others by attention.", only=_BMARL
    )

    prior_variance: float = setting(
        0.001, "Variance σ² of the last layer's prior.", 1e-12, 1e12, only=_POSTERIOR
    )
    noise_variance: float = setting(
        3e-4, "Variance σε² of the targets' noise.", 1e-12, 1e12, only=_POSTERIOR
    )
    forgetting: float = setting(
        0.0, "Share of earlier evidence that a refit keeps.", 0, 0.9999, only=_POSTERIOR
    )
    count_once: bool = setting(
        False, "Discount the evidence for transitions that are drawn again.", only=_POSTERIOR
    )
    tune_noise: bool = setting(False, "Let σε² follow the mean squared residual.", only=_POSTERIOR)
    tune_prior: bool = setting(False, "Let σ² follow the evidence.", only=_POSTERIOR)
    refit_every: int = setting(100, "Episodes between refits.", 1, 10**6, only=_POSTERIOR)
    refit_size: int = setting(2048, "Transitions B per refit.", 1, 2**20, only=_POSTERIOR)
    huber_delta: float = setting(
        0.0, "Where the loss turns from squared to linear; 0 is never.", 0, 1e6, only=_POINT
    )
    members: int = setting(5, "Point heads in the ensemble.", 2, 256, only=_ENSEMBLE)
    atoms: int = setting(51, "Values that a return may take.", 2, 1024, only=_ATOMS)
    atom_range: float = setting(
        2.0, "Atoms span ± this many reward deviations / (1 − γ).", 1e-3, 1000, only=_ATOMS
    )

    epsilon: float = setting(0.02, "Final share ε of actions taken at random.", 0, 1, only=_Q)
    epsilon_episodes: int = setting(
        1000, "Episodes over which ε falls from 1, after warm-up.", 1, 10**8, only=_Q
    )
    batch_episodes: int = setting(16, "Whole episodes per gradient step.", 1, 4096, only=_Q)
    mixer_size: int = setting(32, "Width of the mixer's hidden layer.", 1, 2048, only=_MIXER)
    particles: int = setting(8, "Values that stand for the return.", 1, 256, only=_PARTICLES)

    reward_noise: float = setting(0.0, "Deviation of Gaussian noise on rewards.", 0, 1e12)
    reward_spikes: float = setting(0.0, "Share of rewards replaced by ±100.", 0, 1)
    observation_noise: float = setting(0.0, "Deviation of Gaussian noise on observations.", 0, 1e12)
    action_drop: float = setting(0.0, "Share of actions replaced by the first legal one.", 0, 1)

    num_envs: int = setting(10, "Episodes played side by side in one round.", 1, 65_536)
    updates_per_episode: float = setting(1.0, "Gradient steps per episode.", 1e-4, 10_000)
    batch_size: int = setting(128, "Transitions K per gradient step.", 1, 65_536, only=_CRITICS)
    warmup: int = setting(50, "Episodes played before learning starts.", 0, 10**8)
    warmup_steps: int = setting(
        0, "Warm-up also lasts until replay holds this many steps.", 0, 10**10, only=_OUTSIDE
    )
    buffer_size: int = setting(10**6, "Transitions that replay holds.", 1, 10**10)

    log_every: int = setting(100, "Episodes per row of metrics.csv.", 1, 100)
    checkpoint_every: int = setting(
        2000,
        "Episodes between checkpoints, or ten minutes if that is sooner.",
        1,
        10**8,
        on_resume=True,
    )
    threads: int = setting(0, "CPU threads; 0 means one per core.", 0, 1024, on_resume=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mixes and self.env == "predator_prey":
            raise UserError(
                f"{self.algorithm} learns one value for the whole team, and predator_prey has "
                "two sides with opposed rewards; use iql, or an actor-critic"
            )
        if self.method.learner == "ddpg" and self.head == "bayesian":
            raise UserError(f"{self.algorithm} has no posterior; choose another head")
        if bool(self.fixed_role) != bool(self.fixed_from):
            raise UserError("fixed_role and fixed_from go together: a role, and a run's folder")
        if self.prior_from and self.weights_from:
            raise UserError("give prior_from or weights_from: prior_from brings the weights too")
        if self.prior_from and not self.forgetting:
            raise UserError(
                "prior_from needs a posterior with forgetting, as in bmarl_plus, so that the "
                "earlier task's evidence fades; weights_from serves any algorithm"
            )
        if self.action_bins == 1:
            raise UserError("action_bins must be 2 or more, as one value leaves no choice")

    def defaults(self) -> Mapping[str, Any]:
        if self.env is None or (method := ALGORITHMS.get(str(self.algorithm))) is None:
            return {}
        outside = OUTSIDE_DEFAULTS if self.outside else {}
        return outside | method.defaults | method.by_scenario.get(self.env_name, {})

    @classmethod
    def of_the_posterior(cls) -> list[str]:
        """The settings that apply only to the bayesian head."""
        return [name for name, declared in cls.declared().items() if declared.only is _POSTERIOR]

    def stored(self) -> dict[str, Any]:
        """The settings that apply, as JSON holds them."""
        settings = {name: getattr(self, name) for name in self.declared()}
        return {k: v for k, v in settings.items() if v is not None} | {"env": self.env_name}

    def replay_capacity(self, episode_length: int) -> int:
        """`buffer_size` in episodes, rounded up to whole rounds, or in rows if lengths vary."""
        if not episode_length:
            return self.buffer_size
        if self.buffer_size < (per_round := self.num_envs * episode_length):
            raise UserError(
                f"buffer_size is {self.buffer_size}, but one round of {self.num_envs} episodes "
                f"(num_envs) is {per_round} transitions"
            )
        return math.ceil(self.buffer_size / per_round) * self.num_envs

    @property
    def method(self) -> Algorithm:
        return ALGORITHMS[self.algorithm]

    @property
    def mixes(self) -> bool:
        """Whether the agents' values are mixed into one for the team."""
        return self.method.learner == "q_learning" and bool(self.method.part)

    @functools.cached_property
    def env_name(self) -> str:
        return sources.name_of(self.env)

    @property
    def outside(self) -> bool:
        """Whether the environment is the user's own, and not a bundled scenario."""
        return ":" in self.env_name

    @property
    def total_episodes(self) -> int:
        """`episodes`, rounded up to whole rounds of `num_envs`."""
        return math.ceil(self.episodes / self.num_envs) * self.num_envs
