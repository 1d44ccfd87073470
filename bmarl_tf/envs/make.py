"""Makes the `Env` that the settings describe, from whichever source."""

import contextlib

from bmarl_tf.envs import sources, wrappers
from bmarl_tf.envs.env import Env
from bmarl_tf.envs.python_env import PythonEnv
from bmarl_tf.envs.scenario_env import ScenarioEnv
from bmarl_tf.envs.settings import EnvSettings, is_outside
from bmarl_tf.envs.team import Team
from mpe_envs.scenario import Scenario


def _unwrapped(settings: EnvSettings) -> Env:
    if not is_outside(settings.env):
        return ScenarioEnv(settings.env, settings.env_kwargs, settings.num_envs, None)
    if settings.workers:
        return PythonEnv(settings)
    made = sources.create(settings)
    if isinstance(made, Scenario):
        return ScenarioEnv(made, {}, settings.num_envs, settings.max_episode_steps)
    return PythonEnv(settings, made)


def make_env(settings: EnvSettings, team: Team | None = None, run: object = "the run") -> Env:
    """If a `team` is given, that of `run`, it must fit, and the agents come in its order."""
    env = _unwrapped(settings)
    if team:
        with contextlib.ExitStack() as unless_fitting:
            unless_fitting.callback(env.close)
            team.require_fit(env.team, run)
            unless_fitting.pop_all()
        env.team.masks.update(team.masks)
        if team.agents != env.team.agents:
            env = wrappers.Reordered(env, env.team.in_order_of(team))
    if settings.common_reward:
        env = wrappers.CommonReward(env)
    return wrappers.Faults(env, settings)


def team_of(settings: EnvSettings) -> Team:
    """The agents, from one copy that lives where training's would."""
    one = settings.replace(num_envs=1, workers=min(settings.workers or 0, 1))
    with contextlib.closing(make_env(one)) as env:
        return env.team
