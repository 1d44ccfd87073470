"""Makes the `Env` that the settings describe, from whichever source."""

import contextlib
import importlib.machinery
import importlib.util
import io
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from bmarl_tf import plugins
from bmarl_tf.envs import sources, wrappers
from bmarl_tf.envs.env import Env
from bmarl_tf.envs.python_env import PythonEnv
from bmarl_tf.envs.scenario_env import ScenarioEnv
from bmarl_tf.envs.settings import SMAX, EnvSettings, is_outside
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from mpe_envs.scenario import Scenario

_JAXMARL = "jaxmarl"


class _JaxMarlImport(contextlib.AbstractContextManager):
    """Makes an import of JaxMARL in this block quiet, and keeps its JAX off the GPU.

    It is an import hook, as the user's own module may be what imports JaxMARL.
    """

    def __enter__(self) -> None:
        # That module may also start JAX first.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name) if name == _JAXMARL else None
        if spec and spec.loader:
            spec.loader.exec_module = self._loading()(spec.loader.exec_module)
        return spec

    @contextlib.contextmanager
    def _loading(self) -> Iterator[None]:
        import jax

        # JAX only traces the environment. TensorFlow runs it, on its own device.
        jax.config.update("jax_platforms", jax.config.jax_platforms or "cpu")
        # Halfway through, JaxMARL sets both streams to the process's originals.
        streams = {name: vars(sys)[name] for name in ("stdout", "__stdout__", "stderr")}
        vars(sys).update(dict.fromkeys(("stdout", "__stdout__"), io.StringIO()))
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            vars(sys).update(streams)


def _in_jaxmarl(name: str) -> bool:
    """Whether a module, or a `module:function`, is part of JaxMARL."""
    return name.replace(":", ".").partition(".")[0] == _JAXMARL


def _jaxmarl(settings: EnvSettings, made: Any = None) -> Env:
    name = plugins.name_of(settings.env)
    if made is None and not importlib.util.find_spec(_JAXMARL):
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
    with _JaxMarlImport():
        if settings.env == SMAX or _in_jaxmarl(plugins.name_of(settings.env)):
            return _jaxmarl(settings)
        if settings.workers:
            return PythonEnv(settings)
        made = sources.create(settings)
    if isinstance(made, Scenario):
        return ScenarioEnv(made, {}, settings.num_envs, settings.max_episode_steps)
    if any(_in_jaxmarl(kind.__module__) for kind in type(made).__mro__):
        return _jaxmarl(settings, made)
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
