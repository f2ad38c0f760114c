"""An audit, in tables and words."""

from collections.abc import Sequence

from jttm.analysis.report.formats import Table
from jttm.analysis.report.tables import Json
from jttm.analysis.report.wording import MISSING, p_text, percent

ROWS_SHOWN = 20
LONGEST_TEXT = 300


def shortened(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 3]}..."


def errors_table(viewpoint: Json, records: Sequence[Json]) -> Table:
    def cell(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:.1f}" if isinstance(value, float) else shortened(str(value))

    header = list(records[0]) if records else []
    title = f"Stage 1's errors (seed {viewpoint['seed']}, epoch {viewpoint['epoch']}), likeliest wrong label first"
    rows = [list(map(cell, record.values())) for record in records[:ROWS_SHOWN]]
    return Table(
        title, header, rows, tuple(place for place, name in enumerate(header) if name not in ("row", "distance"))
    )


def review_table(review: Json) -> Table:
    rows = [
        [
            kind.replace("_", " "),
            str(own["reviewed"]),
            str(own["wrong"]),
            percent(own["rate"]),
            "[{}, {}]".format(*map(percent, own["interval"])) if own["interval"] else MISSING,
        ]
        for kind, own in ((kind, review[kind]) for kind in ("outliers", "other_errors"))
    ]
    title = f"Wrong labels in the blind sample; Fisher's exact test, two-sided: p {p_text(review['p_value'])}"
    return Table(title, ["", "reviewed", "wrong", "rate (%)", "95% interval"], rows)
