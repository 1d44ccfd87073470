"""A JaxMARL environment, which `jax2tf` puts inside our compiled loop. N counts agents.

Only `envs.make` imports this module, and only for such an environment, as JAX is an extra.
"""

import contextlib
import functools
import io
import logging
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import jaxmarl
import numpy as np
import tensorflow as tf
from jax.experimental import jax2tf
from jaxmarl import environments as tasks
from jaxmarl.environments.smax.heuristic_enemy_smax_env import EnemySMAX
from jaxmarl.environments.smax.smax_env import MAP_NAME_TO_SCENARIO
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from bmarl_tf import plugins
from bmarl_tf.envs import sources
from bmarl_tf.envs.actions import Actions
from bmarl_tf.envs.env import CompiledEnv, TimeStep
from bmarl_tf.envs.masks import mask_in
from bmarl_tf.envs.results import EVERYONE
from bmarl_tf.envs.settings import SMAX, EnvSettings
from bmarl_tf.envs.spaces import Spaces
from bmarl_tf.envs.team import Team, role_of
from bmarl_tf.errors import EnvError, UserError
from mpe_envs import catalog

SMAX_DEFAULTS = {
    "map": "2s3z",
    "see_enemy_actions": True,
    "walls_cause_death": True,
    "attack_mode": "closest",
}
_WORLD_STATE = "world_state"

_log = logging.getLogger(__name__)


def create(settings: EnvSettings) -> Any:
    """The environment that `smax`, or one of JaxMARL's own functions, gives for `env_kwargs`."""
    kwargs = dict(settings.env_kwargs)
    if settings.env == SMAX:
        kwargs = SMAX_DEFAULTS | kwargs
        env_id = "HeuristicEnemySMAX"
        kwargs["scenario"] = _look_up("map", kwargs.pop("map"), MAP_NAME_TO_SCENARIO)
    elif plugins.imported(settings.env, "env") is not jaxmarl.make:
        return sources.create(settings.replace(render=False))
    elif (env_id := kwargs.pop("env_id", "")) == "":
        raise UserError("""jaxmarl:make needs an id, as in --env_kwargs='{"env_id": "hanabi"}'""")
    elif env_id not in jaxmarl.registered_envs:
        raise UserError(catalog.unknown("env_id", str(env_id), jaxmarl.registered_envs))
    elif env_id == "overcooked" and "layout" in kwargs:  # It takes arrays, which JSON cannot give.
        kwargs["layout"] = _look_up("layout", kwargs["layout"], tasks.overcooked_layouts)
    try:
        return jaxmarl.make(env_id, **kwargs)
    except Exception as error:  # JaxMARL also checks its options with assertions.
        raise UserError(f"JaxMARL cannot make {env_id} from these env_kwargs: {error}") from None


class JaxMarlEnv(CompiledEnv):
    """Steps with `step_env`, as JaxMARL's `step` would drop an episode's final observation.

    An agent that is done before the others stays in play, as a dead SMAX unit still earns the
    team's reward. The state is the steps so far [C], then the leaves of JaxMARL's, each [C, ...].
    """

    def __init__(self, env: Any, settings: EnvSettings) -> None:
        self._env, self._name = env, type(env).__name__
        if "step_env" not in dir(env):
            raise UserError(
                f"{self._name} has no step_env of its own; return the JaxMARL environment without "
                "this wrapper"
            )
        # Shapes alone are traced here, so that the environment's errors come out unwrapped.
        with plugins.users_code(f"tracing {self._name}", EnvError), _no_deprecations():
            key = jax.random.PRNGKey(0)
            observations, state = jax.eval_shape(self._begin, key)
            self._leaves, self._tree = jax.tree.flatten(state)
            team = self._describe(observations, state, settings)
            super().__init__(team, settings.num_envs, settings.max_episode_steps)
            self._masked = set(team.masks)  # A run that plays here may add its own to the team's.
            start, _ = jax.eval_shape(self._reset_one, key)
            rows = np.zeros((team.size, team.components), np.float32)
            action = rows if team.components else np.zeros(team.size, np.int32)
            jax.eval_shape(self._advance_one, key, start, action)
        self._reset = self._converted(jax.vmap(self._reset_one))
        self._reset_some = self._converted(self._reset_few)
        self._advance = self._converted(jax.vmap(self._advance_one))

    def reset(self, seed: tf.Tensor) -> tuple[Any, TimeStep]:
        state, fields = self._reset(seed)
        return state, self.timestep(**fields)

    def reset_some(self, seed: tf.Tensor, due: tf.Tensor) -> tuple[tf.Tensor, Any, TimeStep]:
        chosen, (state, fields) = self._reset_some(seed, due)
        return chosen, state, self.timestep(**fields)

    def advance(self, state: Any, action: tf.Tensor, seed: tf.Tensor) -> tuple[Any, TimeStep]:
        state, fields = self._advance(seed, state, action)
        return state, self.timestep(**fields)

    def frame(self, state: Any) -> np.ndarray:
        first = self._tree.unflatten(leaf.numpy()[0] for leaf in state[1:])
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                picture = np.asarray(_picture(self._env, first))
        except Exception as error:
            raise EnvError(f"{self._name} cannot be filmed: drawing it raised {error!r}") from None
        if picture.ndim != 3:
            raise UserError(f"{self._name} cannot be filmed: it gives no picture of its state")
        return picture[..., :3].astype(np.uint8)

    def _converted(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A JAX `function` of each copy's key and some arrays, as TensorFlow's of a seed."""

        def seeded(seed: jax.Array, *arrays: Any) -> Any:
            keys = jax.random.split(seed.astype(jnp.uint32), self.copies)
            with _no_deprecations():
                return function(keys, *arrays)

        # The program for a TPU is the one that calls none of JAX's own kernels, so it runs on any
        # device. It also draws the same random numbers without the CPU's slow inner loops.
        return jax2tf.convert(
            jax.jit(seeded),
            with_gradient=False,
            native_serialization_platforms=["tpu"],
            native_serialization_disabled_checks=[jax2tf.DisabledSafetyCheck.platform()],
        )

    def _begin(self, key: jax.Array) -> tuple[dict[Any, Any], Any]:
        """JaxMARL's `reset`, with a dictionary in place of any sequence of observations."""
        observations, state = self._env.reset(key)
        by_agent = isinstance(observations, Mapping)
        return dict(observations if by_agent else enumerate(observations)), state

    def _describe(self, observations: dict[Any, Any], state: Any, settings: EnvSettings) -> Team:
        """The team, from the shapes that `reset` gives."""
        env, names, spaces = self._env, tuple(map(str, self._env.agents)), []
        for agent in env.agents:
            if agent not in observations:
                raise UserError(
                    f"{self._name} gives no observation for its agent {agent}; they must come by "
                    f"agent, and come as {', '.join(map(str, observations))}"
                )
            try:
                seen = _observation_space(observations[agent], env.observation_space(agent))
                # Its masks are over all combinations.
                moves = _gymnasium(env.action_space(agent))
                factored = settings.factored_actions and isinstance(moves, gymnasium.spaces.Box)
                spaces.append(Spaces.of(seen, moves, settings.action_bins, factored))
            except ValueError as error:
                raise UserError(f"{agent}'s {error}") from None
        given, masks = jax.eval_shape(self._masks, observations, state), {}
        for name, own, mask in zip(names, spaces, given, strict=True):
            if mask is None or own.actions.parts[0].is_float:
                continue
            if mask.shape == (own.actions.slots,):
                masks[name] = "info"
            else:  # JaxNav's is a placeholder.
                _log.warning(
                    "%s's mask is ignored, as it has shape %s for %d actions",
                    *(name, mask.shape, own.actions.slots),
                )
        has_state = settings.global_state and _WORLD_STATE in observations
        state_size = observations[_WORLD_STATE].size if has_state else 0
        return Team(names, tuple(map(role_of, names)), tuple(spaces), 0, masks, state_size)

    def _masks(self, observations: Any, state: Any) -> list[Any]:
        """Each agent's available actions, where the environment says."""
        env = self._env
        try:
            masks = getattr(env, "get_legal_moves", env.get_avail_actions)(state)
        except NotImplementedError:
            return [mask_in(observations[agent]) for agent in env.agents]
        return [masks[agent] for agent in env.agents]

    def _reset_one(self, key: jax.Array) -> tuple[list[jax.Array], dict[str, jax.Array]]:
        return self._shown(jnp.int32(0), *self._begin(key))

    def _reset_few(self, keys: jax.Array, due: jax.Array) -> tuple[jax.Array, Any]:
        """Resets up to an eighth of the copies, as Hanabi's reset costs as much as its step."""
        size, rank = math.ceil(self.copies / 8), jnp.cumsum(due) - 1
        few = jax.vmap(self._reset_one)(keys[jnp.nonzero(due, size=size)])
        return due & (rank < size), jax.tree.map(lambda x: x[rank.clip(0, size - 1)], few)

    def _advance_one(
        self, key: jax.Array, arrays: list[jax.Array], action: jax.Array
    ) -> tuple[list[jax.Array], dict[str, jax.Array]]:
        """One copy's step, for action numbers [N] or components [N, components]."""
        env, steps = self._env, arrays[0] + 1
        actions = {
            agent: _decoded(chosen, own.actions).astype(env.action_space(agent).dtype)
            for agent, chosen, own in zip(env.agents, action, self.team.spaces, strict=True)
        }
        observations, state, rewards, dones, infos = env.step_env(
            key, self._tree.unflatten(arrays[1:]), actions
        )
        final, numbers = jnp.bool_(dones[EVERYONE]), _numbers(infos, env.agents)
        terminated = final & (steps < _step_limit(env))
        if battle := _battle(env, state):  # It may be decided on its very last step.
            smax, units = battle
            allies, enemies = map(jnp.any, jnp.split(units.unit_alive, [smax.num_allies]))
            terminated, numbers["won"] = ~(allies & enemies), allies & ~enemies
        self.info_names[:] = numbers
        reward = jnp.array([jnp.reshape(rewards[agent], ()) for agent in env.agents], jnp.float32)
        arrays, fields = self._shown(steps, observations, state)
        return arrays, fields | {
            "reward": reward,
            "terminated": jnp.full(self.team.size, terminated),
            "final": final,
            "info": jnp.where(final, jnp.array(list(numbers.values()), jnp.float32), jnp.nan),
        }

    def _shown(
        self, steps: jax.Array, observations: Any, state: Any
    ) -> tuple[list[jax.Array], dict[str, jax.Array]]:
        """One copy's state as arrays, and the fields of `TimeStep` that follow from it."""
        env, team = self._env, self.team
        seen = [observations[agent] for agent in env.agents]
        if len(set(team.spaces)) == 1:  # XLA is faster if it stacks before it flattens.
            stacked = jax.tree.map(_stacked, *seen)
            fields = {"observation": jax.vmap(_flattened, (None, 0))(team.spaces[0], stacked)}
        else:
            fields = {"observation": _padded(list(map(_flattened, team.spaces, seen)))}
        if team.state_size:
            fields["global_state"] = jnp.ravel(observations[_WORLD_STATE]).astype(jnp.float32)
        if self._masked:
            masks = zip(team.agents, team.n_actions, self._masks(observations, state), strict=True)
            legal = _padded(
                [m != 0 if a in self._masked else np.ones(n, bool) for a, n, m in masks]
            )
            # Where nothing is allowed the first action is, as in other environments.
            fields["legal"] = legal | ~legal.any(1, keepdims=True) & (np.arange(team.actions) == 0)
            if isinstance(env, tasks.Hanabi):  # Its last action is the one for those who wait.
                fields["present"] = ~legal[:, -1]
        # A step may change a leaf's type, which a compiled loop does not allow.
        leaves = zip(jax.tree.leaves(state), self._leaves, strict=True)
        return [steps, *(jnp.asarray(leaf, like.dtype) for leaf, like in leaves)], fields


def _look_up(kind: str, name: Any, known: Mapping[str, Any]) -> Any:
    if str(name) not in known:
        message = catalog.unknown(kind, str(name), known)
        raise UserError(f"{message} The {kind}s are {', '.join(known)}.")
    return known[name]


def _no_deprecations() -> warnings.catch_warnings:
    """Hides what JAX says of JaxMARL's code, which the user cannot change."""
    return warnings.catch_warnings(action="ignore", category=FutureWarning)


def _gymnasium(space: Any) -> Any:
    """JaxMARL's or gymnax's `space` as Gymnasium's. Any other becomes its name, for a message."""
    if hasattr(space, "n"):
        return gymnasium.spaces.Discrete(int(space.n))
    if hasattr(space, "num_categories"):
        return gymnasium.spaces.MultiDiscrete(np.asarray(space.num_categories))
    if hasattr(space, "low"):
        low, high = (np.full(space.shape, bound, np.float32) for bound in (space.low, space.high))
        return gymnasium.spaces.Box(low, high)
    return type(space).__name__


def _observation_space(example: Any, declared: Any = None) -> gymnasium.Space:
    """Shapes come from an `example`, as some that JaxMARL declares are wrong."""
    if isinstance(example, Mapping):
        return gymnasium.spaces.Dict({k: _observation_space(part) for k, part in example.items()})
    if isinstance(example, tuple | list):
        return gymnasium.spaces.Tuple(map(_observation_space, example))
    counted = hasattr(declared, "n") or hasattr(declared, "num_categories")
    if counted and declared.shape == example.shape:
        return _gymnasium(declared)
    return gymnasium.spaces.Box(-np.inf, np.inf, example.shape)


def _flattened(spaces: Spaces, observation: Any) -> jax.Array:
    """`Spaces.flatten` in JAX: float32 [obs_dim]."""
    parts = []
    for leaf in spaces.leaves:
        values = jnp.ravel(functools.reduce(lambda part, key: part[key], leaf.path, observation))
        one_hot = [values[i] == np.arange(count) for i, (_, count) in enumerate(leaf.ranges)]
        parts += one_hot or [values]
    return jnp.concatenate(parts, dtype=jnp.float32)


def _stacked(*parts: jax.Array) -> jax.Array:
    """`jnp.stack` as float32. XLA writes part by part faster than it concatenates."""
    whole = jnp.zeros((len(parts), *parts[0].shape), jnp.float32)
    for index, part in enumerate(parts):
        whole = jax.lax.dynamic_update_index_in_dim(whole, part.astype(jnp.float32), index, 0)
    return whole


def _padded(rows: list[Any]) -> jax.Array:
    """A vector per agent -> [N, the largest size]."""
    width = max(map(len, rows))
    return jnp.stack([jnp.pad(row, (0, width - len(row))) for row in rows])


def _decoded(chosen: jax.Array, actions: Actions) -> jax.Array:
    """The environment's action for a number, or for a row of components."""
    [part] = actions.parts
    if actions.factored:
        row = chosen[None, : actions.width]
        return part.values(row.astype(int) if part.levels else row, jnp)[0]
    number = jnp.ravel(chosen)[0].astype(int)
    return jnp.asarray(actions.tables[0])[number] if part.shape or part.is_float else number


def _numbers(infos: Any, agents: list[Any]) -> dict[str, jax.Array]:
    """The mean over agents of each number or flag in the infos, by a plain word."""
    found = defaultdict(list)
    for path, values in jax.tree_util.tree_leaves_with_path(infos):
        keys = [str(step.key) for step in path if hasattr(step, "key") and step.key not in agents]
        if keys and jnp.shape(values) in ((), (len(agents),)):
            found[re.sub(r"\W", "_", "_".join(keys).lower())].append(jnp.mean(values))
    return {name: jnp.mean(jnp.array(values)) for name, values in sorted(found.items())}


def _step_limit(env: Any) -> float:
    """The steps from which `done` is truncation. Some tasks run one step past their limit."""
    if hasattr(env, "num_outer_steps"):
        return env.num_inner_steps * env.num_outer_steps
    return getattr(env, "max_steps", None) or getattr(env, "episode_length", None) or np.inf


def _battle(env: Any, state: Any) -> tuple[Any, Any] | None:
    """The SMAX of both sides and its state, if `env` is SMAX."""
    if isinstance(env, EnemySMAX):
        return env._env, state.state
    return (env, state) if isinstance(env, tasks.SMAX) else None


def _picture(env: Any, state: Any) -> Any:
    """JaxMARL's own drawing of a state, or None. Its viewers load only when they are needed."""
    if battle := _battle(env, state):
        smax, units = battle
        shots = dict(zip(smax.agents, units.prev_attack_actions, strict=True))
        axes, halfway = Figure((4, 4)).subplots(), smax.world_steps_per_env_step // 2
        with jax.disable_jit():  # Each frame would compile anew.
            return smax.init_render(axes, (None, units, shots), halfway, units.step).get_array()
    if isinstance(env, tasks.SimpleMPE):
        from jaxmarl.environments.mpe.mpe_visualizer import MPEVisualizer, plt

        plt.close(figure := MPEVisualizer(env, [state]).fig)
        (canvas := FigureCanvasAgg(figure)).draw()
        return canvas.buffer_rgba()
    if isinstance(env, tasks.Overcooked):
        from jaxmarl.viz.overcooked_visualizer import TILE_PIXELS, OvercookedVisualizer

        edge = env.agent_view_size - 2
        grid = state.maze_map[edge:-edge, edge:-edge]
        return OvercookedVisualizer._render_grid(
            grid, TILE_PIXELS, None, agent_dir_idx=state.agent_dir_idx, agent_inv=state.agent_inv
        )
    return env.render(jax.tree.map(jnp.asarray, state)) if hasattr(env, "render") else None
