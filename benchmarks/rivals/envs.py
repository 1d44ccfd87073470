"""Environment steps per second: whole episodes of 25 steps, from a reset, on random actions."""

import importlib
from typing import Any

import numpy as np

from benchmarks.machine import seconds_per_call

STEPS = 25


def pettingzoo_rate(env: Any) -> float:
    rng = np.random.default_rng(0)
    sizes = {agent: env.action_space(agent).n for agent in env.possible_agents}
    actions = [{agent: int(rng.integers(n)) for agent, n in sizes.items()} for _ in range(STEPS)]

    def episode() -> None:
        env.reset()
        for chosen in actions:
            env.step(chosen)

    return STEPS / seconds_per_call(episode)


def mpe2(task: str) -> float:
    return pettingzoo_rate(importlib.import_module(f"mpe2.simple_{task}_v4").parallel_env())


def jaxmarl(task: str, batch: int) -> float:
    import jax
    from jaxmarl import make

    env = make(
        {"speaker_listener": "MPE_simple_speaker_listener_v4", "tag": "MPE_simple_tag_v3"}[task]
    )
    rng = np.random.default_rng(0)
    actions = {
        agent: jax.numpy.asarray(rng.integers(env.action_space(agent).n, size=(STEPS, batch)))
        for agent in env.agents
    }

    @jax.jit
    def episodes(keys: Any, actions: Any) -> Any:
        # `step_env`, because `step` also computes a reset at every step, which ours does not.
        def step(state: Any, chosen: Any) -> Any:
            observation, state, reward, _, _ = jax.vmap(env.step_env)(keys, state, chosen)
            return state, (observation, reward)

        first, state = jax.vmap(env.reset)(keys)
        return first, jax.lax.scan(step, state, actions)[1]

    keys = jax.random.split(jax.random.PRNGKey(0), batch)
    return STEPS * batch / seconds_per_call(lambda: jax.block_until_ready(episodes(keys, actions)))


def vmas(task: str, batch: int) -> float:
    import torch
    from vmas import make_env

    env = make_env(f"simple_{task}", batch, continuous_actions=False, max_steps=STEPS, seed=0)
    actions = [[torch.randint(s.n, (batch, 1)) for s in env.action_space] for _ in range(STEPS)]

    @torch.no_grad()
    def episodes() -> None:
        env.reset()
        for chosen in actions:
            env.step(chosen)

    return STEPS * batch / seconds_per_call(episodes)
