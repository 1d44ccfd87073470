"""What the loop needs of an algorithm."""

import abc
import math
from typing import Any

from bmarl_tf.envs.actions import MAX_COMBINATIONS
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.networks.encoders import Encoders
from bmarl_tf.networks.policy import Policy
from bmarl_tf.state import Stateful, slots
from bmarl_tf.training.exploration import Exploration
from bmarl_tf.training.replay import Replay
from bmarl_tf.training.settings import AlgorithmSettings
from bmarl_tf.training.trajectory import Trajectory


class Algorithm(Stateful, abc.ABC):
    """Owns its networks, gives its policy, and learns from trajectories.

    Its attributes are saved and restored as `Stateful` says, so build every model and optimizer in
    `__init__`. Layers that are made there start from the run's seed.
    """

    Settings: type[AlgorithmSettings] = AlgorithmSettings

    policy: Policy  # as it plays in training; a stored one explores with no `epsilon`
    replay: Replay | None = None  # saved in segments, if there is one
    exploration: Exploration | None = None  # It is told of each round's episodes.
    rollout_length = 32  # rows per trajectory
    ends_rounds_early = False  # whether a round also ends with each `num_envs`-th episode
    staggers_copies = False  # whether each copy has one early episode cut, so that they drift apart
    takes_components = False  # whether it learns actions that are not one number
    warming_up = False

    def __init__(self, settings: Any, team: Team) -> None:
        self.require_fit(team)
        self.settings, self.team = settings, team
        self.encoders = Encoders(settings, team)

    @classmethod
    def require_fit(cls, team: Team) -> None:
        """Raises a UserError if it cannot learn in the environment of `team`."""
        for agent, actions in zip(team.agents, (own.actions for own in team.spaces), strict=True):
            if actions.factored and not cls.takes_components:
                if actions.continuous:
                    remedy = "give --action_bins=5, say, to cut each component into five values"
                elif actions.has_table:
                    remedy = "give --factored_actions=false"
                else:
                    remedy = f"it takes up to {MAX_COMBINATIONS:,} combinations, so use fewer"
                raise UserError(
                    f"{agent}'s action has {actions}, and this algorithm needs a list of actions "
                    f"to choose from; {remedy}, or use a PPO learner"
                )

    @property
    def active_exploration(self) -> Exploration | None:
        """The `exploration`, while its bonus is on."""
        return self.exploration if self.exploration and self.exploration.weight else None

    @abc.abstractmethod
    def learn(self, trajectory: Trajectory) -> dict[str, float]:
        """Returns the metrics to log, by name."""

    def batch_rows(self) -> int:
        """The most steps that a gradient is taken over, for the estimate of memory."""
        return self.rollout_length * self.settings.num_envs

    def memory_needs(self, steps: int | None) -> dict[str, int]:
        """The bytes that a run of `steps` more steps, if known, is yet to allocate, by purpose."""
        variables = [slot for slot in slots(self).values() if slot.is_variable]
        weights = sum(4 * math.prod(slot.value.shape) for slot in variables)
        # Each kernel's outputs are kept for the gradient.
        widths = sum(s.value.shape[-1] for s in variables if s.learned and len(s.value.shape) == 2)
        per_step = 4 * widths * self.team.size / self.encoders.sharing.networks
        per_step += 3 * 4 * self.team.size * self.team.obs_dim * self.encoders.has_pictures
        row = self.team.step_bytes + 4 * self.team.size * self.policy.memory_size
        return {
            "the networks; lower hidden_size": 2 * weights,
            "gradient steps; lower the batch's size": int(per_step * self.batch_rows()),
            "rollouts; lower num_envs": 4 * row * self.rollout_length * self.settings.num_envs,
        }
