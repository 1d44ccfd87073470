"""Calls the user's `env`, and gives what it returns PettingZoo's parallel interface."""

import inspect
import re
from typing import Any

import gymnasium
import pettingzoo
from pettingzoo.utils.conversions import aec_to_parallel

from bmarl_tf import plugins
from bmarl_tf.envs.gymnasium_team import GymnasiumTeam
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.envs.turn_taking import TurnTaking
from bmarl_tf.errors import EnvError, UserError
from mpe_envs import catalog


def create(settings: EnvSettings) -> Any:
    """Whatever `env` returns for `env_kwargs`, or the Gymnasium environment that it names."""
    name, kwargs = plugins.name_of(settings.env), settings.env_kwargs
    rendering: dict[str, Any] = {"render_mode": "rgb_array"} if settings.render else {}
    with plugins.users_code(f"making the environment {name}", EnvError):
        if not re.search(r":.*[-/]", name):
            function = plugins.imported(settings.env, "env")
            if rendering:  # A scenario, for one, draws itself without being asked to.
                parameters = inspect.signature(function).parameters.values()
                if any(p.name in rendering or p.kind is p.VAR_KEYWORD for p in parameters):
                    kwargs = kwargs | rendering
            return function(**kwargs)
        try:
            # Gymnasium's checker warns about a team's list of rewards.
            unchecked: dict[str, Any] = {"disable_env_checker": True}
            return gymnasium.make(name, **unchecked | kwargs | rendering)
        except gymnasium.error.UnregisteredEnv:
            module, _, given = name.partition(":")
            message = catalog.unknown(f"id of {module}", given, gymnasium.registry)
            raise UserError(message) from None


def as_parallel(env: Any, name: str) -> pettingzoo.ParallelEnv:
    if isinstance(env, gymnasium.Env):
        return GymnasiumTeam(env)
    if isinstance(env, pettingzoo.AECEnv):
        at_once = getattr(env, "metadata", {}).get("is_parallelizable")
        with plugins.users_code(f"making the environment {name}", EnvError):
            return aec_to_parallel(env) if at_once else TurnTaking(env)
    if not hasattr(env, "possible_agents"):
        raise UserError(
            f"{name} returned a {type(env).__name__}, not a PettingZoo environment that lists "
            "its possible_agents or a Gymnasium one. JaxMARL environments and mpe_envs "
            "scenarios train too, without workers"
        )
    return env
