"""JaxMARL's environments in our compiled loop, beside the same loop in JAX, on one core.

python -m benchmarks.jaxmarl_envs

It needs the jaxmarl extra. Both loops take random legal actions, restart finished episodes, and
keep every observation, mask and reward. Our rows in which a copy only resets do not count as steps.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import machine
from bmarl_tf import Config, runtime
from bmarl_tf.envs.settings import EnvSettings

COPIES, ROWS, SECONDS = 64, 32, 3.0
TASKS: dict[str, tuple[str, dict[str, Any]]] = {
    "SMAX 3m": ("smax", {"map": "3m"}),
    "Overcooked": ("jaxmarl:make", {"env_id": "overcooked"}),
    "Hanabi": ("jaxmarl:make", {"env_id": "hanabi"}),
    "simple spread": ("jaxmarl:make", {"env_id": "MPE_simple_spread_v3"}),
}

# Plays `ROWS` more rows from a seed [ROWS, 2], and returns the number of steps in them.
Player = Callable[[np.ndarray], int]


def _in_tensorflow(env: Any, preferences: np.ndarray) -> Player:
    import tensorflow as tf

    from bmarl_tf.envs.env import Action
    from bmarl_tf.ops.graphs import compiled

    @compiled
    def rows(carry: tuple, seeds: tf.Tensor, preferences: tf.Tensor) -> tuple:
        def shown(now: Any) -> list[tf.Tensor]:
            return [now.observation, now.legal, now.global_state, now.reward, now.final]

        def body(index: tf.Tensor, carry: tuple, kept: list) -> tuple:
            state, now = carry
            action = tf.argmax(tf.where(now.legal, preferences[index], 0.0), -1, tf.int32)
            kept = [array.write(index, x) for array, x in zip(kept, shown(now), strict=True)]
            return (
                index + 1,
                env.step(state, now, Action(action, now.observation[..., :0]), seeds[index]),
                kept,
            )

        empty = [tf.TensorArray(x.dtype, ROWS, element_shape=x.shape) for x in shown(carry[1])]
        _, carry, kept = tf.while_loop(lambda index, *_: index < ROWS, body, (0, carry, empty))
        return carry, [array.stack() for array in kept]

    carry, given = compiled(env.reset)(tf.constant([0, 1])), tf.constant(preferences)

    def play(seeds: np.ndarray) -> int:
        nonlocal carry
        carry, kept = rows(carry, seeds, given)
        return int((~kept[-1].numpy()).sum())

    return play


def _in_jax(env: Any, masked: bool, preferences: np.ndarray) -> Player:
    """The loop of JaxMARL's own baselines, around its `step`."""
    import jax
    import jax.numpy as jnp

    def stacked(by_agent: dict[str, Any]) -> Any:
        return jnp.stack([by_agent[agent].reshape(COPIES, -1) for agent in env.agents], 1)

    def row(carry: tuple, given: tuple) -> tuple:
        (observations, state), (key, preference) = carry, given
        masks = jax.vmap(getattr(env, "get_legal_moves", env.get_avail_actions))
        legal = stacked(masks(state)) > 0 if masked else jnp.ones(preference.shape, bool)
        actions = dict(zip(env.agents, jnp.where(legal, preference, 0).argmax(-1).T, strict=True))
        *after, rewards, dones, _ = jax.vmap(env.step)(
            jax.random.split(key, COPIES), state, actions
        )
        seen = stacked(observations).astype(jnp.float32), legal, observations.get("world_state")
        return tuple(after), (*seen, stacked(rewards), dones["__all__"])

    rows = jax.jit(lambda carry, *given: jax.lax.scan(row, carry, given))
    carry = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.PRNGKey(0), COPIES))
    # Weakly typed leaves would make the second call compile again.
    carry, given = jax.device_put(jax.device_get((carry, preferences)))

    def play(seeds: np.ndarray) -> int:
        nonlocal carry
        carry, _ = jax.block_until_ready(rows(carry, seeds.view(np.uint32), given))
        return ROWS * COPIES

    return play


def rates() -> list[list[float]]:
    """For each task, our steps per second and JAX's. They take turns, to share any noise."""
    runtime.prepare(1)
    from bmarl_tf import seeds
    from bmarl_tf.envs.make import make_env

    rng, found = np.random.default_rng(0), []
    for name, kwargs in TASKS.values():
        settings = Config(env=name, env_kwargs=kwargs, num_envs=COPIES).of(EnvSettings)
        env = make_env(settings)
        from bmarl_tf.envs.jaxmarl_env import create

        preferences = 1 + rng.random((ROWS, COPIES, env.team.size, env.team.actions), np.float32)
        players = (
            _in_tensorflow(env, preferences),
            _in_jax(create(settings), bool(env.team.masks), preferences),
        )
        for play in players * 2:
            play(seeds.stateless(rng, ROWS))
        steps, seconds = np.zeros(2), np.zeros(2)
        while seconds.sum() < SECONDS:
            for side, play in enumerate(players):
                given, started = seeds.stateless(rng, ROWS), time.perf_counter()
                steps[side] += play(given)
                seconds[side] += time.perf_counter() - started
        found.append((steps / seconds).tolist())
    return found


def stepping(targets: machine.Targets) -> None:
    rows = []
    measured = machine.isolated("benchmarks.jaxmarl_envs:rates")
    for task, (ours, theirs) in zip(TASKS, measured, strict=True):
        rows.append([task, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}"])
        targets.at_least(f"{task}: our loop over JAX's", ours / theirs, 0.9)
    machine.table([f"steps/s, {COPIES} copies", "our loop", "JAX", "ratio"], rows)


if __name__ == "__main__":
    machine.main(__doc__, stepping)
