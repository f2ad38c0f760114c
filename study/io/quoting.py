"""Decide whether a TSV's quotes wrap its fields, as from a spreadsheet, or belong to its texts, as in GLUE."""

import itertools
import re
from dataclasses import dataclass, field

from jttm.study.io.header import is_blank
from jttm.study.io.layout import Layout
from jttm.study.io.text_file import TextFile

_WRAPPED = re.compile(r'"(?:[^"]++|"")*+"')
_WRAPPED_BY_EXCEL = re.compile(r'[,;]|^" | "$')


@dataclass
class _QuoteCounts:
    """How a file uses quotes, when it is split at every tab and line end."""

    rows: int = 0
    ragged: int = 0  # lines whose width differs from the header's
    doubled: int = 0  # fields with "", which is how a CSV writer escapes a quote
    stray: int = 0  # fields with a quote where no CSV writer leaves one
    unclosed: list[int] = field(default_factory=list)  # the lines in which a field opens a quote but does not close it
    closed: int = 0  # fields that close a quote that they did not open
    needless: list[int] = field(default_factory=list)  # lines with a wrapped field that a CSV writer need not wrap

    def add_field(self, text: str, line: int, may_be_excel: bool) -> None:
        """Count a field that contains a quote."""
        if _WRAPPED.fullmatch(text):
            if '""' in text[1:-1]:
                self.doubled += 1
            has_reason = text == '""' or (may_be_excel and _WRAPPED_BY_EXCEL.search(text))
            if not has_reason and self.needless[-1:] != [line]:
                self.needless.append(line)
        elif '"' in text.strip('"').replace('""', ""):
            self.stray += 1
        else:
            if '""' in text:
                self.doubled += 1
            leading_quotes = len(text) - len(text.lstrip('"'))
            if leading_quotes % 2:
                self.unclosed.append(line)
            trailing_quotes = len(text) - len(text.rstrip('"'))
            if trailing_quotes % 2:
                self.closed += 1

    @property
    def rules_out_wrapping(self) -> bool:
        """Whether some quote cannot have come from a CSV writer."""
        never_closed = len(self.unclosed) > self.closed + self.doubled
        never_opened = self.closed and not self.unclosed
        return bool(self.stray or never_closed or never_opened)

    @property
    def suggests_wrapping(self) -> bool:
        """Whether quotes protect tabs, line breaks or quotes, or wrap needlessly in either no row or every row."""
        is_consistent = not self.unclosed and len(self.needless) in (0, self.rows)
        return bool(self.ragged or self.doubled or is_consistent)


def is_quoted(file: TextFile, layout: Layout, warnings: list[str]) -> bool:
    """Return whether a TSV's quotes wrap its fields. If they could be either kind, add a warning and return False."""
    first_line = layout.lines[layout.lines_above - layout.first_line]
    has_header = layout.header.is_in_file
    if has_header and first_line.lstrip("\t ").startswith('"'):
        return True
    header = first_line if has_header else "\t".join(layout.names)
    min_tabs = header.rstrip().count("\t")
    max_tabs = header.count("\t")
    may_be_excel = first_line.endswith("\r\n")
    lines_above = layout.lines_above + has_header
    lines = itertools.islice(file.lines(), lines_above, None)
    counts = _QuoteCounts()
    for number, line in enumerate(lines, start=lines_above + 1):
        if is_blank(line):
            continue
        counts.rows += 1
        if line.count("\t") < min_tabs or line.rstrip().count("\t") > max_tabs:
            counts.ragged += 1
        if '"' in line:
            for text in line.rstrip("\r\n").split("\t"):
                if '"' in text:
                    counts.add_field(text, number, may_be_excel)
    if counts.rules_out_wrapping:
        return False
    if counts.suggests_wrapping:
        return True
    warnings.append(
        f"{file.name}, line {min(counts.unclosed + counts.needless)}: quotes are kept as part of the text; if they "
        "only wrap a field, save the file as CSV"
    )
    return False
