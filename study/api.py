"""The functions behind the commands. Heavy libraries are imported on use, so that `import jttm` is instant."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from typing import Any

from jttm.study.driver.offline import switch_off_hub_telemetry

Folder = str | os.PathLike[str]
Study = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Sequence[str] | Mapping[str, Any]


def init(
    train: Folder,
    *,
    validation: Folder | None = None,
    test: Folder | None = None,
    text: str | Sequence[str] | None = None,
    label: str | None = None,
) -> str:
    """Return a commented study file for these files, with the text, label and attribute columns guessed."""
    switch_off_hub_telemetry()
    from jttm.study.commands.init.study_file import starter_study

    return starter_study({"train": train, "validation": validation, "test": test}, text, label)


def check(study: Study, *, overrides: Overrides = (), estimate: bool = False) -> dict[str, Any]:
    """Read and validate a study's settings, data and model, store nothing, and return what `check --json` prints.

    `study` is a study file, a preset's name, or a mapping with a study file's keys, in which a split may be a DataFrame
    or a `datasets.Dataset`. `overrides` is `{"search.trials": 4}` or `["search.trials=4"]`. `estimate` times a few
    steps, for the study's time and disk. Bad input raises InputError.
    """
    switch_off_hub_telemetry()
    from jttm.study.commands.check import check_study
    from jttm.study.config.loading import load_settings

    return check_study(load_settings(study, overrides), estimate)


def run(
    study: Study,
    out: Folder,
    *,
    overrides: Overrides = (),
    progress: bool = True,
    address: str | None = None,
    dashboard: bool = False,
) -> dict[str, Any]:
    """Run a study in `out`, a folder or an s3:// URI, or resume or extend the one there, and return its report.

    `address`, or else RAY_ADDRESS, names a Ray cluster to run on. Bad input raises InputError before any training; a
    study without a result raises StudyFailed.
    """
    switch_off_hub_telemetry()
    from jttm.analysis.report.wording import printable
    from jttm.study.config.loading import load_settings
    from jttm.study.driver.address import cluster_address
    from jttm.study.driver.dashboard import require_dashboard_packages
    from jttm.study.driver.launch import Driver
    from jttm.study.prepare.folder import opened
    from jttm.study.terminal.progress import live_progress
    from jttm.trainables.store.store import Store

    store = Store(out)
    settings = load_settings(study, overrides)
    cluster = cluster_address(address)
    if dashboard and not cluster:
        require_dashboard_packages()
    driver = Driver(store, cluster, settings.tracking.model_dump(), dashboard)
    with closing(driver), opened(store, settings, for_cluster=bool(cluster), before_model=driver.start) as manifest:
        if progress:
            trials = sum(plan["trials"] for plan in manifest["searches"].values())
            opening = f"Study {manifest['name']}: {trials} trials on {manifest['splits']['train']['rows']:,} rows"
            for line in [opening, *(f"Warning: {warning}" for warning in manifest["warnings"])]:
                print(printable(line), file=sys.stderr)
        with live_progress(store) if progress else nullcontext(lambda: None) as watch:
            outcome = driver.run(watch)

    from jttm.analysis.report.summary import summarise
    from jttm.analysis.selection import Selection

    return summarise(store, Selection.read(store), outcome)


def demo(out: Folder = "jttm-demo", *, progress: bool = True) -> dict[str, Any]:
    """Run a small study on generated data, which it writes to `out`/generated-data, and return its report."""
    from jttm.study.data.demo import NOTICE, write_demo
    from jttm.trainables.errors import InputError
    from jttm.trainables.store.store import Store

    store = Store(out)
    if not store.is_local:
        raise InputError("the demo writes its data beside its study, so it needs a folder on this machine")
    if progress:
        print(NOTICE, file=sys.stderr)
    return run(write_demo(store.folder / "generated-data"), out, progress=progress, address="local")


def status(folder: Folder) -> dict[str, Any]:
    """How far the study in `folder` has come, whether or not it is running."""
    from jttm.analysis.status import status
    from jttm.trainables.store.store import Store

    return status(Store(folder))


def report(folder: Folder) -> dict[str, Any]:
    """Write report.html and tables/ in the study's folder, and return what `report --json` prints."""
    from jttm.study.commands.report import write_report
    from jttm.trainables.store.store import Store

    return write_report(Store(folder))


def compare(
    *sources: Any,
    pairs: Sequence[Sequence[str]] | None = None,
    metrics: Sequence[str] | None = None,
    seed: int = 0,
    min_group_size: int | None = None,
) -> dict[str, Any]:
    """Test which methods differ, and return what `compare --json` prints.

    A source is a study folder, a table's file, or a table in memory: dicts, a DataFrame, a Dataset or Arrow's.
    `pairs` such as `[("jtt-m", "jtt")]` and `metrics` declare the comparisons; `seed` seeds the resampling.
    `min_group_size` keeps smaller groups out of the worst group; by default it is the studies' own.
    """
    from jttm.study.commands.compare import compare_sources

    return compare_sources(sources, pairs, metrics, seed, min_group_size)


def predictions(folder: Folder) -> Any:
    """The confirmation runs' test predictions, as a `pyarrow.Table` that `compare` also takes.

    Its columns are method, seed, row (the place in the test file, from 0), group, label, predicted and correct.
    """
    from jttm.analysis.confirmed import prediction_table
    from jttm.trainables.store.store import Store

    return prediction_table(Store(folder))


def audit(
    folder: Folder,
    out: Folder | None = None,
    *,
    seed: int | None = None,
    epoch: int | None = None,
    threshold: float | None = None,
    sample: Folder | None = None,
    review: Folder | None = None,
) -> dict[str, Any]:
    """Rank stage 1's errors, likeliest wrong label first, and return what `audit --json` prints.

    `out` (.jsonl or .csv) gets them all. `sample` gets a blind sheet of outliers and other errors, and `review`
    reads that sheet back once it is filled in.
    """
    from jttm.study.commands.audit import audit_study
    from jttm.trainables.store.files import user_path
    from jttm.trainables.store.store import Store

    out, sample, review = (None if path is None else user_path(path) for path in (out, sample, review))
    return audit_study(Store(folder), out, sample, review, {"seed": seed, "epoch": epoch, "threshold": threshold})


def export(folder: Folder, to: Folder, *, method: str | None = None) -> dict[str, Any]:
    """Write the study's model that is best on validation, or `method`'s, as a transformers folder, and describe it."""
    from jttm.study.commands.export import export_model
    from jttm.trainables.store.files import user_path
    from jttm.trainables.store.store import Store

    return export_model(Store(folder), user_path(to).resolve(), method)


def predict(
    model: Folder, file: Any, out: Folder | None = None, *, progress: bool = True, trust_remote_code: bool = False
) -> int:
    """Label the rows of a file, or of a table in memory, with an exported model, and return their number.

    The rows are written in order, with a column `prediction`, to `out` (.jsonl or .csv) or to standard output.
    `trust_remote_code` lets a model that brings its own code run it.
    """
    switch_off_hub_telemetry()
    from jttm.study.commands.predict import predict_table
    from jttm.study.io.in_memory import InMemory
    from jttm.trainables.store.files import user_path

    is_path = isinstance(file, str | os.PathLike)
    source = str(user_path(file)) if is_path else InMemory(file, f"the {type(file).__name__}")
    return predict_table(
        user_path(model).resolve(), source, user_path(out) if out else None, progress, trust_remote_code
    )


def ui(folder: Folder, *, port: int | None = None) -> None:
    """Serve the MLflow UI for the study in `folder` on 127.0.0.1, until interrupted."""
    from jttm.study.commands.ui import serve
    from jttm.trainables.store.store import Store

    serve(Store(folder), port, lambda welcome: print(welcome, flush=True))


def trainable(study: Study, out: Folder, *, overrides: Overrides = ()) -> Callable[[dict[str, Any]], None]:
    """Prepare the study's data in `out`, and return a trainable for a `ray.tune.Tuner` of your own.

    Its config takes `method` (default "jtt-m"), the method's parameters, any training setting, and `seed`. It
    reports `worst_group`, `average` and `groups` after each epoch of stage 2, and last those of the chosen epoch.
    """
    switch_off_hub_telemetry()
    from jttm.study.config.loading import load_settings
    from jttm.study.prepare.folder import opened
    from jttm.trainables.store.store import Store

    store = Store(out)
    with opened(store, load_settings(study, overrides)):
        from jttm.trainables.pipeline.tune_adapter import user_trainable

        return user_trainable(str(store))
