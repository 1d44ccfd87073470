"""Each algorithm's name, as a learner, its parts and its defaults. It does not load TensorFlow."""

import dataclasses
from typing import Any, Literal


@dataclasses.dataclass(frozen=True)
class Algorithm:
    """`defaults` replace those that `Config` declares, which are the paper's BMARL's."""

    learner: Literal["soft_actor_critic", "ddpg", "q_learning"]
    part: str = ""  # the soft actor-critic's trunk, or Q-learning's mixer
    defaults: dict[str, Any] = dataclasses.field(default_factory=dict)
    by_scenario: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)

    def but(self, part: str = "", **changes: Any) -> "Algorithm":
        """The same with another part or other defaults, which then hold on every scenario."""
        by_scenario = {name: tuned | changes for name, tuned in self.by_scenario.items()}
        return Algorithm(self.learner, part or self.part, self.defaults | changes, by_scenario)

    def on(self, scenario: str, **tuned: Any) -> "Algorithm":
        """The same, with other defaults on one scenario."""
        return dataclasses.replace(self, by_scenario=self.by_scenario | {scenario: tuned})


_ROVER, _COMMUNICATION = "rover_tower", "cooperative_communication"

# The paper leaves these two open. Without them the score ends just short of its 4.61.
_BMARL = Algorithm("soft_actor_critic", "integrator").on(_ROVER, updates_per_episode=3, alpha=0.005)
_BMARL_PLUS = Algorithm(
    "soft_actor_critic",
    "integrator",
    {
        "learned_weights": True,
        "share_roles": True,
        "forgetting": 0.9,
        "count_once": True,
        # An honest posterior on few steps is wide, and an actor would commit to its first draws.
        "warmup_steps": 750,
        "tune_noise": True,
        "tune_prior": True,
        "reward_outliers": "two_sided",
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
)
_MAAC = Algorithm(
    "soft_actor_critic",
    "attention",
    {
        "head": "point",
        "fresh_actions": True,
        "gamma": 0.9,
        "learning_rate": 2e-3,
        "decay_updates": 5000,
        "tau": 0.02,
        "batch_size": 256,
    },
)
_MADDPG = Algorithm(
    "ddpg",
    defaults={
        "head": "point",
        "gamma": 0.9,
        "learning_rate": 3e-3,
        "decay_updates": 5000,
        "tau": 0.02,
        "hidden_size": 64,
        "batch_size": 256,
    },
).on(_COMMUNICATION, gamma=0.8, learning_rate=6e-3, logit_penalty=1e-4, batch_size=128)
_Q = Algorithm(
    "q_learning",
    defaults={
        "share_roles": True,
        "agent_ids": True,
        "gamma": 0.9,
        "learning_rate": 2e-3,
        "decay_updates": 5000,
        "tau": 0.02,
        "hidden_size": 64,
        "updates_per_episode": 0.5,
        "buffer_size": 125_000,
        # An update already reads whole episodes, however long they are.
        "schedule_steps": 10**6,
    },
).on(_COMMUNICATION, gamma=0.8, learning_rate=5e-3, tau=0.1, epsilon=0.05)

ALGORITHMS = {
    "bmarl": _BMARL,
    "bmarl_plus": _BMARL_PLUS,
    "bmarl_no_entropy": _BMARL.but(alpha=0),
    "bmarl_point": _BMARL.but(head="point"),
    "bmarl_point_no_entropy": _BMARL.but(head="point", alpha=0),
    "bmarl_ensemble": _BMARL.but(head="ensemble"),
    "bmarl_c51": _BMARL.but(head="categorical"),
    "maac": _MAAC,
    "maddpg": _MADDPG,
    "mad3pg": _MADDPG.but(head="categorical"),
    "iql": _Q.on(_ROVER, gamma=0.8, tau=0.1),
    "vdn": _Q.but("sum").on(_ROVER, gamma=0.8, learning_rate=4e-3, tau=0.1),
    "qmix": _Q.but("monotonic"),
    "mmd_mix": _Q.but("particles"),
}
