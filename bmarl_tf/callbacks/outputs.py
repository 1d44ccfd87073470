"""What a run writes for people to read: CSV files, TensorBoard events and `curve.png`."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from bmarl_tf.config import Config
from bmarl_tf.storage.figures import COLOURS, save_png
from bmarl_tf.storage.files import write_text
from bmarl_tf.storage.folder import RunFolder
from bmarl_tf.training.table import Table

_CURVE_EVERY_SECONDS = 60


def csv_line(row: Sequence[float]) -> str:
    """Counts in full, the rest to seven digits, and a blank where nothing was measured."""
    figures = ("" if math.isnan(value) else f"{value:.7g}" for value in row[2:])
    return ",".join([f"{row[0]:.0f}", f"{row[1]:.0f}", *figures]) + "\n"


class Outputs:
    """Starts each file again, which drops whatever followed the checkpoint."""

    def __init__(self, folder: RunFolder, config: Config, seconds: float) -> None:
        self._folder, self._config = folder, config
        self._started, self._drawn = time.time() - seconds, time.monotonic()
        self._written: dict[Path, Table] = {}
        self._events = tf.io.TFRecordWriter(str(folder.events))
        folder.evaluations.unlink(missing_ok=True)

    def write(self, metrics: Table, evaluations: Table, draw: bool = False) -> None:
        """Brings the files up to these tables. The curve follows once a minute, or if `draw`."""
        self._append(self._folder.metrics, metrics, "")
        if len(evaluations):
            self._append(self._folder.evaluations, evaluations, "evaluation/")
        if len(metrics) and (draw or time.monotonic() - self._drawn > _CURVE_EVERY_SECONDS):
            self._draw(metrics.columns(), evaluations.columns())
            self._drawn = time.monotonic()

    def close(self) -> None:
        self._events.close()

    def _append(self, path: Path, table: Table, tag_prefix: str) -> None:
        before, self._written[path] = self._written.get(path, Table()), table
        new = table.values[len(before) :].tolist()
        if before.names != table.names:
            lines = map(csv_line, table.values.tolist())
            write_text(path, ",".join(table.names) + "\n" + "".join(lines))
        elif new:
            with path.open("a", encoding="utf-8", newline="") as file:
                file.writelines(map(csv_line, new))
        for row in new:
            step = int(self._config.spent(*row[:2]))
            event = tf.compat.v1.Event(wall_time=self._started + row[2], step=step)
            for tag, value in zip(table.names, row, strict=True):
                if not math.isnan(value):
                    event.summary.value.add(tag=tag_prefix + tag, simple_value=value)
            self._events.write(event.SerializeToString())
        self._events.flush()

    def _draw(self, table: dict[str, np.ndarray], evaluations: dict[str, np.ndarray]) -> None:
        """The return, by role where they differ, and below it any other score that varies."""
        stored, prefix = self._config.stored(), "reward_per_episode_"
        lines = {k.removeprefix(prefix): k for k in table if k.startswith(prefix)}
        if all(
            np.allclose(table[k], table["reward_per_episode"], atol=1e-5) for k in lines.values()
        ):
            lines = {"all agents": "reward_per_episode"}
        others = (k for k in table if k == "episode_length" or k.startswith("info_"))
        varying = [k for k in others if len(np.unique(table[k][~np.isnan(table[k])])) > 1][:3]
        panels = {"return per agent": lines} | {name: {"": name} for name in varying}
        along = "env_steps" if self._config.steps else "episode"
        window = np.ones(max(1, len(table[along]) // 25))
        count = np.convolve(np.ones(len(table[along])), window, "same")

        figure = Figure(figsize=(7, 4 + 1.5 * len(varying)), dpi=120, layout="constrained")
        heights = [2.5] + [1] * len(varying)
        column = figure.subplots(len(panels), squeeze=False, sharex=True, height_ratios=heights)[
            :, 0
        ]
        for axes, (label, names) in zip(column, panels.items(), strict=True):
            axes.set_prop_cycle(color=COLOURS)
            axes.set_ylabel(label)
            for name, key in names.items():
                smooth = np.convolve(table[key], window, "same") / count
                colour = axes.plot(table[along], smooth, label=name)[0].get_color()
                axes.plot(table[along], table[key], ".", color=colour, alpha=0.3, ms=4)
                if key in evaluations:
                    marks = evaluations[along], evaluations[key], "o"
                    axes.plot(*marks, color=colour, mfc="none", label=f"{name}, evaluated")
        column[0].set_title("{algorithm} on {env}, seed {seed}".format(**stored))
        column[0].legend(frameon=False)
        column[-1].set_xlabel(self._config.budget_unit)
        save_png(figure, self._folder.curve)
