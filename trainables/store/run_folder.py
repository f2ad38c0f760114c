"""Read and write the files of one finished run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.store.files import json_bytes
from jttm.trainables.store.migrations import migrate_run
from jttm.trainables.store.parquet_files import write_table
from jttm.trainables.store.records import Run
from jttm.trainables.store.storage.artifact import Artifact

RUN = "run.json"


class RunDraft:
    """A run's folder while it is being written."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def write_run(self, run: Run) -> None:
        (self.path / RUN).write_bytes(json_bytes(run))

    def write_stage1_rows(self, epoch: int, rows: Stage1Rows) -> None:
        write_table(self.path / f"epoch-{epoch}.parquet", vars(rows))

    def write_probabilities(self, split: str, probabilities: Floats) -> None:
        """Write a split's class probabilities [rows, classes], and each row's predicted class."""
        columns = {
            "predicted": probabilities.argmax(axis=1),
            "probabilities": pa.FixedSizeListArray.from_arrays(probabilities.ravel(), probabilities.shape[1]),
        }
        write_table(self.path / f"{split}.parquet", columns)


class RunFolder(Artifact):
    """The artifact of one run: its record in run.json, and its predictions or weights."""

    @contextmanager
    def draft(self) -> Iterator[RunDraft]:
        """Yield a draft to write to, and publish it as this folder on success."""
        with self.drafted() as path:
            yield RunDraft(path)

    def run(self) -> Run:
        """Return the run's record."""
        return migrate_run(self.read_json(RUN))

    def stage1_rows(self, epoch: int) -> Stage1Rows:
        table = self.read_table(f"epoch-{epoch}.parquet")
        return Stage1Rows(**{name: table[name].to_numpy() for name in table.column_names})

    def predicted(self, split: str) -> Ints:
        """Return the predicted class of each row of `split`."""
        table = self.read_table(f"{split}.parquet", ["predicted"])
        return np.asarray(table["predicted"].to_numpy())

    def probabilities(self, split: str) -> Floats:
        """Return the class probabilities [rows, classes] of `split`."""
        column = self.read_table(f"{split}.parquet", ["probabilities"])["probabilities"].combine_chunks()
        return np.asarray(column.flatten().to_numpy()).reshape(len(column), -1)
