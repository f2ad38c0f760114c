"""The files of one training."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.store.files import json_bytes
from jttm.trainables.store.parquet_files import write_table
from jttm.trainables.store.records import Run
from jttm.trainables.store.storage.artifact import Artifact

RUN = "run.json"


class RunDraft:
    def __init__(self, path: Path) -> None:
        self.path = path

    def write_run(self, run: Run) -> None:
        (self.path / RUN).write_bytes(json_bytes(run))

    def write_stage1_rows(self, epoch: int, rows: Stage1Rows) -> None:
        write_table(self.path / f"epoch-{epoch}.parquet", vars(rows))

    def write_probabilities(self, split: str, probabilities: Floats) -> None:
        columns = {
            "predicted": probabilities.argmax(axis=1),
            "probabilities": pa.FixedSizeListArray.from_arrays(probabilities.ravel(), probabilities.shape[1]),
        }
        write_table(self.path / f"{split}.parquet", columns)


class RunFolder(Artifact):
    @contextmanager
    def draft(self) -> Iterator[RunDraft]:
        with self.drafted() as path:
            yield RunDraft(path)

    def run(self) -> Run:
        return cast(Run, {"checks": [], "borrowed": False} | self.read_json(RUN))  # format 1 lacks these

    def stage1_rows(self, epoch: int) -> Stage1Rows:
        table = self.read_table(f"epoch-{epoch}.parquet")
        return Stage1Rows(**{name: table[name].to_numpy() for name in table.column_names})

    def predicted(self, split: str) -> Ints:
        return np.asarray(self.read_table(f"{split}.parquet", ["predicted"])["predicted"].to_numpy())
