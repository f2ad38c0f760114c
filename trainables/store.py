"""A study folder. It is the truth: Optuna and MLflow mirror it. docs/study-folder.md describes the files."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import safetensors.numpy
from filelock import FileLock, Timeout
from pyarrow import parquet

from jttm.trainables.corpus import Floats, Split
from jttm.trainables.errors import InputError
from jttm.trainables.files import published, read_json, remove_drafts, user_path, write_json
from jttm.trainables.outliers import Stage1Rows
from jttm.trainables.recipe import Recipe
from jttm.trainables.records import Activity, Manifest, Run, Trial, activity
from jttm.trainables.tokens import Tokens

FORMAT = 1
MANIFEST = "study.json"
OWN_NAMES = (MANIFEST, "activity.json", "corpus", "stage1", "stage2", "trials", "mlflow.db", "optuna.db")


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = user_path(folder).resolve()

    # The study

    def exists(self) -> bool:
        return (self.folder / MANIFEST).is_file()

    def manifest(self) -> Manifest:
        manifest = read_json(self.folder / MANIFEST) if self.exists() else None
        if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int) or "recipe" not in manifest:
            raise InputError(f"{self.folder} is not a study folder: it has no {MANIFEST} written by jttm")
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{self.folder} has format version {manifest['format']}, and this jttm reads up to {FORMAT}; "
                "upgrade jttm"
            )
        return cast(Manifest, manifest)

    def recipe(self) -> Recipe:
        return Recipe.from_json(self.manifest()["recipe"])

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.folder / MANIFEST, manifest)

    def activity(self) -> Activity:
        """The last one written; but a study that nobody runs is not running."""
        is_running = self._is_locked("run")
        path = self.folder / "activity.json"
        last: Activity = read_json(path) if path.exists() else activity("running")
        return activity("interrupted") if last["state"] == "running" and not is_running else last

    def write_activity(self, current: Activity) -> None:
        write_json(self.folder / "activity.json", current)

    def lock(self, name: str) -> FileLock:
        """The system releases it when its holder dies."""
        return FileLock(self.folder / ".locks" / name)

    def _is_locked(self, name: str) -> bool:
        try:
            with self.lock(name).acquire(timeout=0.2):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only copy
            return False

    def remove_drafts(self) -> None:
        parts = [self.folder / name for name in ("corpus", "stage1", "stage2")]
        for folder in [self.folder, *parts, *(self.folder / "trials").glob("*")]:
            remove_drafts(folder)

    # The corpus

    def has_split(self, name: str) -> bool:
        return (self.folder / "corpus" / name).is_dir()

    def write_split(self, name: str, split: Split, texts: Sequence[Sequence[str]], tokens: Tokens) -> None:
        offsets = np.concatenate([[0], split.membership.sum(axis=1).cumsum()])
        columns = {
            "row": split.rows,
            **{f"text_{index}": pa.array(column, pa.large_string()) for index, column in enumerate(texts)},
            "label": split.labels,
            "groups": pa.LargeListArray.from_arrays(offsets, np.ascontiguousarray(split.membership.nonzero()[1])),
        }
        with published(self.folder / "corpus" / name) as draft:
            draft.mkdir()
            _write_table(draft / "rows.parquet", columns, {"groups": json.dumps(split.groups)})
            (draft / "tokens.safetensors").write_bytes(safetensors.numpy.save(vars(tokens)))

    def split(self, name: str) -> Split:
        table = _read_table(self.folder / "corpus" / name / "rows.parquet", ["row", "label", "groups"])
        groups = json.loads(table.schema.metadata[b"groups"])
        members = table["groups"].combine_chunks()
        membership = np.zeros((len(table), len(groups)), bool)
        membership[members.value_parent_indices().to_numpy(), members.flatten().to_numpy()] = True
        return Split(table["row"].to_numpy(), table["label"].to_numpy(), groups, membership)

    def tokens(self, name: str) -> Tokens:
        return Tokens(**safetensors.numpy.load_file(self.folder / "corpus" / name / "tokens.safetensors"))

    # Trainings

    def stage1(self, key: str, epochs: int) -> "RunFolder":
        """The shortest finished run of at least `epochs`; without one, where such a run belongs."""
        stage = self.folder / "stage1"
        lengths = [int(path.name.rpartition("-")[2]) for path in stage.glob(f"{key}-*")]
        return RunFolder(stage / f"{key}-{min((length for length in lengths if length >= epochs), default=epochs)}")

    def stage2(self, key: str) -> "RunFolder":
        return RunFolder(self.folder / "stage2" / key)

    def runs(self, stage: str) -> list["RunFolder"]:
        return [RunFolder(path) for path in sorted((self.folder / stage).glob("[!.]*"))]

    # Trials

    def trials(self) -> list[Trial]:
        trials: list[Trial] = [read_json(path) for path in (self.folder / "trials").glob("*/[!.]*.json")]
        return sorted(trials, key=lambda trial: (trial["method"], trial["number"]))

    def write_trial(self, trial: Trial) -> None:
        write_json(self.folder / "trials" / trial["method"] / f"{trial['number']}.json", trial)


class RunFolder:
    """One training's files."""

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
        table = _read_table(self.path / f"epoch-{epoch}.parquet")
        return Stage1Rows(**{name: table[name].to_numpy() for name in table.column_names})

    def write_stage1_rows(self, epoch: int, rows: Stage1Rows) -> None:
        _write_table(self.path / f"epoch-{epoch}.parquet", vars(rows))

    def probabilities(self, split: str) -> Floats:
        column = _read_table(self.path / f"{split}.parquet")["probabilities"].combine_chunks()
        return np.asarray(column.flatten().to_numpy().reshape(len(column), -1))

    def write_probabilities(self, split: str, probabilities: Floats) -> None:
        columns = {
            "predicted": probabilities.argmax(axis=1),
            "probabilities": pa.FixedSizeListArray.from_arrays(probabilities.ravel(), probabilities.shape[1]),
        }
        _write_table(self.path / f"{split}.parquet", columns)


# Arrow gets open files, because it would read some characters of a path as a URI's.


def _write_table(path: Path, columns: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> None:
    with path.open("wb") as file:
        parquet.write_table(pa.table(dict(columns), metadata=metadata), file, compression="zstd")


def _read_table(path: Path, columns: list[str] | None = None) -> Any:
    with path.open("rb") as file:
        return parquet.ParquetFile(file).read(columns, use_threads=False)
