"""The settings of the built-in learners.

They stand apart from the learners, so that flags are checked before TensorFlow loads.
"""

from collections.abc import Mapping
from typing import Any

from bmarl_tf.bayes.settings import PosteriorSettings
from bmarl_tf.errors import UserError
from bmarl_tf.networks import settings as networks
from bmarl_tf.settings import Part, Scope, Settings, log_range, setting
from bmarl_tf.training.settings import AlgorithmSettings, ExplorationSettings

HEADS = {
    "bayesian": Part("bmarl_tf.bayes.head:BayesianHead", PosteriorSettings),
    "point": Part("bmarl_tf.networks.heads:PointHead", networks.PointHeadSettings),
    "ensemble": Part("bmarl_tf.networks.heads:EnsembleHead", networks.EnsembleHeadSettings),
    "categorical": Part(
        "bmarl_tf.networks.heads:CategoricalHead", networks.CategoricalHeadSettings
    ),
}
MIXERS = {
    "sum": Part("bmarl_tf.networks.mixers:Mixer", Settings),
    "monotonic": Part("bmarl_tf.networks.mixers:MonotonicMixer", networks.MonotonicMixerSettings),
    "particles": Part("bmarl_tf.networks.mixers:ParticleMixer", networks.ParticleMixerSettings),
}
_BONUS = Part("bmarl_tf.algorithms.posterior_bonus:PosteriorBonus", ExplorationSettings)
EXPLORATIONS = {
    "auto": _BONUS,
    "posterior": _BONUS.with_defaults(exploration_patience=0),
    "none": Part("bmarl_tf.algorithms.posterior_bonus:none", Settings),
}

_HEAD = setting("bayesian", "The critic's last layer.", code=True, parts=HEADS)
_USAGE_BONUS = setting(0.0, "Weight of a bonus for using every action.", 0, 1000)
_TD_LAMBDA = setting(0.9, "Weight λ of each further step in a λ-return.", 0, 1)
_LEARNED_WEIGHTS = setting(False, "Weigh the Integrator's mean over the others by attention.")


class LearnerSettings(AlgorithmSettings):
    memory: str = setting("none", "What the actors remember with.", choices=("none", "gru"))
    decay_updates: int = setting(
        0, "Updates by which the step size has halved; 0 keeps it constant.", 0, 10**9
    )
    exploration: Any = setting(
        "auto",
        "A bonus for what the posterior is unsure of: from the start, or once a run finds nothing.",
        code=True,
        parts=EXPLORATIONS,
    )


class PpoSettings(LearnerSettings):
    applies_to = "PPO learners"
    search = LearnerSettings.search | {
        "entropy_bonus": log_range(1e-3, 0.5),
        "td_lambda": {"low": 0.5, "high": 0.98},
        "epochs": [2, 4, 8],
    }

    head: Any = _HEAD
    td_lambda: float = _TD_LAMBDA
    rollout_length: int = setting(32, "Steps that each copy plays in a round.", 1, 4096)
    epochs: int = setting(2, "Passes over each round's steps.", 1, 100)
    minibatches: int = setting(4, "Gradient steps per epoch.", 1, 1024)
    clip_ratio: float = setting(
        0.2, "An action's probability gains nothing beyond 1 ± this.", 0, 10
    )
    kl_limit: float = setting(
        0.0, "The actors take no further step in a round once their KL is this; 0 is never.", 0, 10
    )
    entropy_bonus: float = setting(0.01, "Weight of the entropy, against scaled advantages.", 0, 10)
    usage_bonus: float = _USAGE_BONUS
    team_spirit: float = setting(
        0.0, "Weight of its role's mean advantage in an agent's own.", 0, 1
    )
    ramp_steps: int = setting(
        1_000_000,
        "Steps by which team spirit is full, the usage bonus gone and the entropy bonus halved.",
        1,
        10**9,
    )
    critic_size: int = setting(64, "Width of the critic's layers.", 1, 2048)


class BmarlPpoSettings(PpoSettings):
    applies_to = "bmarl_ppo"

    learned_weights: bool = _LEARNED_WEIGHTS


class OffPolicySettings(LearnerSettings):
    applies_to = "off-policy learners"
    search = LearnerSettings.search | {
        "tau": log_range(2e-3, 0.2),
        "updates_per_episode": log_range(0.25, 4),
    }

    tau: float = setting(0.005, "Share τ of the way that targets move per update.", 1e-6, 1)
    reward_outliers: str = setting(
        "none",
        "Rare, far rewards that count as faults, to be kept out of the scale and the posterior.",
        choices=("none", "two_sided", "any"),
    )
    updates_per_episode: float = setting(1.0, "Gradient steps per episode.", 1e-4, 10_000)
    schedule_steps: int = setting(
        25,
        "A longer episode counts once per this many steps towards warm-up, refits and updates.",
        1,
        10**7,
    )
    warmup: int = setting(50, "Episodes played before learning starts.", 0, 10**8)
    warmup_steps: int = setting(
        0, "Warm-up also lasts until replay holds this many steps.", 0, 10**10
    )
    buffer_size: int = setting(200_000, "Transitions that replay holds at most.", 1, 10**10)
    window: int = setting(32, "Steps that a gradient runs back through memory, at most.", 1, 10**4)


class ActorCriticSettings(OffPolicySettings):
    applies_to = "off-policy actor-critics"

    head: Any = _HEAD
    batch_size: int = setting(128, "Transitions K per gradient step.", 1, 65_536)
    n_step: int = setting(3, "Rewards that a target sums before it bootstraps.", 1, 1000)
    n_step_share: float = setting(
        1.0, "The newest share of replay that gets n_step targets; the rest get one step.", 0, 1
    )
    logit_penalty: float = setting(1e-3, "Weight of the actors' mean squared logit.", 0, 1000)


class DdpgSettings(ActorCriticSettings):
    applies_to = "MADDPG and MAD3PG"

    action_noise: float = setting(
        0.3, "Share of the way that a continuous action moves towards a uniform draw.", 0, 1
    )

    @classmethod
    def validate(cls, values: Mapping[str, Any]) -> None:
        if values["head"] == "bayesian":
            raise UserError(f"{values['algorithm']} has no posterior; choose another head")


class SoftActorCriticSettings(ActorCriticSettings):
    applies_to = "BMARL and MAAC"
    search = OffPolicySettings.search | {"alpha": log_range(1e-3, 0.1)}

    alpha: float = setting(0.01, "Entropy weight α, against standardised rewards.", 0, 1000)
    usage_bonus: float = _USAGE_BONUS
    fade_updates: int = setting(
        0,
        "Updates by which the usage bonus is gone, and α and the logit penalty have halved; "
        "0 keeps them constant.",
        0,
        10**9,
    )
    recovery: float = setting(
        0.1, "Weight of a push towards better actions that the actor has all but dropped.", 0, 10
    )
    fresh_actions: bool = setting(False, "The actor's loss redraws the others' actions.")
    encoder_size: int = setting(64, "Width of the critic's two encoders.", 1, 2048)


class BmarlSettings(SoftActorCriticSettings):
    applies_to = "BMARL"

    feature_leak: float = setting(0.2, "Slope of the Integrator's last ReLU below zero.", 0, 1)
    learned_weights: bool = _LEARNED_WEIGHTS


class QSettings(OffPolicySettings):
    applies_to = "Q-learners"
    search = OffPolicySettings.search | {"td_lambda": {"low": 0, "high": 0.9}}

    epsilon: float = setting(0.02, "Final share ε of actions taken at random.", 0, 1)
    epsilon_episodes: int = setting(
        1000, "Episodes over which ε falls from 1, after warm-up.", 1, 10**8
    )
    batch_episodes: int = setting(16, "Episodes, or windows of them, per gradient step.", 1, 4096)
    last_action: bool = setting(
        True,
        "An agent's last action is an input of its GRU.",
        only=Scope("Q-learners with memory", lambda values: values["memory"] == "gru"),
    )
    td_lambda: float = _TD_LAMBDA


class MixingSettings(QSettings):
    applies_to = "VDN, QMIX and MMD-MIX"

    mixer: Any = setting(
        "sum", "Turns the agents' values into the team's.", code=True, parts=MIXERS
    )

    @classmethod
    def validate(cls, values: Mapping[str, Any]) -> None:
        if values["env"] == "predator_prey":
            raise UserError(
                f"{values['algorithm']} learns one value for the whole team, and predator_prey has "
                "two sides with opposed rewards; use iql, or an actor-critic"
            )
