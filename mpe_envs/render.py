"""Draws particle worlds, and the shapes of other pictures, with Pillow. It needs no display."""

import colorsys

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mpe_envs.scenario import Scenario
from mpe_envs.world import SILENT, World

SIZE = 400
FRAMES_PER_SECOND = 10
_OVERSAMPLE = 2
GREY = "#9a9a9a"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


def palette(index: int) -> str:
    """A colour for each index, as #rrggbb."""
    if index < len(_COLOURS):
        return _COLOURS[index]
    rgb = colorsys.hsv_to_rgb(index * 0.618 % 1, 0.7, 0.7)
    return "#" + "".join(f"{round(255 * part):02x}" for part in rgb)


class Canvas:
    """Draws in world coordinates, with y upwards."""

    def __init__(self, half_width: float) -> None:
        self._pixels = SIZE * _OVERSAMPLE
        self._scale = self._pixels / (2 * half_width)
        self._image = Image.new("RGB", (self._pixels, self._pixels), "white")
        self._draw = ImageDraw.Draw(self._image)

    def pixels(self) -> np.ndarray:
        """The picture, as uint8 [SIZE, SIZE, 3]."""
        return np.array(self._image.reduce(_OVERSAMPLE))

    def _at(self, point: np.ndarray) -> tuple[float, float]:
        x, y = self._pixels / 2 + self._scale * point * (1, -1)
        return float(x), float(y)

    def _box(self, centre: np.ndarray, radius: float) -> list[tuple[float, float]]:
        corner = np.array([radius, -radius])
        return [self._at(centre - corner), self._at(centre + corner)]

    def circle(self, centre: np.ndarray, radius: float, fill: str | None, edge: str) -> None:
        self._draw.ellipse(self._box(centre, radius), fill, edge, width=4)

    def square(self, centre: np.ndarray, radius: float, fill: str | None, edge: str) -> None:
        self._draw.rectangle(self._box(centre, radius), fill, edge, width=2)

    def line(self, start: np.ndarray, end: np.ndarray, colour: str) -> None:
        self._draw.line([self._at(start), self._at(end)], colour, width=1)

    def label(self, centre: np.ndarray, text: str, height: float) -> None:
        font = ImageFont.load_default(max(self._scale * height, 8))
        self._draw.text(self._at(centre), text, "white", font, anchor="mm")


def frame(scenario: Scenario, world: World, index: int = 0) -> np.ndarray:
    """World `index` of a batch, as uint8 [SIZE, SIZE, 3].

    Movers are discs and speakers are squares. A pair shares a colour and a line, its goal
    has a ring of that colour, and both of them show the latest message.
    """
    position, landmarks, symbol = (
        np.asarray(values)[..., index] for values in (world.position, world.landmarks, world.symbol)
    )
    errands = scenario.errands({k: np.asarray(v)[:, index].tolist() for k, v in world.task.items()})
    members, scenery = list(scenario.members().values()), scenario.scenery()
    canvas = Canvas(max(1.25, np.abs(np.concatenate([position, landmarks])).max() + 0.15))
    canvas.square(np.zeros(2), 1.0, None, GREY)
    for landmark in landmarks:
        canvas.circle(landmark, scenery.radius, GREY, GREY)

    colours = [palette(scenario.roles().index(role)) for role in members]
    messages = {i: symbol[i] for i, role in enumerate(members) if role.symbols}
    rings = np.zeros(len(landmarks))
    for number, (speaker, mover, goal) in enumerate(errands):
        colours[speaker] = colours[mover] = palette(number)
        messages[mover] = symbol[speaker]
        canvas.line(position[speaker], position[mover], colours[mover])
        canvas.circle(landmarks[goal], 0.12 + 0.03 * rings[goal], None, colours[mover])
        rings[goal] += 1

    for agent in sorted(range(len(members)), key=lambda agent: not members[agent].symbols):
        role = members[agent]
        shape = canvas.square if role.symbols else canvas.circle
        shape(position[agent], role.radius, colours[agent], colours[agent])
        if messages.get(agent, SILENT) != SILENT:
            canvas.label(position[agent], str(messages[agent]), 1.6 * role.radius)
    return canvas.pixels()
