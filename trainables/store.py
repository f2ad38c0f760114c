"""A study folder. It is the truth: Optuna and MLflow mirror it. docs/study-folder.md describes the files."""

import json
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import safetensors.numpy
from filelock import FileLock, Timeout

from jttm.trainables.corpus import Split
from jttm.trainables.errors import InputError
from jttm.trainables.files import draft_beside, published, read_json, remove, remove_drafts, user_path, write_json
from jttm.trainables.parquet_files import read_table, write_table
from jttm.trainables.recipe import Recipe
from jttm.trainables.records import Activity, Manifest, Phase, Trial, activity
from jttm.trainables.run_folder import RunFolder
from jttm.trainables.tokens import Tokens

FORMAT = 1
MANIFEST = "study.json"
TRIAL_FOLDERS = {"search": "trials", "confirm": "confirmations"}
OWN_NAMES = (
    *(MANIFEST, "activity.json", "corpus", "tokenizer", "stage1", "stage2", "weights", *TRIAL_FOLDERS.values()),
    *("mlflow.db", "optuna.db", "report.html", "tables"),
)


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
        parts = [self.folder / name for name in ("corpus", "stage1", "stage2", "weights")]
        methods = [path for name in TRIAL_FOLDERS.values() for path in (self.folder / name).glob("*")]
        for folder in [self.folder, *parts, *methods]:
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
            write_table(draft / "rows.parquet", columns, {"groups": json.dumps(split.groups)})
            (draft / "tokens.safetensors").write_bytes(safetensors.numpy.save(vars(tokens)))

    def split(self, name: str) -> Split:
        table = read_table(self.folder / "corpus" / name / "rows.parquet", ["row", "label", "groups"])
        groups = json.loads(table.schema.metadata[b"groups"])
        members = table["groups"].combine_chunks()
        membership = np.zeros((len(table), len(groups)), bool)
        membership[members.value_parent_indices().to_numpy(), members.flatten().to_numpy()] = True
        return Split(table["row"].to_numpy(), table["label"].to_numpy(), groups, membership)

    def tokens(self, name: str) -> Tokens:
        return Tokens(**safetensors.numpy.load_file(self.folder / "corpus" / name / "tokens.safetensors"))

    # Trainings

    def stage1(self, key: str, epochs: int) -> RunFolder:
        """The shortest finished run of at least `epochs`; without one, where such a run belongs."""
        stage = self.folder / "stage1"
        lengths = [int(path.name.rpartition("-")[2]) for path in stage.glob(f"{key}-*")]
        return RunFolder(stage / f"{key}-{min((length for length in lengths if length >= epochs), default=epochs)}")

    def stage2(self, key: str) -> RunFolder:
        return RunFolder(self.folder / "stage2" / key)

    def runs(self, stage: str) -> list[RunFolder]:
        return [RunFolder(path) for path in sorted((self.folder / stage).glob("[!.]*"))]

    def weights(self, key: str) -> RunFolder:
        return RunFolder(self.folder / "weights" / key)

    def keep_weights(self, keys: Collection[str]) -> None:
        """Remove all others, each by a rename first, so that half of a folder is never taken for a whole one."""
        for folder in self.runs("weights"):
            if folder.path.name not in keys:
                remove(folder.path.rename(draft_beside(folder.path)))

    # Trials

    def trials(self, phase: Phase = "search") -> list[Trial]:
        trials: list[Trial] = []
        for path in (self.folder / TRIAL_FOLDERS[phase]).glob("*/[!.]*.json"):
            with suppress(FileNotFoundError):  # a driver that starts removes unfinished confirmations
                trials.append(read_json(path))
        return sorted(trials, key=lambda trial: (trial["method"], trial["number"], trial["seeds"]))

    def write_trial(self, trial: Trial) -> None:
        write_json(self._trial_path(trial), trial)

    def remove_trial(self, trial: Trial) -> None:
        self._trial_path(trial).unlink()

    def _trial_path(self, trial: Trial) -> Path:
        name = trial["number"] if trial["phase"] == "search" else f"{trial['number']}-{trial['seeds'][0]}"
        return self.folder / TRIAL_FOLDERS[trial["phase"]] / trial["method"] / f"{name}.json"
