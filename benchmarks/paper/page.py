"""Writes the tables and figures of docs/paper.md from results/paper, without training.

make results
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes

from benchmarks import machine
from benchmarks.paper import claims
from benchmarks.paper import tables as own_tables
from benchmarks.paper.store import (
    COMMUNICATION,
    PREDATOR_PREY,
    RESULTS,
    ROVER,
    Store,
    runs_of,
    shown,
)
from bmarl_tf.errors import UserError
from bmarl_tf.report import paper, plots, tables
from bmarl_tf.report.grouping import Task
from bmarl_tf.report.markup import BLANK, Cell, Table
from bmarl_tf.report.statistics import Summary
from bmarl_tf.training.metrics import SCORE_EPISODES
from launch import command

PAGE = machine.ROOT / "docs" / "paper.md"
MARK = "<!-- `make results` writes everything below from results/paper. -->\n"
TITLES = {
    COMMUNICATION: "Cooperative Communication",
    ROVER: "Rover Tower",
    PREDATOR_PREY: "Predator Prey",
}
_TABLE = "curves wall_time checkpoints spread seeds"


class Section(NamedTuple):
    experiments: dict[str, str]  # each with the words that say what it varies
    parts: str  # the report's figures and tables
    from_paper: tuple[str, ...] | None = ()  # whose reported rows it has; None is all that it ran


SECTIONS = {
    "Table 3, and Figures 3a, 4 and 6": Section({"table3": ""}, _TABLE, None),
    "Table 4, and Figures 3b, 5 and 6": Section({"table4": ""}, f"{_TABLE} reaching", None),
    "MAAC as published": Section(
        {"maac_published": ""}, "curves checkpoints untimed seeds", ("bmarl", "maac")
    ),
    "Table 5": Section({"table5": ""}, "curves checkpoints seeds cross_play", None),
    "Figure 7": Section(
        {"figure7": ", without the entropy bonus or the posterior"}, "entropy untimed seeds"
    ),
    "Figure 8": Section({"figure8": ", with other heads"}, "curves ranking seeds"),
    "Figure 9": Section(
        {"figure9_learning_rate": ", by learning rate", "figure9_prior": ", by prior"},
        "against_learning_rate against_prior_variance seeds",
    ),
}


def _releases(parts: list[claims.Comparison]) -> str:
    return " and ".join(sorted({part.release for part in parts if part.release})) or BLANK


def _verdicts() -> Iterator[str]:
    judged = claims.claims()
    rows: list[list[Cell]] = [
        [claim, claims.overall(parts), _releases(parts)] for claim, parts in judged.items()
    ]
    yield "## Verdicts\n"
    header = ["claim", "verdict", "runs of release"]
    caption = "The paper makes five claims. The two about MAAC are each judged twice."
    yield Table("", caption, header, rows).markdown()
    words = {claims.ABOVE: "above 0", claims.BELOW: "below 0"}
    rows = [
        [
            TITLES[part.env],
            part.what,
            words.get(part.claimed, f"within ±{part.claimed[1]}"),
            tables.interval(part.difference, like=1).text if part.difference else BLANK,
            str(part.seeds),
            part.release or BLANK,
            part.verdict,
        ]
        for parts in judged.values()
        for part in parts
    ]
    header = ["task", "BMARL's", "claimed", "measured", "seeds", "release", "verdict"]
    yield Table("", "The comparisons behind them, in the same order.", header, rows).markdown()


def _plots(task: Task, summaries: list[Summary], reported: paper.Reported) -> list[plots.Plot]:
    with matplotlib.rc_context(plots.SETTINGS):
        drawn = [*plots.curves(task, summaries, {}), *plots.sweeps(task, summaries)]
    for axes in (plot.figure.axes[0] for plot in drawn if plot.name in ("curves", "wall_time")):
        if task.env == COMMUNICATION:
            axes.set_ylim(-1, -0.2)  # The first episodes would squeeze the rest into a line.
        elif task.env == ROVER and reported:
            _mark(axes, _final(task, reported))
    return drawn


def _parts(store: Store, task: Task, section: Section) -> list[plots.Plot | Table]:
    wanted = section.parts.split()
    if section.from_paper is None:
        reported = paper.reported(task)
    else:
        published = paper.figures(task.env, task.role)
        reported = {name: published[name] for name in section.from_paper}
    summaries = [Summary.of(task, group, SCORE_EPISODES) for group in task.groups]
    writers: dict[str, Callable[[], Table]] = {
        "checkpoints": lambda: tables.checkpoints(task, SCORE_EPISODES, reported),
        "spread": lambda: tables.spread(summaries, SCORE_EPISODES),
        "untimed": lambda: own_tables.untimed(tables.spread(summaries, SCORE_EPISODES)),
        "ranking": lambda: tables.ranking(summaries),
        "seeds": lambda: own_tables.seeds(task, summaries),
        "reaching": lambda: own_tables.reaching(task, _final(task, reported)),
        "cross_play": lambda: own_tables.cross_play(store, task),
    }
    return [
        *(plot for plot in _plots(task, summaries, reported) if plot.name in wanted),
        *(writers[name]() for name in wanted if name in writers),
    ]


def _final(task: Task, reported: paper.Reported) -> float:
    """The paper's last score for BMARL."""
    return reported["bmarl"][task.planned][0]


def _mark(axes: Axes, score: float) -> None:
    axes.axhline(score, color="#444444", linestyle=":", linewidth=1)
    label, edge = f"the paper's\n{score}", axes.get_yaxis_transform()
    axes.text(1.01, score, label, size=8, va="center", transform=edge)


def _source(store: Store, task: Task) -> str:
    processors = " and ".join(store.processors(task))
    trained = f"Release {store.path.name}" + (processors and f", on {processors}")
    scored = task.role and f", scored for the {task.role}"
    return f"{scored}. Runs have {task.planned:,} episodes. {trained}."


def build() -> tuple[str, dict[Path, plots.Plot]]:
    """The text below the mark, and the figures by their paths from the page."""
    text, figures = list(_verdicts()), {}
    for title, section in SECTIONS.items():
        text.append(f"## {title}\n")
        envs = (c.env_name for name in section.experiments for c in runs_of(name).values())
        for env in dict.fromkeys(envs):
            for name, varied in section.experiments.items():
                store, task = shown(name, env)
                subject = TITLES[env] + varied
                if not task:
                    text.append(f"{subject}: not run.\n")
                    continue
                text.append(f"{subject}{_source(store, task)}\n")
                for part in _parts(store, task, section):
                    if isinstance(part, Table):
                        text.append(part.markdown())
                    else:
                        path = Path("images", "paper", f"{name}-{env}-{part.name}.svg")
                        figures[path] = part
                        text.append(f"![{part.caption}]({path.as_posix()})\n")
    return "\n".join(text), figures


def main(_: Sequence[str]) -> int:
    introduction, _ = PAGE.read_text(encoding="utf-8").split(MARK)
    text, figures = build()
    if not figures:
        raise UserError(f"{RESULTS} holds no experiment to show; run `make reproduce`")
    PAGE.write_text(f"{introduction}{MARK}\n{text}", encoding="utf-8")
    for path, plot in figures.items():
        (PAGE.parent / path).parent.mkdir(exist_ok=True)
        (PAGE.parent / path).write_bytes(plot.saved("svg"))
    return 0


if __name__ == "__main__":
    command.run(main)
