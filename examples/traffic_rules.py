"""Sets trained traffic lights beside the rules that a city would use, on the same traffic.

python -m examples.traffic_rules [RUN_DIR ...]
"""

import itertools
import sys
from collections.abc import Callable, Iterable

import numpy as np

import bmarl_tf
from bmarl_tf import runtime
from examples.traffic import Traffic, drive

Controller = Callable[[dict, int], dict]  # observations and the time -> actions
Timing = tuple[int, int, int]  # a light's cycle, its steps for east-west, and its offset

TUNING, TEST = range(100, 200), range(1000, 1500)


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


def longest_queue_first(margin: int) -> Controller:
    """A light changes once the red road has over `margin` more cars than the green one."""

    def choose(seen: dict) -> int:
        roads, green = seen["queues"].reshape(2, 2).sum(1), int(seen["green"])
        return 1 - green if roads[1 - green] > roads[green] + margin else green

    return lambda observations, time: {agent: choose(seen) for agent, seen in observations.items()}


def fixed_time(plan: list[Timing]) -> Controller:
    return lambda observations, time: {
        agent: int((time + offset) % cycle >= across)
        for agent, (cycle, across, offset) in zip(observations, plan, strict=True)
    }


def best_fixed_time() -> list[Timing]:
    """For each common cycle, improves each light's split and offset in turn until none gains."""
    env, arrivals = Traffic(), []
    for seed in TUNING:
        env.reset(seed)
        arrivals.append(env.arrivals)
    traffic = np.stack(arrivals, -1)[..., None]  # step, way, road, seed, 1

    def best(plans: list[list[Timing]]) -> list[Timing]:
        """Drives every plan through every episode at once."""
        cycle, across, offset = np.transpose(plans).reshape(3, 2, 2, 1, -1)
        queues = np.zeros((4, 2, 2, len(TUNING), len(plans)), np.float32)
        green, total = np.zeros_like(cycle), np.zeros(len(plans))
        for time, new in enumerate(traffic):
            wanted = (time + offset) % cycle >= across
            total += drive(queues, green, wanted, new.repeat(len(plans), -1)).sum((0, 1, 2))
            green = wanted
        return plans[total.argmin()]

    def refined(cycle: int) -> list[Timing]:
        timings = list(itertools.product([cycle], range(2, cycle - 1), range(cycle)))
        plan, before = best([[timing] * 4 for timing in timings]), None
        while plan != before:
            before = plan
            for lights in ({0, 1}, {2, 3}, {0}, {1}, {2}, {3}):  # a whole row, or one light
                tried = ([t if i in lights else own for i, own in enumerate(plan)] for t in timings)
                plan = best([plan, *tried])
        return plan

    return best([refined(cycle) for cycle in range(4, 17)])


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
    margin = min(range(8), key=lambda margin: waiting(longest_queue_first(margin), TUNING).mean())
    controllers = {
        f"fixed time {plan}": fixed_time(plan),
        "longest queue first": longest_queue_first(0),
        f"the same, changing only at a lead of over {margin}": longest_queue_first(margin),
    }
    print(f"Cars waiting per crossing over {len(TEST)} episodes (± one standard error):")
    for name, controller in (controllers | {run: trained(run) for run in sys.argv[1:]}).items():
        cars = waiting(controller, TEST)
        print(f"  {cars.mean():.2f} ± {cars.std(ddof=1) / len(cars) ** 0.5:.2f}  {name}")
