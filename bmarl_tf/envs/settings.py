"""The settings that make an environment. It does not load TensorFlow."""

from collections.abc import Mapping
from typing import Any

from bmarl_tf import plugins
from bmarl_tf.errors import UserError
from bmarl_tf.settings import Scope, Settings, setting
from mpe_envs import catalog

SMAX = "smax"


def normalise(name: str) -> str:
    """A bundled task's canonical name, or a well-formed `module:name`; else a ValueError."""
    if ":" in name:
        return plugins.well_formed(name)
    if name.lower() == SMAX:
        return SMAX
    try:
        return catalog.resolve(name)
    except ValueError as error:
        raise ValueError(
            f"{error} Others are written {SMAX}, module:function as in "
            "pettingzoo.classic.tictactoe_v3:env, or module:id for Gymnasium."
        ) from None


def is_outside(env: plugins.Source) -> bool:
    """Whether the environment is not one of `mpe_envs`' own."""
    return not isinstance(env, str) or ":" in env or env == SMAX


OUTSIDE = Scope("outside environments", lambda values: is_outside(values["env"]))


class EnvSettings(Settings):
    env: plugins.Source = setting(
        "rover_tower",
        "A bundled task, smax, module:function that returns an environment, or Gymnasium's "
        "module:id.",
        normalise=normalise,
        code=True,
    )
    env_kwargs: dict[str, Any] = setting({}, "The environment's parameters, as a JSON object.")
    num_envs: int = setting(10, "Copies of the environment that step side by side.", 1, 65_536)
    common_reward: bool = setting(False, "Every agent learns from the sum of the rewards.")
    action_bins: int = setting(
        0,
        "Cuts each component of a Box action into this many values; 0 keeps it continuous.",
        0,
        4096,
        only=OUTSIDE,
    )
    factored_actions: bool = setting(
        False,
        "Several discrete choices are made apart, and not as one among all combinations.",
        only=OUTSIDE,
    )
    zero_sum: str = setting(
        "auto",
        "Whether the sides are rivals, who also meet earlier versions and are scored against a "
        "fixed opponent.",
        choices=("auto", "true", "false"),
        only=OUTSIDE,
    )
    max_episode_steps: int = setting(
        10_000, "An episode is truncated here.", 1, 10**7, only=OUTSIDE
    )
    global_state: bool = setting(
        True, "Critics and mixers see the environment's own state, if it has one.", only=OUTSIDE
    )
    workers: int = setting(
        0, "Processes that step the copies; 0 is this one.", 0, 1024, only=OUTSIDE, on_resume=True
    )
    reward_noise: float = setting(0.0, "Deviation of Gaussian noise on rewards.", 0, 1e12)
    reward_spikes: float = setting(0.0, "Share of rewards replaced by ±100.", 0, 1)
    observation_noise: float = setting(0.0, "Deviation of Gaussian noise on observations.", 0, 1e12)
    action_drop: float = setting(0.0, "Share of actions replaced by the first legal one.", 0, 1)
    render = False  # no setting: only a video turns it on

    @classmethod
    def validate(cls, values: Mapping[str, Any]) -> None:
        if values["action_bins"] == 1:
            raise UserError("action_bins must be 2 or more, as one value leaves no choice")

    def replace(self, **changes: Any) -> "EnvSettings":
        return EnvSettings(**vars(self) | changes)
