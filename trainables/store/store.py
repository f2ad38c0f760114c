"""Read and write a study folder. Optuna and MLflow hold copies, which can be rebuilt from it.

docs/study-folder.md describes the files.
"""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import safetensors.numpy

from jttm.trainables.config.study_config import StudyConfig, digest
from jttm.trainables.data.split import Split
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import Damaged, InputError
from jttm.trainables.store.files import cache_home
from jttm.trainables.store.parquet_files import write_table
from jttm.trainables.store.records import Activity, Manifest, Phase, RaceResult, Trial, activity
from jttm.trainables.store.run_folder import RunFolder
from jttm.trainables.store.storage import storage_path
from jttm.trainables.store.storage.artifact import Artifact
from jttm.trainables.store.storage.path import LocalPath, Stamp, StoragePath

FORMAT = 3
MANIFEST = "study.json"
SPARE_MANIFEST = "study.spare.json"
PAGE = "report.html"
TABLES = "tables"
LOGS = "logs"
METHOD_CODE = "method-code"
TRIAL_FOLDERS: dict[Phase, str] = {"search": "trials", "race": "race-runs", "confirm": "confirmations"}
RACE_RESULTS = "races"
RUN_FOLDERS = ("stage1", "stage2", "weights")
BUDGET = "budget.json"
EXTRA_TESTS = "extra-tests.json"
WORKING_FOLDERS = ("checkpoints", "embeddings")  # removed when the study finishes
STUDY_FOLDERS = (
    "corpus",
    "tokenizer",
    "pretrained",
    "discovery",
    METHOD_CODE,
    *WORKING_FOLDERS,
    *RUN_FOLDERS,
    *TRIAL_FOLDERS.values(),
    RACE_RESULTS,
    TABLES,
)
RESERVED_NAMES = (MANIFEST, "activity.json", BUDGET, EXTRA_TESTS, *STUDY_FOLDERS, "mlflow.db", "optuna.db", PAGE)
READERS = 8  # on S3, reading many small files is mostly waiting


class Store:
    """A study folder, on a file system or on S3."""

    def __init__(self, address: str | os.PathLike[str], node_cache: Path | None = None) -> None:
        """A cluster's worker gives a `node_cache`. The files that every run reads are copied there once."""
        self.root = storage_path(address)
        self._node_cache = node_cache
        self._trial_cache: dict[Phase, dict[str, tuple[Stamp, Trial | None]]] = defaultdict(dict)

    def __str__(self) -> str:
        return str(self.root)

    @property
    def is_local(self) -> bool:
        return isinstance(self.root, LocalPath)

    @property
    def is_on_cluster_node(self) -> bool:
        return self._node_cache is not None

    @cached_property
    def folder(self) -> Path:
        """A local folder for the driver's log and the SQLite files. Unless the study is on S3, the study folder."""
        if isinstance(self.root, LocalPath):
            return self.root.path
        return cache_home() / "jttm" / digest([str(self), self.manifest().get("id")])

    @property
    def _cache(self) -> Path | None:
        return self._node_cache or (None if self.is_local else self.folder / "fetched")

    # The study

    def exists(self) -> bool:
        return any((self.root / name).exists() for name in (MANIFEST, SPARE_MANIFEST))

    def manifest(self) -> Manifest:
        manifest = self._read_manifest()
        if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int) or "recipe" not in manifest:
            raise InputError(f"{self} is not a study folder: it has no {MANIFEST} written by jttm")
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{self} has format version {manifest['format']}, and this jttm reads up to {FORMAT}; upgrade jttm"
            )
        return cast(Manifest, manifest)

    def _read_manifest(self) -> Any:
        is_damaged = False
        for name in (MANIFEST, SPARE_MANIFEST):
            try:
                return (self.root / name).read_json()
            except Damaged:
                is_damaged = True
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                pass
        if is_damaged:
            raise InputError(
                f"{self.root / MANIFEST} is damaged, and so is its copy {SPARE_MANIFEST}; restore one from a backup"
            )
        return None

    def study_config(self) -> StudyConfig:
        return StudyConfig.from_json(self.manifest()["recipe"])

    def write_manifest(self, manifest: Manifest) -> None:
        """Write the manifest and a spare copy. It is the only file that cannot be rebuilt."""
        for name in (MANIFEST, SPARE_MANIFEST):
            (self.root / name).write_json(manifest)

    def activity(self) -> Activity:
        """Return the driver's last state. If that is `running` and no process holds the lock, it is `interrupted`."""
        is_running = (self.root / ".locks" / "run").is_locked()
        try:
            last: Activity = (self.root / "activity.json").read_json()
        except (FileNotFoundError, Damaged):
            last = activity("running")
        return activity("interrupted") if last["state"] == "running" and not is_running else last

    def write_activity(self, current: Activity) -> None:
        (self.root / "activity.json").write_json(current)

    def lock(self, name: str, seconds: float | None = None) -> AbstractContextManager[object]:
        return (self.root / ".locks" / name).lock(seconds)

    def remove_drafts(self) -> None:
        self.root.remove_drafts()
        for name in (*WORKING_FOLDERS, *TRIAL_FOLDERS.values(), RACE_RESULTS):
            (self.root / name).remove_drafts()

    # What every run reads

    def corpus(self, split: str) -> Artifact:
        return Artifact(self.root / "corpus" / split, self._cache)

    def tokenizer(self) -> Artifact:
        return Artifact(self.root / "tokenizer")

    def pretrained(self) -> Artifact:
        return Artifact(self.root / "pretrained", self._cache)

    def discovery(self) -> Artifact:
        """Return the rules and topics that the report tests ERM's model on."""
        return Artifact(self.root / "discovery")

    def method_code(self) -> Artifact:
        return Artifact(self.root / METHOD_CODE, self._cache)

    def write_split(self, name: str, split: Split, texts: Sequence[Sequence[str]], tokens: Tokens) -> None:
        offsets = np.concatenate([[0], split.group_mask.sum(axis=1).cumsum()])
        columns = {
            "row": split.rows,
            **{f"text_{index}": pa.array(column, pa.large_string()) for index, column in enumerate(texts)},
            "label": split.labels,
            "groups": pa.LargeListArray.from_arrays(offsets, np.ascontiguousarray(split.group_mask.nonzero()[1])),
        }
        if split.weights is not None:
            columns["weight"] = split.weights
        with self.corpus(name).drafted() as draft:
            notes = {"groups": json.dumps(split.groups), "min_group_size": str(split.min_group_size)}
            write_table(draft / "rows.parquet", columns, notes)
            (draft / "tokens.safetensors").write_bytes(safetensors.numpy.save(vars(tokens)))

    def split(self, name: str) -> Split:
        table = self.corpus(name).read_table("rows.parquet", ["row", "label", "groups", "weight"])
        groups = json.loads(table.schema.metadata[b"groups"])
        members = table["groups"].combine_chunks()
        group_mask = np.zeros((len(table), len(groups)), bool)
        group_mask[members.value_parent_indices().to_numpy(), members.flatten().to_numpy()] = True
        min_group_size = int(table.schema.metadata.get(b"min_group_size", 1))  # format 1 has none
        weights = table["weight"].to_numpy() if "weight" in table.column_names else None
        return Split(table["row"].to_numpy(), table["label"].to_numpy(), groups, group_mask, min_group_size, weights)

    def texts(self, name: str) -> Any:
        """Return an Arrow table with a column for each text."""
        columns = [f"text_{index}" for index in range(len(self.manifest()["settings"]["data"]["text"]))]
        return self.corpus(name).read_table("rows.parquet", columns)

    def tokens(self, name: str) -> Tokens:
        corpus = self.corpus(name)
        try:
            return Tokens(**safetensors.numpy.load(corpus.read("tokens.safetensors")))
        except safetensors.SafetensorError as error:
            raise Damaged(corpus.location / "tokens.safetensors", "it is cut off") from error

    # Runs

    def stage1(self, key: str, epochs: int) -> RunFolder:
        return stage1_in(self.root / "stage1", key, epochs, self._cache)

    def stage2(self, key: str) -> RunFolder:
        return RunFolder(self.root / "stage2" / key)

    def weights(self, key: str) -> RunFolder:
        return RunFolder(self.root / "weights" / key)

    def embeddings(self, key: str, split: str) -> Artifact:
        """Return the embeddings of that split, as computed by the weights of run `key`."""
        return Artifact(self.root / "embeddings" / f"{key}-{split}")

    def checkpoints(self, key: str) -> StoragePath:
        return self.root / "checkpoints" / key

    def runs(self, stage: str) -> list[RunFolder]:
        names = {path.partition("/")[0] for path in (self.root / stage).stamps()}
        return [RunFolder(self.root / stage / name) for name in sorted(names)]

    def keep_weights(self, keys: Collection[str]) -> None:
        """Remove the weights and embeddings of every run but these."""
        for name in (self.root / "weights").names():
            if name not in keys:
                self.weights(name).remove()
        for name in (self.root / "embeddings").names():
            if name.partition("-")[0] not in keys:
                Artifact(self.root / "embeddings" / name).remove()

    # Trials

    def trials(self, phase: Phase = "search") -> list[Trial]:
        """Return the trials whose files can be read. A file is read again only after it has changed."""
        trials = [trial for trial in self._trial_files(phase).values() if trial]
        return sorted(trials, key=lambda trial: (trial["method"], trial["number"], trial["seeds"]))

    def damaged_trials(self) -> list[StoragePath]:
        return [
            self.root / TRIAL_FOLDERS[phase] / name
            for phase in TRIAL_FOLDERS
            for name, trial in self._trial_files(phase).items()
            if trial is None
        ]

    def _trial_files(self, phase: Phase) -> dict[str, Trial | None]:
        """Return the trials by file name, with None for a damaged file."""
        folder = self.root / TRIAL_FOLDERS[phase]
        cache = self._trial_cache[phase]
        stamps = {name: stamp for name, stamp in folder.stamps().items() if name.endswith(".json")}

        def read(name: str) -> None:
            cache.pop(name, None)
            with suppress(FileNotFoundError):  # a driver that starts removes unfinished confirmation runs
                try:
                    trial = cast(Trial, {"checks": []} | (folder / name).read_json())  # format 1 has no checks
                    cache[name] = stamps[name], trial
                except Damaged:
                    cache[name] = stamps[name], None

        changed = [name for name, stamp in stamps.items() if name not in cache or cache[name][0] != stamp]
        with ThreadPoolExecutor(READERS) as readers:
            list(readers.map(read, changed))
        return {name: cache[name][1] for name in stamps if name in cache}

    def write_trial(self, trial: Trial) -> None:
        self._trial_file(trial).write_json(trial)

    def remove_trial(self, trial: Trial) -> None:
        self._trial_file(trial).remove()

    def _trial_file(self, trial: Trial) -> StoragePath:
        name = trial["number"] if trial["phase"] == "search" else f"{trial['number']}-{trial['seeds'][0]}"
        return self.root / TRIAL_FOLDERS[trial["phase"]] / trial["method"] / f"{name}.json"

    def race_results(self) -> dict[str, RaceResult]:
        """Return the result of each method's last race. A damaged one is left out, and `jttm run` decides it again."""
        results = {}
        for name in (self.root / RACE_RESULTS).names():
            with suppress(Damaged):
                results[name.removesuffix(".json")] = (self.root / RACE_RESULTS / name).read_json()
        return results

    def write_race_result(self, method: str, result: RaceResult) -> None:
        (self.root / RACE_RESULTS / f"{method}.json").write_json(result)

    def extra_tests(self) -> dict[str, Any]:
        """Return the results of `data.extra_tests` by name, or none if they are missing or damaged."""
        with suppress(FileNotFoundError, Damaged):
            return dict((self.root / EXTRA_TESTS).read_json())
        return {}

    def write_extra_tests(self, results: dict[str, Any]) -> None:
        (self.root / EXTRA_TESTS).write_json(results)


def stage1_in(folder: StoragePath, key: str, epochs: int, cache: Path | None = None) -> RunFolder:
    """Return the shortest finished stage-1 run of at least `epochs`, or else the folder for a new one."""
    lengths = sorted(int(name.rpartition("-")[2]) for name in folder.names() if name.startswith(f"{key}-"))
    runs = (RunFolder(folder / f"{key}-{length}", cache) for length in lengths if length >= epochs)
    return next((run for run in runs if run.exists()), RunFolder(folder / f"{key}-{epochs}", cache))
