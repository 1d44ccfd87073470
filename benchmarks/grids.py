"""Grid world speed on one core, beside the original packages and Jumanji (`make peers`).

python -m benchmarks.grids [peers] [small] [transfer]
"""

import dataclasses
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

import bmarl_tf
import mpe_envs
from benchmarks import machine
from benchmarks.rivals.grids import BUDGET, STEPS
from mpe_envs import catalog

BATCH = 1024
SMALL_BATCH = 16
TASKS = ["Foraging-8x8-2p-2f-coop-v3", "Foraging-2s-15x15-4p-4f-v3", "rware-tiny-4ag-v2"]
# The package of the original, the steps to train for, and the episodes to play in the original.
TRANSFERS = {
    "Foraging-8x8-2p-2f-v3": ("lbforaging", 1_000_000, 1000),
    "rware-tiny-4ag-v2": ("rware", 1_500_000, 60),
}


def _rates(name: str, batch: int) -> list[float]:
    """Steps per second on random actions, keeping every observation and reward.

    Whenever a copy ends, the whole batch is reset and the ended copies take their new start.
    The first rate is for copies that begin together. In the second they are at random points of
    their episodes, as in training, so that resets are frequent.
    """
    import tensorflow as tf

    env, rng = mpe_envs.make(name, batch), np.random.default_rng(0)

    def step(state: Any, actions: tf.Tensor, seed: tf.Tensor) -> tuple[Any, ...]:
        state, timestep = env.step(state, actions)
        done = timestep.terminated | timestep.truncated

        def restart() -> tuple[Any, tf.Tensor]:
            fresh, first = env.reset(seed)
            merged = tf.nest.map_structure(lambda new, old: tf.where(done, new, old), fresh, state)
            return merged, tf.where(done[:, None, None], first.observation, timestep.observation)

        kept = tf.cond(tf.reduce_any(done), restart, lambda: (state, timestep.observation))
        return *kept, timestep.reward

    @tf.function(jit_compile=True, autograph=False)
    def rollout(state: Any, actions: tf.Tensor, seeds: tf.Tensor) -> tuple[Any, ...]:
        def body(i: tf.Tensor, state: Any, logs: list[Any]) -> tuple[Any, ...]:
            state, *seen = step(state, actions[i], seeds[i])
            return i + 1, state, [log.write(i, x) for log, x in zip(logs, seen, strict=True)]

        logs = [tf.TensorArray(tf.float32, STEPS) for _ in ("observations", "rewards")]
        _, state, logs = tf.while_loop(lambda i, *_: i < STEPS, body, (0, state, logs))
        return state, *(log.stack() for log in logs)

    shape = (STEPS, batch, len(env.agents))
    actions = tf.constant(rng.integers(env.n_actions, size=shape, dtype=np.int32))
    seeds = tf.constant(rng.integers(2**31, size=(STEPS, 2), dtype=np.int32))

    def rate(state: Any) -> float:
        def episode() -> None:
            nonlocal state
            for _ in range(env.episode_length // STEPS):
                state, *_ = rollout(state, actions, seeds)

        return env.episode_length * batch / machine.seconds_per_call(episode, BUDGET)

    start, _ = env.reset(0)
    elapsed = rng.integers(env.episode_length, size=batch, dtype=np.int32)
    return [rate(start), rate(start._replace(step=tf.constant(elapsed)))]


def our_rates(names: list[str], batch: int) -> list[list[float]]:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.set_visible_devices([], "GPU")
    return [_rates(name, batch) for name in names]


def peers(targets: machine.Targets) -> None:
    tasks = [dataclasses.asdict(catalog.build(name)) for name in TASKS]
    ports = machine.isolated("benchmarks.rivals.grids:jumanji", tasks, BATCH, peer=True)
    originals = machine.isolated("benchmarks.rivals.grids:originals", TASKS)
    ours = machine.isolated("benchmarks.grids:our_rates", TASKS, BATCH)
    rows = []
    for name, rates, original, port in zip(TASKS, ours, originals, ports, strict=True):
        rows.append([name, *(f"{rate:,.0f}" for rate in (*rates, original, port))])
        targets.at_least(f"{name}: over the original", rates[0] / original, 200)
        targets.at_least(f"{name}: over Jumanji", rates[0] / port, 2)
    machine.table(
        [f"steps/s, batch {BATCH:,}", "mpe_envs", "staggered", "original", "Jumanji"], rows
    )


def small(targets: machine.Targets) -> None:
    names = TASKS[::2]
    ours = machine.isolated("benchmarks.grids:our_rates", names, SMALL_BATCH)
    machine.table(
        [f"steps/s, batch {SMALL_BATCH}", "mpe_envs", "staggered"],
        ([name, *(f"{r:,.0f}" for r in rates)] for name, rates in zip(names, ours, strict=True)),
    )


def played_in_both(name: str) -> list[dict[str, Any]]:
    """The scores of a team trained in our version: there, and in the original package."""
    package, steps, episodes = TRANSFERS[name]
    learner = {"algorithm": "examples.actor_critic:ActorCritic", "num_envs": 32, "hidden_size": 64}
    config = bmarl_tf.Config(given=learner, env=name, steps=steps, threads=1)
    with tempfile.TemporaryDirectory() as folder:
        run = bmarl_tf.train(config, folder, progress=False)
    return [bmarl_tf.evaluate(run), bmarl_tf.evaluate(run, episodes, env=f"{package}:{name}")]


def transfer(targets: machine.Targets) -> None:
    def rows() -> Iterator[list[str]]:
        for name in TRANSFERS:
            both = machine.isolated("benchmarks.grids:played_in_both", name, cores=None)
            gap = abs(both[0]["reward_per_episode"] - both[1]["reward_per_episode"])
            error = np.hypot(*(scores["episode_standard_error"] for scores in both))
            targets.under(f"{name}: standard errors between the two", gap / error, 1.96)
            cells = ([s["reward_per_episode"], *s["episode_interval"]] for s in both)
            yield [name, *("{:.3f} ({:.3f} to {:.3f})".format(*cell) for cell in cells)]

    machine.table(["return per agent", "in mpe_envs", "in the original"], rows())


if __name__ == "__main__":
    machine.main(__doc__, peers, small, transfer)
