"""Format a table as plain text, Markdown, CSV or LaTeX, with users' text escaped for that format."""

import csv
import io
import re
from dataclasses import dataclass

from tabulate import tabulate

from jttm.analysis.report.wording import printable


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: tuple[int, ...] = (0,)  # the others hold numbers

    def alignment(self) -> list[str]:
        return ["left" if index in self.text_columns else "right" for index in range(len(self.header))]


_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$#!]")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")  # noqa: RUF001
_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]+)?)?")
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # At the start of a row, LaTeX would read these two as options of the line break before it.
        **{character: f"{{{character}}}" for character in "[*"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def as_text(table: Table) -> str:
    header, *rows = ([printable(cell) for cell in row] for row in [table.header, *table.rows])
    body = tabulate(rows, header, disable_numparse=True, colalign=table.alignment() if rows else None)
    return f"{printable(table.title)}\n{body}" if table.title else body


def markdown_text(text: str) -> str:
    """Escape Markdown and HTML syntax."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))


def as_markdown(table: Table) -> str:
    header, *rows = ([markdown_text(cell) for cell in row] for row in [table.header, *table.rows])
    rule = ["---" if side == "left" else "---:" for side in table.alignment()]
    return f"{markdown_text(table.title)}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def as_csv(table: Table) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(spreadsheet_text, row) for row in [table.header, *table.rows])
    return text.getvalue()


def as_latex(table: Table) -> str:
    header, *rows = (" & ".join(map(_latex_text, row)) + r" \\" for row in [table.header, *table.rows])
    columns = "".join(side[0] for side in table.alignment())
    lines = [f"% {printable(table.title)}", rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def _latex_text(text: str) -> str:
    return printable(text).translate(_LATEX)
