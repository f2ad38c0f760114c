"""Build the tables of a study's data, settings and compute time."""

import json
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from jttm.analysis.report.formats import Table
from jttm.analysis.report.wording import duration, gpu_hours_text
from jttm.analysis.selection import Selection
from jttm.trainables.errors import Damaged
from jttm.trainables.keys import stage1_key
from jttm.trainables.spec import to_keys
from jttm.trainables.store.records import Manifest, Run, Trial
from jttm.trainables.store.run_folder import RunFolder
from jttm.trainables.store.store import BUDGET, READERS, Store


def model_name(manifest: Manifest) -> str:
    """Return the base model's name. For a local model, leave out the path, because reports get shared."""
    return _without_folders(manifest.spec.model.name)


def read_runs(store: Store) -> tuple[dict[str, list[Run]], list[str]]:
    """Return the finished runs by stage, and a message for each damaged one. Runs from stage1_cache are left out."""

    def read(folder: RunFolder) -> Run | str | None:
        try:
            return folder.run()
        except Damaged as damage:
            return str(damage) if folder.exists() else None

    runs_by_stage = {}
    damaged = []
    with ThreadPoolExecutor(READERS) as readers:
        for stage in ("stage1", "stage2"):
            results = list(readers.map(read, store.runs(stage)))
            runs_by_stage[stage] = [run for run in results if isinstance(run, dict) and not run["borrowed"]]
            damaged += [message for message in results if isinstance(message, str)]
    return runs_by_stage, damaged


def gpu_hours(store: Store) -> float:
    """Return the time for which runs held GPUs, finished or not. A run on a shared GPU counts with its share."""
    try:
        return float((store.root / BUDGET).read_json().get("gpu_seconds", 0.0)) / 3600
    except (FileNotFoundError, Damaged):
        return 0.0


def compute_table(store: Store, trials: Sequence[Trial]) -> Table:
    """Tabulate the number of runs and their time, by phase, stage and device."""
    manifest = store.manifest()
    phases = dict.fromkeys(manifest.race_seeds, "race")
    phases |= dict.fromkeys(manifest.spec.confirm_seeds, "confirmation")
    runs_by_stage, _ = read_runs(store)
    seconds = defaultdict(list)
    for stage, runs in runs_by_stage.items():
        for run in runs:
            phase = phases.get(run["seed"], "search")
            kind = "last layers" if "encoder" in run else f"stage {stage[-1]}"
            path = "" if run["path"] == "plain" else f", {run['path']}"
            seconds[f"{phase}, {kind}", f"{run['device']} ({run['precision']}{path})"].append(run["seconds"])
    finished = {key for trial in trials if trial["state"] == "complete" for key in trial["runs"]}
    pruned = {trial["runs"][0]: trial["checks"][-1]["seconds"] for trial in trials if trial["state"] == "pruned"}
    for key in pruned.keys() - finished:
        seconds["search, pruned", ""].append(pruned[key])
    rows = [[*kind, str(len(times)), duration(sum(times))] for kind, times in sorted(seconds.items(), reverse=True)]
    rows.append(["all", "", str(sum(map(len, seconds.values()))), duration(sum(map(sum, seconds.values())))])
    hours = gpu_hours(store)
    return Table(
        "Compute spent on finished and pruned runs" + (f"; the study used {gpu_hours_text(hours)}" if hours else ""),
        ["work", "device", "runs", "time"],
        rows,
        text_columns=(0, 1),
    )


def method_seconds(store: Store, trials: Sequence[Trial]) -> float:
    """Return the time of all runs that these trials of one method need, including runs shared with other methods."""
    manifest = store.manifest()
    folders = {key: store.stage2(key) for trial in trials if trial["state"] == "complete" for key in trial["runs"]}
    seconds = {trial["runs"][0]: trial["checks"][-1]["seconds"] for trial in trials if trial["state"] == "pruned"}
    if trials and manifest.methods[trials[0]["method"]]["needs_stage1"]:
        keys = {stage1_key(manifest, seed) for trial in trials for seed in trial["seeds"]}
        folders |= {key: store.stage1(key, manifest.spec.stage1.epochs) for key in keys}
    while folders:
        key, folder = folders.popitem()
        with suppress(Damaged):  # the report has a warning for each damaged run
            run = folder.run()
            seconds[key] = run["seconds"]
            if "encoder" in run and run["encoder"] not in seconds:
                folders[run["encoder"]] = store.stage2(run["encoder"])
    return sum(seconds.values())


def method_compute_table(store: Store, selection: Selection) -> Table:
    rows = [
        [
            method,
            duration(method_seconds(store, [trial for trial in selection.trials if trial["method"] == method])),
            duration(method_seconds(store, selection.confirmed(method))),
        ]
        for method in selection.best_trials
    ]
    title = "Compute by method; a run that several methods share counts for each of them"
    return Table(title, ["method", "search", "confirmation"], rows)


def data_table(manifest: Manifest) -> Table:
    sources = manifest.spec.data.sources()
    rows = [
        [
            name,
            _without_folders(sources.get(name, "")) or f"part of {_without_folders(sources['train'])}",
            f"{split['rows']:,}",
            f"{split['dropped']:,}",
            split["fingerprint"],
        ]
        for name, split in manifest.splits.items()
    ]
    return Table("Data", ["split", "source", "rows", "dropped", "fingerprint"], rows, text_columns=(0, 1, 4))


def settings_table(manifest: Manifest) -> Table:
    """Tabulate the settings that decide the results. Those that name servers or folders are left out."""
    spec = manifest.spec
    sections = {
        "data.": to_keys(spec.data),
        "groups.": to_keys(spec.attributes),
        "": {"min_group_size": spec.min_group_size, "count_missing_groups": spec.count_missing_groups},
        "model.": to_keys(spec.model) | {"revision": spec.model.commit, "commit": None},
        "training.": to_keys(spec.training),
        "stage1.": to_keys(spec.stage1),
        "search.": to_keys(spec.search) | {"space": None, "seeds": spec.seeds},
        "search.space.": manifest.searched_dimensions(),
        "confirm.": to_keys(spec.confirm) | {"seeds": spec.confirm_seeds},
        "resources.": to_keys(spec.resources),
        "version.": manifest.versions,
    }
    rows = [
        [
            section + key,
            _without_folders(value) if isinstance(value, str) else json.dumps(_shareable(value), ensure_ascii=False),
        ]
        for section, values in sections.items()
        for key, value in values.items()
        if value not in (None, {})
    ]
    return Table("Settings and versions", ["key", "value"], rows, text_columns=(0, 1))


def _shareable(value: object) -> object:
    """Return a setting without its empty keys, and without the folders of its paths."""
    if isinstance(value, dict):
        return {key: _shareable(item) for key, item in value.items() if item is not None}
    return _without_folders(value) if isinstance(value, str) else value


def _without_folders(text: str) -> str:
    return Path(text).name if Path(text).is_absolute() else text
