"""The tables that say where a study's numbers come from, and what they cost."""

import json
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from jttm.analysis.report.formats import Table
from jttm.analysis.report.wording import duration
from jttm.analysis.selection import Selection
from jttm.trainables.errors import Damaged
from jttm.trainables.methods.traits import method_traits, searched_dimensions
from jttm.trainables.store.records import Manifest, Run, Trial
from jttm.trainables.store.run_folder import RunFolder
from jttm.trainables.store.store import READERS, Store


def model_name(manifest: Manifest) -> str:
    """What is shared must not tell where files lie on the user's machine."""
    return _without_folders(manifest["recipe"]["model"]["name"])


def readable_runs(store: Store) -> tuple[dict[str, list[Run]], list[str]]:
    """By stage, the trainings that this study has finished itself; and what kept any from being read."""

    def read(folder: RunFolder) -> Run | str | None:
        try:
            return folder.run()
        except Damaged as damage:
            return str(damage) if folder.exists() else None

    with ThreadPoolExecutor(READERS) as readers:
        found = {stage: list(readers.map(read, store.runs(stage))) for stage in ("stage1", "stage2")}
    runs = {
        stage: [run for run in own if isinstance(run, dict) and not run["borrowed"]] for stage, own in found.items()
    }
    return runs, [damage for own in found.values() for damage in own if isinstance(damage, str)]


def compute_table(store: Store, trials: Sequence[Trial]) -> Table:
    fresh = set(store.manifest()["confirm_seeds"])
    seconds = defaultdict(list)
    for stage, runs in readable_runs(store)[0].items():
        for run in runs:
            kind = "last layers" if "encoder" in run else f"stage {stage[-1]}"
            work = f"{'confirmation' if run['seed'] in fresh else 'search'}, {kind}"
            seconds[work, f"{run['device']} ({run['precision']})"].append(run["seconds"])
    finished = {key for trial in trials if trial["state"] == "complete" for key in trial["runs"]}
    pruned = {trial["runs"][0]: trial["checks"][-1]["seconds"] for trial in trials if trial["state"] == "pruned"}
    for key in pruned.keys() - finished:
        seconds["search, pruned", ""].append(pruned[key])
    rows = [[*kind, str(len(own)), duration(sum(own))] for kind, own in sorted(seconds.items(), reverse=True)]
    rows.append(["all", "", str(sum(map(len, seconds.values()))), duration(sum(map(sum, seconds.values())))])
    return Table(
        "Compute spent on finished and pruned trainings", ["work", "device", "trainings", "time"], rows, (0, 1)
    )


def method_seconds(store: Store, trials: Sequence[Trial]) -> float:
    """Of all that these trials of one method rest on, whoever else shares it."""
    study_config, seconds = store.study_config(), {}
    folders = {key: store.stage2(key) for trial in trials if trial["state"] == "complete" for key in trial["runs"]}
    for trial in trials:
        if trial["state"] == "pruned":
            seconds[trial["runs"][0]] = trial["checks"][-1]["seconds"]
    if trials and method_traits(store.manifest(), trials[0]["method"])["needs_stage1"]:
        keys = map(study_config.stage1_key, {seed for trial in trials for seed in trial["seeds"]})
        folders |= {key: store.stage1(key, study_config.stage1.epochs) for key in keys}
    while folders:
        key, folder = folders.popitem()
        with suppress(Damaged):  # the report says so elsewhere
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
    return Table("Compute by method; a shared training counts for each", ["method", "search", "confirmation"], rows)


def data_table(manifest: Manifest) -> Table:
    sources = manifest["settings"]["data"]
    rows = [
        [
            name,
            _without_folders(sources[name] or "") or f"part of {_without_folders(sources['train'])}",
            f"{split['rows']:,}",
            f"{split['dropped']:,}",
            split["fingerprint"],
        ]
        for name, split in manifest["splits"].items()
    ]
    return Table("Data", ["split", "source", "rows", "dropped", "fingerprint"], rows, (0, 1, 4))


def settings_table(manifest: Manifest) -> Table:
    study_config, settings = manifest["recipe"], manifest["settings"]
    sections = {
        **{f"{key}.": settings[key] for key in ("data", "groups")},
        "": {"min_group_size": study_config.get("min_group_size")},
        "model.": settings["model"] | {"revision": study_config["model"]["revision"]},
        "training.": study_config["training"],
        "stage1.": study_config["stage1"],
        "search.": settings["search"] | {"space": None, "seeds": manifest["seeds"]},
        "search.space.": searched_dimensions(manifest),
        "confirm.": settings["confirm"] | {"seeds": manifest["confirm_seeds"]},
        "resources.": settings["resources"],
        "version.": manifest["versions"],
    }
    rows = [
        [
            section + key,
            _without_folders(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
        ]
        for section, values in sections.items()
        for key, value in values.items()
        if value not in (None, {})
    ]
    return Table("Settings and versions", ["key", "value"], rows, (0, 1))


def _without_folders(text: str) -> str:
    return Path(text).name if Path(text).is_absolute() else text
