"""Puts the tables and figures together: as one page, or as separate files."""

import base64
import dataclasses
import html
import json
import logging
import re
import string
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib

from bmarl_tf.report import grouping, marl_eval, measures, paper, plots, tables
from bmarl_tf.report.markup import Table, markdown_text, unique
from bmarl_tf.report.reading import Log
from bmarl_tf.report.statistics import Summary

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    stem: str  # of its files' names
    plots: list[tuple[plots.Plot, bytes]]  # each with its SVG
    tables: list[Table]


def page(title: str, opening: str, sections: Sequence[Section]) -> str:
    """HTML that needs no other file, and runs no script."""
    links = (f'<li><a href="#{s.stem}">{html.escape(s.title)}</a></li>' for s in sections)
    parts = [f"<p>{html.escape(opening, quote=False)}</p><ul>{''.join(links)}</ul>"]
    for section in sections:
        parts.append(
            f'<h2 id="{section.stem}">{html.escape(section.title)}</h2><div class="plots">'
        )
        for plot, svg in section.plots:
            caption, data = html.escape(plot.caption), base64.b64encode(svg).decode()
            parts.append(
                f'<figure><img alt="{caption}" src="data:image/svg+xml;base64,{data}">'
                f"<figcaption>{caption}</figcaption></figure>"
            )
        parts += ["</div>", *(table.html() for table in section.tables)]
    template = string.Template(Path(__file__).with_name("page.html").read_text("utf-8"))
    return template.substitute(title=html.escape(title), body="\n".join(parts))


class Report:
    """A section per task, and the list of runs."""

    def __init__(
        self, logs: Sequence[Log], window: int | None = None, with_paper: bool = False
    ) -> None:
        self._score = measures.REWARD_PER_STEP if with_paper else measures.RETURN
        self.tasks, self._window = grouping.tasks(logs, self._score), window
        unfinished = sum(not log.finished for log in logs)
        self.headline = f"{len(logs):,} run{'s' * (len(logs) > 1)}" + (
            f", {unfinished:,} unfinished" if unfinished else ""
        )
        self.sections: list[Section] = []
        for task in self.tasks:
            self._add(task, paper.reported(task) if with_paper else {})
        self.sections.append(Section("Runs", "all", [], [tables.runs(logs, self.tasks)]))

    def page(self, title: str) -> str:
        return page(
            title,
            f"{self.headline}. A score is the environment's {self._score.label} in training, "
            "exploration included. Only runs that differ by nothing but their seed are averaged.",
            self.sections,
        )

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Each table and figure in each of its formats, all as Markdown, and marl-eval's JSON."""
        markdown = []
        names: list[str] = []
        for section in self.sections:
            markdown.append(f"## {markdown_text(section.title)}\n")
            for plot, svg in section.plots:
                names.append(name := unique(f"{section.stem}-{_stem(plot.name)}", names))
                caption = markdown_text(plot.caption)
                yield from {f"{name}.svg": svg, f"{name}.pdf": plot.saved("pdf")}.items()
                markdown.append(f"![{caption}]({name}.svg)\n\n{caption}\n")
            for table in section.tables:
                formats = {"md": table.markdown(), "csv": table.csv(), "tex": table.latex()}
                for suffix, text in formats.items():
                    yield f"{section.stem}-{table.name}.{suffix}", text.encode()
                markdown.append(formats["md"])
        data, notes = marl_eval.layout(self.tasks, self._window)
        if notes:
            markdown += ["## marl-eval\n", *(f"{markdown_text(note)}\n" for note in notes)]
        for note in notes:
            _log.warning("%s", note)
        yield "report.md", "\n".join(markdown).encode()
        yield "marl_eval.json", json.dumps(data, allow_nan=False).encode()

    def _add(self, task: grouping.Task, reported: paper.Reported) -> None:
        window = self._window
        summaries = [Summary.of(task, group, window) for group in task.groups]
        others = [measure for measure in measures.of_episodes(task.logs) if measure != task.score]
        with matplotlib.rc_context(plots.SETTINGS):
            drawn = [
                *plots.curves(task, summaries, reported),
                *plots.outcomes(task, summaries, others),
                *plots.intervals(task, summaries),
                *plots.sweeps(task, summaries),
            ]
        written = [
            tables.checkpoints(task, window, reported),
            tables.spread(summaries, window),
            tables.outcomes(task, others, window),
            tables.ranking(summaries),
            *tables.pairs(summaries),
        ]
        stem = unique(_stem(task.title), ["all", *(section.stem for section in self.sections)])
        self.sections.append(
            Section(task.title, stem, [(p, p.saved("svg")) for p in drawn], written)
        )


def _stem(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", title.lower()).strip("_")[:100]
