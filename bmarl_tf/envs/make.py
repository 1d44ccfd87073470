"""Makes the `Env` that the settings describe, from whichever source."""

import contextlib
import dataclasses
import importlib.util
from typing import Any

from bmarl_tf import plugins
from bmarl_tf.envs import sources, wrappers
from bmarl_tf.envs.env import Env
from bmarl_tf.envs.jaxmarl_import import JAXMARL, QuietImport, in_jaxmarl
from bmarl_tf.envs.python_env import PythonEnv
from bmarl_tf.envs.scenario_env import ScenarioEnv
from bmarl_tf.envs.settings import SMAX, EnvSettings, is_outside
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from mpe_envs.scenario import Scenario


def _jaxmarl(settings: EnvSettings, made: Any = None) -> Env:
    name = plugins.name_of(settings.env)
    if made is None and not importlib.util.find_spec(JAXMARL):
        raise UserError(
            f'{name} needs the jaxmarl extra; in a clone, run `pip install ".[jaxmarl]"`'
        )
    if settings.workers:
        raise UserError(
            f"{name} is compiled into the training loop and takes no workers; leave out "
            "workers, and raise num_envs for more copies"
        )
    with plugins.users_code("importing JaxMARL"):
        from bmarl_tf.envs import jaxmarl_env
    return jaxmarl_env.JaxMarlEnv(jaxmarl_env.create(settings) if made is None else made, settings)


def _unwrapped(settings: EnvSettings) -> Env:
    if not is_outside(settings.env):
        return ScenarioEnv(settings.env, settings.env_kwargs, settings.num_envs, None)
    with QuietImport():
        if settings.env == SMAX or in_jaxmarl(plugins.name_of(settings.env)):
            return _jaxmarl(settings)
        if settings.workers:
            return PythonEnv(settings)
        made = sources.create(settings)
    if isinstance(made, Scenario):
        return ScenarioEnv(made, {}, settings.num_envs, settings.max_episode_steps)
    if any(in_jaxmarl(kind.__module__) for kind in type(made).__mro__):
        return _jaxmarl(settings, made)
    return PythonEnv(settings, made)


def make_env(settings: EnvSettings, team: Team | None = None, run: object = "the run") -> Env:
    """If a `team` is given, that of `run`, it must fit, and the agents come in its order."""
    env = _unwrapped(settings)
    with contextlib.ExitStack() as unless_usable:
        unless_usable.callback(env.close)
        if team:
            team.require_fit(env.team, run)
            env.team.masks.update(team.masks)
            if (team.agents, team.spaces) != (env.team.agents, env.team.spaces):
                env = wrappers.AsInRun(env, env.team.as_in(team))
            env.team = env.team.as_in(team)
        elif env.team.size > 1 and (
            settings.zero_sum == "true" or (settings.zero_sum == "auto" and env.is_zero_sum())
        ):
            env.team = dataclasses.replace(env.team, zero_sum=True, shares_across_roles=True)
        unless_usable.pop_all()
    if settings.common_reward:
        env = wrappers.CommonReward(env)
    return wrappers.Faults(env, settings)


def team_of(settings: EnvSettings) -> Team:
    """The agents, from one copy that lives where training's would."""
    one = settings.replace(num_envs=1, workers=min(settings.workers or 0, 1), zero_sum="false")
    with contextlib.closing(make_env(one)) as env:
        return env.team
