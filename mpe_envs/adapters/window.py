"""Shows frames on a screen, for `render_mode="human"`."""

import os
from typing import Any

import numpy as np
from gymnasium import error

from mpe_envs import render


class Window:
    """Opens with the first frame, and paces those that follow."""

    def __init__(self) -> None:
        self._pygame: Any = None

    def show(self, frame: np.ndarray) -> None:
        if self._pygame is None:
            self._open()
        pygame = self._pygame
        pygame.surfarray.blit_array(self._screen, frame.swapaxes(0, 1))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(render.FRAMES_PER_SECOND)

    def close(self) -> None:
        if self._pygame is not None:
            self._pygame.display.quit()
            self._pygame = None

    def _open(self) -> None:
        try:
            import pygame
        except ImportError:
            raise error.DependencyNotInstalled(
                "render_mode='human' needs pygame: pip install pygame-ce"
            ) from None
        pygame.display.init()
        # With no screen, SDL quietly draws where nobody can see.
        unseen = pygame.display.get_driver() in ("offscreen", "dummy")
        if unseen and "SDL_VIDEODRIVER" not in os.environ:
            pygame.display.quit()
            raise RuntimeError("render_mode='human' found no screen; use 'rgb_array'")
        pygame.display.set_caption("mpe_envs")
        self._screen = pygame.display.set_mode((render.SIZE, render.SIZE))
        self._clock = pygame.time.Clock()
        self._pygame = pygame
