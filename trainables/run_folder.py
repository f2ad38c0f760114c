"""The files of one training."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from jttm.trainables.corpus import Floats, Ints
from jttm.trainables.files import published, read_json, write_json
from jttm.trainables.outliers import Stage1Rows
from jttm.trainables.parquet_files import read_table, write_table
from jttm.trainables.records import Run


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def exists(self) -> bool:
        return self.path.is_dir()

    @contextmanager
    def draft(self) -> Iterator["RunFolder"]:
        with published(self.path) as path:
            path.mkdir()
            yield RunFolder(path)

    def run(self) -> Run:
        return cast(Run, read_json(self.path / "run.json"))

    def write_run(self, run: Run) -> None:
        write_json(self.path / "run.json", run)

    def stage1_rows(self, epoch: int) -> Stage1Rows:
        table = read_table(self.path / f"epoch-{epoch}.parquet")
        return Stage1Rows(**{name: table[name].to_numpy() for name in table.column_names})

    def write_stage1_rows(self, epoch: int, rows: Stage1Rows) -> None:
        write_table(self.path / f"epoch-{epoch}.parquet", vars(rows))

    def predicted(self, split: str) -> Ints:
        return np.asarray(read_table(self.path / f"{split}.parquet", ["predicted"])["predicted"].to_numpy())

    def write_probabilities(self, split: str, probabilities: Floats) -> None:
        columns = {
            "predicted": probabilities.argmax(axis=1),
            "probabilities": pa.FixedSizeListArray.from_arrays(probabilities.ravel(), probabilities.shape[1]),
        }
        write_table(self.path / f"{split}.parquet", columns)
