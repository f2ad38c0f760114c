"""Whether a TSV's quotes wrap its fields, as from a spreadsheet, or belong to its texts, as in GLUE."""

import itertools
import re
from dataclasses import dataclass, field

from jttm.study.io.header import is_blank
from jttm.study.io.text_file import TextFile

_WRAPPED = re.compile(r'"(?:[^"]++|"")*+"')
_WRAPPED_BY_EXCEL = re.compile(r'[,;]|^" | "$')


@dataclass
class _Signs:
    """What a file shows when it is divided at every tab and line end."""

    rows: int = 0
    ragged: int = 0  # lines of another width than the header's
    doubled: int = 0  # fields with "", as a writer escapes a quote
    stray: int = 0  # fields with a quote where no writer leaves one
    opened: list[int] = field(default_factory=list)  # lines with a field that opens a quote and does not close it
    closed: int = 0  # fields that close one
    needless: list[int] = field(default_factory=list)  # lines with a field wrapped for no reason that a writer has

    def note(self, text: str, line: int, may_be_excel: bool) -> None:
        if _WRAPPED.fullmatch(text):
            self.doubled += '""' in text[1:-1]
            has_reason = text == '""' or (may_be_excel and _WRAPPED_BY_EXCEL.search(text))
            if not has_reason and self.needless[-1:] != [line]:
                self.needless.append(line)
        elif '"' in text.strip('"').replace('""', ""):
            self.stray += 1
        else:
            self.doubled += '""' in text
            self.opened += [line] * ((len(text) - len(text.lstrip('"'))) % 2)
            self.closed += (len(text) - len(text.rstrip('"'))) % 2


def is_quoted(file: TextFile, lines_above: int, warnings: list[str]) -> bool:
    lines = itertools.islice(file.lines(), lines_above, None)
    header, signs = next(lines), _Signs()
    if header.lstrip("\t ").startswith('"'):
        return True
    fewest_tabs, most_tabs = header.rstrip().count("\t"), header.count("\t")
    for number, line in enumerate(lines, start=lines_above + 2):
        if not is_blank(line):
            signs.rows += 1
            signs.ragged += line.count("\t") < fewest_tabs or line.rstrip().count("\t") > most_tabs
            for text in line.rstrip("\r\n").split("\t") if '"' in line else ():
                if '"' in text:
                    signs.note(text, number, may_be_excel=header.endswith("\r\n"))
    if signs.stray or len(signs.opened) > signs.closed + signs.doubled or (signs.closed and not signs.opened):
        return False
    if signs.ragged or signs.doubled or (not signs.opened and len(signs.needless) in (0, signs.rows)):
        return True
    warnings.append(
        f"{file.name}, line {min(signs.opened + signs.needless)}: quotes are kept as part of the text; if they "
        "only wrap a field, save the file as CSV"
    )
    return False
