"""Sets trained traffic lights beside the rules that a city would use, on the same traffic.

python -m examples.traffic_rules [RUN_DIR ...]
"""

import itertools
import sys
from collections.abc import Callable, Iterable

import numpy as np

import bmarl_tf
from bmarl_tf import runtime
from examples.traffic import Traffic

Controller = Callable[[dict, int], dict]  # observations and the time -> actions
Timing = tuple[int, int, int]  # a light's cycle, its steps for east-west, and its offset

TUNING, TEST = range(100, 130), range(1000, 1500)


def waiting(controller: Controller, seeds: Iterable[int]) -> np.ndarray:
    """Each episode's mean number of cars waiting at a crossing."""
    env, means = Traffic(), []
    for seed in seeds:
        observations, _ = env.reset(seed)
        rewards = []
        while env.agents:
            observations, reward, *_ = env.step(controller(observations, env.time))
            rewards.append(list(reward.values()))
        means.append(-np.mean(rewards))
    return np.array(means)


def longest_queue_first(observations: dict, time: int) -> dict:
    """Green for the road with more cars. A tie keeps the light as it is."""
    actions = {}
    for agent, seen in observations.items():
        across, down = seen["queues"].reshape(2, 2).sum(1)
        actions[agent] = int(seen["green"] if across == down else down > across)
    return actions


def fixed_time(plan: list[Timing]) -> Controller:
    return lambda observations, time: {
        agent: int((time + offset) % cycle >= across)
        for agent, (cycle, across, offset) in zip(observations, plan, strict=True)
    }


def best_fixed_time() -> list[Timing]:
    """The best common cycle, then each light's split and offset in turn until none gains."""

    def cost(plan: list[Timing]) -> float:
        return waiting(fixed_time(plan), TUNING).mean()

    def refined(cycle: int) -> list[Timing]:
        timings = list(itertools.product([cycle], range(2, cycle - 1), range(cycle)))
        plan, before = min(([t] * 4 for t in timings if not t[2]), key=cost), None
        while plan != before:
            before = plan
            for light in range(4):
                others = ([*plan[:light], t, *plan[light + 1 :]] for t in timings)
                plan = min([plan, *others], key=cost)
        return plan

    return min(map(refined, range(4, 10)), key=cost)


def trained(run_dir: str) -> Controller:
    run = bmarl_tf.load(run_dir)

    def act(observations: dict, time: int) -> dict:
        if time == 0:
            run.reset()
        return run.act(observations)

    return act


if __name__ == "__main__":
    runtime.silence()
    plan = best_fixed_time()
    controllers = {
        f"fixed time {plan}": fixed_time(plan),
        "longest queue first": longest_queue_first,
    }
    print(f"Cars waiting per crossing over {len(TEST)} episodes (± one standard error):")
    for name, controller in (controllers | {run: trained(run) for run in sys.argv[1:]}).items():
        cars = waiting(controller, TEST)
        print(f"  {cars.mean():.2f} ± {cars.std(ddof=1) / len(cars) ** 0.5:.2f}  {name}")
