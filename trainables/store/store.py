"""Read and write a study folder. Optuna and MLflow hold copies, which can be rebuilt from it.

docs/study-folder.md describes the files.
"""

import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import safetensors.numpy

from jttm.trainables.data.split import Floats, GroupKey, Groups, Split
from jttm.trainables.data.tokens import Features, Tokens
from jttm.trainables.errors import Damaged, InputError
from jttm.trainables.spec import SPLITS, from_keys, to_keys
from jttm.trainables.store import migrations
from jttm.trainables.store.files import cache_home, digest
from jttm.trainables.store.parquet_files import write_table
from jttm.trainables.store.records import Activity, Manifest, Phase, RaceResult, Trial, activity
from jttm.trainables.store.run_folder import RunFolder
from jttm.trainables.store.storage import storage_path
from jttm.trainables.store.storage.artifact import Artifact
from jttm.trainables.store.storage.path import LocalPath, Stamp, StoragePath

MANIFEST = "study.json"
SPARE_MANIFEST = "study.spare.json"
STUDY_FILE = "study.yaml"
NEXT_STUDY_FILE = "next-study.yaml"
PAGE = "report.html"
TABLES = "tables"
LOGS = "logs"
FEATURES = "features"
ROWS_PER_FEATURE_PART = 1024
METHOD_CODE = "method-code"
TRIAL_FOLDERS: dict[Phase, str] = {"search": "trials", "race": "race-runs", "confirm": "confirmations"}
RACE_RESULTS = "races"
RUN_FOLDERS = ("stage1", "stage2", "weights")
BUDGET = "budget.json"
EXTRA_TESTS = "extra-tests.json"
BASELINES = "baselines.json"
WORKING_FOLDERS = ("checkpoints", "embeddings")  # removed when the study finishes
STUDY_FOLDERS = (
    "corpus",
    "tokenizer",
    "pretrained",
    "encoder",
    FEATURES,
    "discovery",
    METHOD_CODE,
    *WORKING_FOLDERS,
    *RUN_FOLDERS,
    *TRIAL_FOLDERS.values(),
    RACE_RESULTS,
    TABLES,
)
RESULT_FILES = ("activity.json", BUDGET, EXTRA_TESTS, BASELINES, "mlflow.db", "optuna.db", PAGE, NEXT_STUDY_FILE)
RESERVED_NAMES = (MANIFEST, *RESULT_FILES, *STUDY_FOLDERS)
READERS = 8  # on S3, reading many small files is mostly waiting


class Store:
    """A study folder, on a file system or on S3."""

    def __init__(self, address: str | os.PathLike[str], node_cache: Path | None = None) -> None:
        """A cluster's worker gives a `node_cache`. The files that every run reads are copied there once."""
        self.root = storage_path(address)
        self._node_cache = node_cache
        self._trial_cache: dict[Phase, dict[str, tuple[Stamp, Trial | None]]] = defaultdict(dict)

    @classmethod
    def on_node(cls, address: str, cache_name: str) -> Self:
        """Open the folder on a cluster's node, with a cache among the node's temporary files."""
        folder = Path(tempfile.gettempdir(), cache_name)
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid != os.getuid():
            raise PermissionError(f"{folder} belongs to another user")
        return cls(address, folder)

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
        return cache_home() / "jttm" / digest([str(self), self.manifest().id])

    @property
    def _cache(self) -> Path | None:
        return self._node_cache or (None if self.is_local else self.folder / "fetched")

    # The study

    def exists(self) -> bool:
        return any((self.root / name).exists() for name in (MANIFEST, SPARE_MANIFEST))

    def manifest(self) -> Manifest:
        return from_keys(Manifest, migrations.migrate_manifest(self._stored_manifest(), str(self)))

    def _stored_manifest(self) -> dict[str, Any]:
        manifest = self._read_manifest()
        if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int):
            raise InputError(f"{self} is not a study folder: it has no {MANIFEST} written by jttm")
        return manifest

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

    def write_manifest(self, manifest: Manifest) -> None:
        """Write the manifest and a spare copy. It is the only file that cannot be rebuilt."""
        for name in (MANIFEST, SPARE_MANIFEST):
            (self.root / name).write_json({"format": migrations.FORMAT} | to_keys(manifest))

    def migrate(self) -> None:
        """Bring an older folder's files to today's format. Hold the lock, and write the manifest afterwards."""
        trial_folders = [self.root / name for name in TRIAL_FOLDERS.values()]
        runs = [run for stage in RUN_FOLDERS for run in self.runs(stage)]
        artifacts = [self.tokenizer(), *map(self.corpus, SPLITS), *runs]
        migrations.migrate_files(self._stored_manifest(), trial_folders, artifacts)

    def study_file(self) -> str | None:
        """Return the text of the study file that a study of a table keeps, if there is one."""
        try:
            text = (self.root / STUDY_FILE).read().decode("utf-8-sig")
        except FileNotFoundError:
            return None
        except UnicodeDecodeError as error:
            raise InputError(f"{self.root / STUDY_FILE} is not in UTF-8; save it in that encoding") from error
        return migrations.migrate_study_file(self._stored_manifest(), text)

    def has_training(self) -> bool:
        """Return whether any run has finished or has a checkpoint."""
        return any((self.root / name).names() for name in (*RUN_FOLDERS, "checkpoints"))

    def is_running(self) -> bool:
        return (self.root / ".locks" / "run").is_locked()

    def activity(self) -> Activity:
        """Return the driver's last state. If that is `running` and no process holds the lock, it is `interrupted`."""
        is_running = self.is_running()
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
        for name in (FEATURES, *WORKING_FOLDERS, *TRIAL_FOLDERS.values(), RACE_RESULTS):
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
        offsets = np.concatenate([[0], split.groups.mask.sum(axis=1).cumsum()])
        columns = {
            "row": split.rows,
            **{f"text_{index}": pa.array(column, pa.large_string()) for index, column in enumerate(texts)},
            "label": split.labels,
            "groups": pa.LargeListArray.from_arrays(offsets, np.ascontiguousarray(split.groups.mask.nonzero()[1])),
        }
        if split.weights is not None:
            columns["weight"] = split.weights
        if split.families is not None:
            columns["family"] = split.families
        with self.corpus(name).drafted() as draft:
            notes = {"groups": json.dumps(split.groups.names), "group_keys": json.dumps(split.groups.keys)}
            write_table(draft / "rows.parquet", columns, notes)
            (draft / "tokens.safetensors").write_bytes(safetensors.numpy.save(vars(tokens)))

    def split(self, name: str) -> Split:
        table = self.corpus(name).read_table("rows.parquet", ["row", "label", "groups", "weight", "family"])
        manifest = self.manifest()
        notes = {key.decode(): json.loads(value) for key, value in table.schema.metadata.items()}
        keys = [GroupKey(label, tuple(values)) for label, values in migrations.group_keys(notes, manifest.labels)]
        members = table["groups"].combine_chunks()
        mask = np.zeros((len(table), len(keys)), bool)
        mask[members.value_parent_indices().to_numpy(), members.flatten().to_numpy()] = True
        groups = Groups(keys, notes["groups"], mask, manifest.spec.min_group_size, manifest.spec.count_missing_groups)
        weights, families = (
            table[column].to_numpy() if column in table.column_names else None for column in ("weight", "family")
        )
        return Split(table["row"].to_numpy(), table["label"].to_numpy(), groups, weights, families)

    def texts(self, name: str) -> Any:
        """Return an Arrow table with a column for each text."""
        columns = [f"text_{index}" for index in range(len(self.manifest().spec.data.text))]
        return self.corpus(name).read_table("rows.parquet", columns)

    def tokens(self, name: str) -> Tokens:
        return Tokens(**_read_tensors(self.corpus(name), "tokens.safetensors"))

    # A frozen encoder

    def frozen_encoder(self) -> Artifact:
        """Return the whole model of a frozen study. A run's weights replace its head."""
        return Artifact(self.root / "encoder")

    def feature_parts(self, manifest: Manifest, split: str) -> list[tuple[Artifact, range]]:
        """Return the artifacts that hold a split's features, each with its rows. They are named by their content."""
        model = manifest.spec.model
        key = digest([model.commit, model.max_length, model.head, manifest.fingerprints[split]])
        rows = range(manifest.splits[split]["rows"])
        return [
            (
                Artifact(self.root / FEATURES / f"{key}-{start}", self._cache),
                rows[start : start + ROWS_PER_FEATURE_PART],
            )
            for start in rows[::ROWS_PER_FEATURE_PART]
        ]

    def write_features(self, part: Artifact, vectors: Floats) -> None:
        with part.drafted() as draft:
            safetensors.numpy.save_file({"vectors": vectors}, draft / "features.safetensors")

    def features(self, split: str) -> Features:
        parts = self.feature_parts(self.manifest(), split)
        return Features.of(
            np.concatenate([_read_tensors(part, "features.safetensors")["vectors"] for part, _ in parts])
        )

    def keep_features(self, parts: Collection[Artifact]) -> None:
        for name in set((self.root / FEATURES).names()) - {part.name for part in parts}:
            Artifact(self.root / FEATURES / name).remove()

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
        # An interrupted migration can leave a trial in two files.
        trials = {
            (each["method"], each["number"], *each["seeds"]): each for each in self._trial_files(phase).values() if each
        }
        return [trials[key] for key in sorted(trials)]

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
                    cache[name] = stamps[name], migrations.migrate_trial((folder / name).read_json())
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
            return migrations.migrate_extra_tests((self.root / EXTRA_TESTS).read_json())
        return {}

    def write_extra_tests(self, results: dict[str, Any]) -> None:
        (self.root / EXTRA_TESTS).write_json(results)

    def baselines(self) -> dict[str, Any]:
        """Return the results of the baselines by name, or none if they are missing or damaged."""
        with suppress(FileNotFoundError, Damaged):
            return dict((self.root / BASELINES).read_json())
        return {}

    def write_baselines(self, results: dict[str, Any]) -> None:
        (self.root / BASELINES).write_json(results)


def _read_tensors(artifact: Artifact, name: str) -> dict[str, Any]:
    try:
        return safetensors.numpy.load(artifact.read(name))
    except safetensors.SafetensorError as error:
        raise Damaged(artifact.location / name, "it is cut off") from error


def stage1_in(folder: StoragePath, key: str, epochs: int, cache: Path | None = None) -> RunFolder:
    """Return the shortest finished stage-1 run of at least `epochs`, or else the folder for a new one."""
    lengths = sorted(int(name.rpartition("-")[2]) for name in folder.names() if name.startswith(f"{key}-"))
    runs = (RunFolder(folder / f"{key}-{length}", cache) for length in lengths if length >= epochs)
    return next((run for run in runs if run.exists()), RunFolder(folder / f"{key}-{epochs}", cache))
