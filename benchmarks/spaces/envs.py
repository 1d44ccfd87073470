"""The environments, each with its own defaults. They need benchmarks/spaces/requirements.txt."""

from typing import Any

import pettingzoo


def half_cheetah(**kwargs: Any) -> pettingzoo.ParallelEnv:
    from gymnasium_robotics import mamujoco_v1

    return mamujoco_v1.parallel_env("HalfCheetah", "2x3", **kwargs)


def pistonball(**kwargs: Any) -> pettingzoo.ParallelEnv:
    """Each piston's tall, narrow view keeps its proportions."""
    return _from_pixels("butterfly/pistonball", 16, 60, kwargs)


def cooperative_pong(**kwargs: Any) -> pettingzoo.ParallelEnv:
    return _from_pixels("butterfly/cooperative_pong", 84, 84, kwargs)


def _from_pixels(name: str, width: int, height: int, kwargs: Any) -> pettingzoo.ParallelEnv:
    """The blue channel, resized, with the last three frames stacked."""
    import supersuit

    kwargs = {"render_mode": "rgb_array"} | kwargs  # Without it they do not draw what agents see.
    env = supersuit.color_reduction_v0(pettingzoo.make("parallel", name, **kwargs), "B")
    return supersuit.frame_stack_v1(supersuit.resize_v1(env, width, height, True), 3)
