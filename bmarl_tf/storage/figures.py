"""The look of a run's own figures."""

from pathlib import Path

from matplotlib.figure import Figure

from bmarl_tf.storage.files import replacing

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


def save_png(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    with replacing(path) as file:
        figure.savefig(file, format="png")
