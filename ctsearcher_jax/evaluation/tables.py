"""Estimates as tables: plain cells for a page, Markdown and LaTeX."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

from ctsearcher_jax.evaluation.statistics import Estimate

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def formatted(estimate: Estimate | None) -> str:
    if estimate is None or estimate["mean"] is None:
        return "-"
    numbers = [estimate["mean"], *(estimate["ci95"] or ())]
    largest = max(map(abs, numbers))
    mean, *interval = (f"{number:z.{3 if largest < 10 else 2 if largest < 100 else 1}f}" for number in numbers)
    return f"{mean} [{', '.join(interval)}]" if interval else mean


@dataclasses.dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, caption: str, columns: Mapping[str, Mapping[str, Estimate]], corner: str = "metric") -> "Table":
        """One line per metric, since there are more metrics than a page has columns."""
        metrics = dict.fromkeys(metric for column in columns.values() for metric in column)
        return cls(
            caption,
            [corner, *columns],
            [[metric, *(formatted(column.get(metric)) for column in columns.values())] for metric in metrics],
        )

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"[\\|<>`*]|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))

        cells = [[escaped(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells]
        return "\n".join([escaped(self.caption), "", *lines, ""])

    def latex(self) -> str:
        """Needs the booktabs and graphicx packages."""

        def escaped(text: str) -> str:
            return re.sub(
                r"[\\~^<>|&%$#_{}]", lambda match: _LATEX.get(match[0], "\\" + match[0]), " ".join(text.split())
            )

        header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (self.header, *self.rows))
        start = [r"\begin{table*}", rf"\caption{{{escaped(self.caption)}}}", r"\resizebox{\linewidth}{!}{%"]
        tabular = [
            rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
        ]
        return "\n".join([*start, *tabular, r"\end{table*}", ""])
