"""Environment speed on one core, beside JaxMARL, VMAS and mpe2 (`make peers` installs them).

python -m benchmarks.envs [peers] [scaling]
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import mpe_envs
from benchmarks import machine
from benchmarks.rivals.envs import STEPS, pettingzoo_rate
from bmarl_tf import runtime

TASKS = {"speaker_listener": "cooperative_communication", "tag": "predator_prey"}


def episodes_of(env: Any) -> tuple[Callable, tuple]:
    """A compiled function that returns every observation and reward of a batch of episodes,
    and arguments for it."""
    import tensorflow as tf

    @tf.function(jit_compile=True, autograph=False)
    def episodes(seed: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, ...]:
        start = env.reset(seed)
        _, steps = tf.scan(lambda last, chosen: env.step(last[0], chosen), actions, start)
        return start[1].observation, steps.observation, steps.reward

    shape = (STEPS, env.batch_size, len(env.agents))
    actions = np.random.default_rng(0).integers(env.n_actions, size=shape, dtype=np.int32)
    return episodes, (tf.constant([0, 1]), tf.constant(actions))


def batched_rates(cases: list[tuple[str, int, dict[str, Any]]]) -> list[float]:
    runtime.prepare(1)
    rates = []
    for name, batch, parameters in cases:
        episodes, arguments = episodes_of(mpe_envs.make(name, batch, **parameters))
        rates.append(STEPS * batch / machine.seconds_per_call(lambda: episodes(*arguments)))  # noqa: B023
    return rates


def adapter_rate(name: str) -> float:
    return pettingzoo_rate(mpe_envs.parallel_env(name, physics="mpe2"))


def _rival(function: str, *arguments: Any) -> float:
    return machine.isolated(f"benchmarks.rivals.envs:{function}", *arguments, peer=True)


def peers(targets: machine.Targets) -> None:
    rows = []
    for task, name in TASKS.items():
        ours, theirs = machine.isolated("benchmarks.envs:adapter_rate", name), _rival("mpe2", task)
        rows.append([task, "1, PettingZoo", f"{ours:,.0f}", "", "", f"{theirs:,.0f}"])
        targets.at_least(f"{task}: adapter over mpe2", ours / theirs, 1 if task == "tag" else 0.5)
        for batch in (128, 4096):
            (ours,) = machine.isolated(
                "benchmarks.envs:batched_rates", [(name, batch, {"physics": "mpe2"})]
            )
            rivals = [_rival(library, task, batch) for library in ("jaxmarl", "vmas")]
            rows.append([task, f"{batch:,}", *(f"{rate:,.0f}" for rate in (ours, *rivals)), ""])
            targets.at_least(f"{task}, batch {batch}: over the fastest peer", ours / max(rivals), 3)
    machine.table(["steps/s", "batch", "mpe_envs", "JaxMARL", "VMAS", "mpe2"], rows)


def scaling(targets: machine.Targets) -> None:
    batches, rows = (256, 1024, 4096, 16_384, 65_536), []
    for name in mpe_envs.scenario_names():
        rates = machine.isolated("benchmarks.envs:batched_rates", [(name, b, {}) for b in batches])
        rows.append([name, *(f"{1e9 / rate:.0f}" for rate in rates)])
        targets.under(
            f"{name}: exponent of cost against batch",
            _exponent(batches, np.divide(batches, rates)),
            1.15,
        )
    machine.table(["ns per world and step, at batch", *(f"{batch:,}" for batch in batches)], rows)

    pairs = (4, 8, 16, 32, 64)
    cases = [("rover_tower", 256, {"pairs": count}) for count in pairs]
    costs = 1e9 / np.array(machine.isolated("benchmarks.envs:batched_rates", cases))
    values = [2 * count * (count + 9) for count in pairs]
    machine.table(
        ["Rover Tower pairs", *map(str, pairs)],
        [["observation values", *values], ["ns per world and step", *(f"{c:,.0f}" for c in costs)]],
    )
    targets.under(
        "rover_tower: exponent of cost against observations", _exponent(values, costs), 1.15
    )


def _exponent(sizes: Any, costs: Any) -> float:
    """The slope on log-log axes: 1 is linear. Leaving the caches adds a little."""
    return np.polyfit(np.log(sizes), np.log(costs), 1)[0]


if __name__ == "__main__":
    machine.main(__doc__, peers, scaling)
