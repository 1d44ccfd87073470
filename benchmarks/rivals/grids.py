"""Other libraries' grid world steps per second: whole episodes, on random actions."""

from typing import Any

import numpy as np

from benchmarks.machine import seconds_per_call

BUDGET = 0.7  # seconds per figure
STEPS = 25  # per compiled call


def originals(names: list[str]) -> list[float]:
    return [_original(name) for name in names]


def _original(name: str) -> float:
    import gymnasium

    package, steps = ("rware", 500) if name.startswith("rware") else ("lbforaging", 50)
    env: Any = gymnasium.make(f"{package}:{name}", disable_env_checker=True).unwrapped
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]
    env.reset(seed=0)

    def episode() -> None:
        env.reset()
        for chosen in actions:
            env.step(chosen)

    return steps / seconds_per_call(episode, BUDGET)


def jumanji(tasks: list[dict[str, Any]], batch: int) -> list[float]:
    """`tasks` holds the fields of `mpe_envs.grids.tasks.Foraging` or of a tiny `Warehouse`."""
    return [_jumanji_rate(_jumanji_env(task), batch) for task in tasks]


def _jumanji_env(task: dict[str, Any]) -> Any:
    from jumanji.environments.routing import lbf, robot_warehouse

    agents, limit = task["agents"], task["episode_length"]
    if "layout" in task:
        generator = robot_warehouse.generator.RandomGenerator(1, 3, 8, agents, 1, agents)
        return robot_warehouse.env.RobotWarehouse(generator, time_limit=limit)
    generator = lbf.generator.RandomGenerator(
        task["size"], agents, task["foods"], task["sight"] or task["size"], force_coop=task["coop"]
    )
    return lbf.env.LevelBasedForaging(generator, time_limit=limit)


def _jumanji_rate(env: Any, batch: int) -> float:
    import jax

    # One reset an episode, because its wrappers would also compute one at every step.
    reset = jax.jit(jax.vmap(env.reset))

    @jax.jit
    def rollout(state: Any, actions: Any) -> Any:
        def step(state: Any, chosen: Any) -> Any:
            state, timestep = jax.vmap(env.step)(state, chosen)
            return state, (timestep.observation.agents_view, timestep.reward)

        return jax.lax.scan(step, state, actions)

    counts = np.asarray(env.action_spec.num_values)
    actions = np.random.default_rng(0).integers(counts, size=(STEPS, batch, len(counts)))
    actions, keys = jax.numpy.asarray(actions), jax.random.split(jax.random.PRNGKey(0), batch)

    def episode() -> None:
        state, _ = reset(keys)
        for _ in range(env.time_limit // STEPS):
            state, _ = jax.block_until_ready(rollout(state, actions))

    return env.time_limit * batch / seconds_per_call(episode, BUDGET)
