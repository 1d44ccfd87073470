"""A table as HTML, Markdown, CSV or LaTeX. In each, a user's text stays text."""

import csv
import dataclasses
import html
import io
import itertools
import math
import re
from collections.abc import Callable, Iterable

BLANK = "–"

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a line's end, these two would be read as its options.
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    BLANK: "--",
    "\n": " ",
}


def number(value: float, like: float = 0) -> str:
    """Three decimals, or four digits if the score that it is `like` is very large or small."""
    if not math.isfinite(value):
        return BLANK
    usual = not like or 0.01 <= abs(like) < 100
    return (f"{value:.3f}" if usual else f"{value:#.4g}").replace("-", "−").rstrip(".")


@dataclasses.dataclass(frozen=True)
class Figures:
    """A cell of numbers: as people read it, and as CSV's columns, by their suffix."""

    text: str
    parts: dict[str, float]


Cell = str | Figures


def _shown(cell: Cell) -> str:
    return cell.text if isinstance(cell, Figures) else cell


def _inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def unique(name: str, taken: Iterable[str]) -> str:
    """`name`, numbered if it is taken. Case is ignored, as marl-eval and some disks ignore it."""
    lowered = {each.lower() for each in taken}
    names = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
    return next(each for each in names if each.lower() not in lowered)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.splitlines()))


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]

    def html(self) -> str:
        def cell(value: Cell) -> str:
            kind = ' class="n"' if isinstance(value, Figures) else ""
            return f"<td{kind}>{html.escape(_shown(value))}</td>"

        kinds = (' class="n"' * numeric for numeric in self._numeric())
        head = "".join(
            f"<th{k}>{html.escape(h)}</th>" for h, k in zip(self.header, kinds, strict=True)
        )
        body = "\n".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in self.rows)
        return (
            f'<p>{html.escape(self.caption)}</p>\n<div class="scroll" tabindex="0"><table>'
            f"<thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table></div>"
        )

    def markdown(self) -> str:
        head, *body = (f"| {line} |" for line in self._lines(markdown_text, " | "))
        rule = "|" + "".join("---:|" if numeric else "---|" for numeric in self._numeric())
        return "\n".join([markdown_text(self.caption), "", head, rule, *body, ""])

    def latex(self) -> str:
        """A `tabular` to `\\input`. It needs the booktabs package."""
        table = str.maketrans(_LATEX)
        head, *body = (rf"{line} \\" for line in self._lines(lambda t: t.translate(table), " & "))
        columns = "".join("r" if numeric else "l" for numeric in self._numeric())
        start = [
            f"% {self.caption.translate(table)}",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
        ]
        return "\n".join([*start, head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])

    def csv(self) -> str:
        """Each number in full, in a column of its own."""
        records: list[dict[str, str | float]] = []
        for row in self.rows:
            records.append({})
            for title, cell in zip(self.header, row, strict=True):
                if isinstance(cell, str):
                    records[-1][_inert(title)] = _inert(cell)
                    continue
                for suffix, value in cell.parts.items():
                    records[-1][_inert(f"{title} {suffix}".strip())] = (
                        f"{value:.10g}" if math.isfinite(value) else ""
                    )
        file = io.StringIO()
        writer = csv.DictWriter(file, list(dict.fromkeys(name for r in records for name in r)))
        writer.writeheader()
        writer.writerows(records)
        return file.getvalue()

    def _numeric(self) -> list[bool]:
        return [isinstance(cell, Figures) for cell in self.rows[0]]

    def _lines(self, escape: Callable[[str], str], gap: str) -> list[str]:
        rows = [self.header, *(list(map(_shown, row)) for row in self.rows)]
        return [gap.join(map(escape, row)) for row in rows]
