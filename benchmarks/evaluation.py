"""Time `jttm evaluate` on generated tables, at ten times the rows and at ten times the attribute values."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

import jttm
from jttm.analysis.report.terminal import result_text

SIZES = [(5000, 60), (50_000, 60), (5000, 600), (50_000, 600)]  # rows and attribute values
LABELS = np.array(["a", "b", "c"])


def write_table(path: Path, rows: int, values: int) -> None:
    """Write texts, labels, an attribute and two models' answers, which are copied from the label in 80% of the rows."""
    generator = np.random.default_rng(0)
    words = np.array(["".join(generator.choice(list("abcdefghijklmnop"), 6)) for _ in range(5000)])
    texts = words[np.minimum(generator.zipf(1.2, (rows, 12)), len(words)) - 1]
    labels = generator.choice(LABELS, rows)
    one, two = np.where(generator.random((2, rows)) < 0.8, labels, generator.choice(LABELS, (2, rows)))
    sites = [f"site {index}" for index in generator.integers(values, size=rows)]
    columns = {"text": list(map(" ".join, texts)), "label": labels, "one": one, "two": two, "site": sites}
    pd.DataFrame(columns).to_csv(path, index=False)


def seconds(rows: int, values: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "table.csv")
        write_table(path, rows, values)
        started = time.process_time()
        result = jttm.evaluate("column:one", path, against="column:two", overrides={"groups.site.column": "site"})
        result_text("evaluation", result)
        return time.process_time() - started


def main() -> None:
    seconds(500, 2)  # This pays for the imports.
    rows = [[*size, f"{seconds(*size):.1f}"] for size in SIZES]
    print(tabulate(rows, ["rows", "attribute values", "CPU seconds"], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
