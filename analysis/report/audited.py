"""Build the tables that show an audit."""

from collections.abc import Sequence

from jttm.analysis.report.formats import Table
from jttm.analysis.report.tables import Json
from jttm.analysis.report.wording import MISSING, p_text, percent

MAX_ROWS_SHOWN = 20
MAX_TEXT_LENGTH = 300


def shorten(text: str) -> str:
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[: MAX_TEXT_LENGTH - 3]}..."


def errors_table(viewpoint: Json, records: Sequence[Json]) -> Table:
    """Tabulate the first of the ranked stage-1 errors."""

    def cell(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:.1f}" if isinstance(value, float) else shorten(str(value))

    title = (
        f"Training rows that stage 1 gets wrong (seed {viewpoint['seed']}, epoch {viewpoint['epoch']}), "
        "most suspicious label first"
    )
    header = list(records[0]) if records else []
    rows = [list(map(cell, record.values())) for record in records[:MAX_ROWS_SHOWN]]
    text_columns = tuple(index for index, name in enumerate(header) if name not in ("row", "distance"))
    return Table(title, header, rows, text_columns)


def review_table(review: Json) -> Table:
    """Tabulate the rates of wrong labels that a review of the blind sample found."""
    rows = []
    for kind in ("outliers", "other_errors"):
        result = review[kind]
        counts = [str(result["reviewed"]), str(result["wrong"])]
        interval = "[{}, {}]".format(*map(percent, result["interval"])) if result["interval"] else MISSING
        rows.append([kind.replace("_", " "), *counts, percent(result["rate"]), interval])
    title = f"Wrong labels in the blind sample; Fisher's exact test, two-sided: p {p_text(review['p_value'])}"
    return Table(title, ["", "reviewed", "wrong", "rate (%)", "95% interval"], rows)
