"""What a run writes for people to read: `metrics.csv`, TensorBoard events and `curve.png`."""

import math
import time

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from bmarl_tf.runs import metrics
from bmarl_tf.runs.files import replacing, write_text
from bmarl_tf.runs.folder import RunFolder

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


class Outputs:
    """Starts each file again from `rows`, which drops whatever followed the checkpoint."""

    def __init__(self, folder: RunFolder, columns: list[str], rows: list[list[float]]) -> None:
        self._folder = folder
        self._columns = columns
        self._rows = list(rows)
        write_text(folder.metrics, ",".join(columns) + "\n" + "".join(map(metrics.csv_line, rows)))
        self._started = time.time() - (rows[-1][2] if rows else 0)
        self._events = tf.io.TFRecordWriter(str(folder.events))
        self._write_events(rows)

    def append(self, rows: list[list[float]]) -> None:
        if rows:
            with self._folder.metrics.open("a", encoding="utf-8", newline="") as file:
                file.writelines(map(metrics.csv_line, rows))
            self._write_events(rows)
            self._rows += rows

    def draw_curve(self, title: str) -> None:
        """Reward against episodes: one line, or one per role where their rewards differ."""
        if not self._rows:
            return
        table = dict(zip(self._columns, np.array(self._rows).T, strict=True))
        prefix = "reward_per_step_"
        lines = {k.removeprefix(prefix): v for k, v in table.items() if k.startswith(prefix)}
        if all(np.allclose(line, table["reward_per_step"], atol=1e-5) for line in lines.values()):
            lines = {"team": table["reward_per_step"]}
        window = np.ones(max(1, len(self._rows) // 25))
        count = np.convolve(np.ones(len(self._rows)), window, "same")

        figure = Figure(figsize=(7, 4), dpi=120, layout="constrained")
        axes = figure.subplots()
        axes.set_prop_cycle(color=COLOURS)
        for name, line in lines.items():
            (smooth,) = axes.plot(table["episode"], np.convolve(line, window, "same") / count)
            smooth.set_label(name)
            axes.plot(table["episode"], line, ".", color=smooth.get_color(), alpha=0.3, ms=4)
        axes.set(title=title, xlabel="episode", ylabel="reward per agent per step")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
        with replacing(self._folder.curve) as file:
            figure.savefig(file, format="png")

    def close(self) -> None:
        self._events.close()

    def _write_events(self, rows: list[list[float]]) -> None:
        for row in rows:
            event = tf.compat.v1.Event(wall_time=self._started + row[2], step=int(row[0]))
            for tag, value in zip(self._columns[1:], row[1:], strict=True):
                if not math.isnan(value):
                    event.summary.value.add(tag=tag, simple_value=value)
            self._events.write(event.SerializeToString())
        self._events.flush()
