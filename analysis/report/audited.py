"""Build the tables that show an audit."""

from collections.abc import Sequence

from jttm.analysis.report.formats import Table
from jttm.analysis.report.wording import interval_text, p_text, percent
from jttm.analysis.results import Review, Stage1Error

MAX_TEXT_LENGTH = 300


def shorten(text: str) -> str:
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[: MAX_TEXT_LENGTH - 3]}..."


def errors_table(seed: int, epoch: int, records: Sequence[Stage1Error]) -> Table:
    """Tabulate ranked stage-1 errors."""

    def cell(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:.1f}" if isinstance(value, float) else shorten(str(value))

    title = f"Training rows that stage 1 gets wrong (seed {seed}, epoch {epoch}), most suspicious label first"
    header = list(records[0]) if records else []
    rows = [list(map(cell, record.values())) for record in records]
    text_columns = tuple(index for index, name in enumerate(header) if name not in ("row", "distance"))
    return Table(title, header, rows, text_columns)


def review_table(review: Review) -> Table:
    """Tabulate the rates of wrong labels that a review of the blind sample found."""
    rows = [
        [
            kind,
            str(each["reviewed"]),
            str(each["wrong"]),
            percent(each["rate"]),
            interval_text(each["interval"], percent),
        ]
        for kind, each in (("outliers", review["outliers"]), ("other errors", review["other_errors"]))
    ]
    title = f"Wrong labels in the blind sample; Fisher's exact test, two-sided: p {p_text(review['p_value'])}"
    return Table(title, ["", "reviewed", "wrong", "rate (%)", "95% interval"], rows)
