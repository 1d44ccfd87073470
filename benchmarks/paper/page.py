"""Writes the tables and figures of docs/paper.md from results/, without training.

make results
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import matplotlib
import numpy as np

from benchmarks import machine
from benchmarks.paper import claims
from benchmarks.paper.store import COMMUNICATION, PREDATOR_PREY, ROVER, Store, runs_of
from bmarl_tf.report import paper, plots, tables
from bmarl_tf.report.grouping import Task
from bmarl_tf.report.markup import BLANK, Cell, Table
from bmarl_tf.report.statistics import Summary, across_seeds
from bmarl_tf.runs.metrics import SCORE_EPISODES

PAGE = machine.ROOT / "docs" / "paper.md"
MARK = "<!-- `make results` writes everything below from results/. -->\n"
TITLES = {
    COMMUNICATION: "Cooperative Communication",
    ROVER: "Rover Tower",
    PREDATOR_PREY: "Predator Prey",
}
# Each section's experiments, and the report's figures and tables that it shows of them.
SECTIONS = {
    "Table 3, and Figures 3a, 4 and 6": (["table3"], "curves wall_time checkpoints spread"),
    "Table 4, and Figures 3b, 5 and 6": (["table4"], "curves wall_time checkpoints spread"),
    "Table 5": (["table5"], "curves checkpoints cross_play"),
    "Figure 7": (["figure7"], "entropy"),
    "Figure 8": (["figure8"], "curves ranking"),
    "Figure 9": (
        ["figure9_learning_rate", "figure9_prior"],
        "against_learning_rate against_prior_variance",
    ),
}


def _verdicts(store: Store) -> Iterator[str]:
    judged = claims.claims(store)
    rows: list[list[Cell]] = [[claim, claims.overall(parts)] for claim, parts in judged.items()]
    yield "## Verdicts\n"
    yield Table("", "The paper's claims, as judged here.", ["claim", "verdict"], rows).markdown()
    words = {claims.ABOVE: "above 0", claims.BELOW: "below 0"}
    rows = [
        [
            TITLES[part.env],
            part.what,
            words.get(part.claimed, f"within ±{part.claimed[1]}"),
            tables.interval(part.difference).text if part.difference else BLANK,
            part.verdict,
        ]
        for parts in judged.values()
        for part in parts
    ]
    header = ["task", "BMARL's", "claimed", "measured", "verdict"]
    yield Table("", "The comparisons behind them, in the same order.", header, rows).markdown()


def _cross_play(store: Store, task: Task) -> Iterator[Table]:
    methods = [group.algorithm for group in task.groups]
    matrices = [store.cross_play(log.settings["seed"]) for log in task.groups[0].logs]
    if all(matrices):
        scores = np.array([[[m[a][b] for b in methods] for a in methods] for m in matrices if m])
        _, mean, deviation, _ = across_seeds(np.dstack([scores, scores.mean(2)]))
        rows: list[list[Cell]] = [
            [prey, *map(tables.plus_minus, mean[i], deviation[i])] for i, prey in enumerate(methods)
        ]
        caption = (
            "Cross-play: the reward of each row's prey against each column's predators of the same "
            "seed, on 1,000 fresh episodes. It is the mean ± the standard deviation across seeds."
        )
        yield Table("cross_play", caption, ["prey", *methods, "mean"], rows)


def _parts(store: Store, task: Task, with_paper: bool) -> Iterable[plots.Plot | Table]:
    reported = paper.reported(task) if with_paper else {}
    summaries = [Summary.of(task, group, SCORE_EPISODES) for group in task.groups]
    with matplotlib.rc_context(plots.SETTINGS):
        drawn = [*plots.curves(task, summaries, {}), *plots.sweeps(summaries)]
    if task.env == COMMUNICATION:
        # The first few hundred episodes would squeeze all the rest into a line.
        for plot in drawn[:2]:
            plot.figure.axes[0].set_ylim(-1, -0.2)
    return [
        *drawn,
        tables.checkpoints(task, SCORE_EPISODES, reported),
        tables.spread(summaries, SCORE_EPISODES),
        tables.ranking(summaries),
        *(_cross_play(store, task) if task.env == PREDATOR_PREY else ()),
    ]


def build(store: Store) -> tuple[str, dict[Path, plots.Plot]]:
    """The text below the mark, and the figures by their paths from the page."""
    text, figures = list(_verdicts(store)), {}
    for title, (experiments, shown) in SECTIONS.items():
        text.append(f"## {title}\n")
        for env in dict.fromkeys(config.env_name for config in runs_of(experiments[0]).values()):
            role = "prey" if env == PREDATOR_PREY else ""
            tasks = {name: task for name in experiments if (task := store.task(name, env, role))}
            if len(tasks) < len(experiments):
                text.append(f"{TITLES[env]}: not run.\n")
                continue
            text.append(f"{TITLES[env]}{role and f', scored for the {role}'}.\n")
            for name, task in tasks.items():
                for part in _parts(store, task, with_paper=name.startswith("table")):
                    if part.name not in shown.split():
                        continue
                    if isinstance(part, Table):
                        text.append(part.markdown())
                    else:
                        path = Path("images", "paper", f"{name}-{env}-{part.name}.svg")
                        figures[path] = part
                        text.append(f"![{part.caption}]({path.as_posix()})\n")
    return "\n".join(text), figures


def main() -> None:
    introduction, _ = PAGE.read_text(encoding="utf-8").split(MARK)
    text, figures = build(Store())
    PAGE.write_text(f"{introduction}{MARK}\n{text}", encoding="utf-8")
    for path, plot in figures.items():
        (PAGE.parent / path).parent.mkdir(exist_ok=True)
        (PAGE.parent / path).write_bytes(plot.saved("svg"))


if __name__ == "__main__":
    main()
