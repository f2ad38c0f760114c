"""The functions behind the commands. Heavy libraries are imported on use, so that `import jttm` is instant."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jttm.study.commands.notebook import displayed
from jttm.study.offline import switch_off_hub_telemetry
from jttm.trainables.errors import InputError

if TYPE_CHECKING:
    from jttm.analysis.evaluation import Evaluated
    from jttm.analysis.repair import Repaired
    from jttm.analysis.results import Audited, Check, Compared, Discovered, Report, Status
    from jttm.study.results.export_description import Exported

Folder = str | os.PathLike[str]
Study = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Sequence[str] | Mapping[str, Any]


def init(
    train: Any,
    *,
    validation: Any = None,
    test: Any = None,
    text: str | Sequence[str] | None = None,
    label: str | None = None,
    header: bool = True,
    encoding: str | None = None,
    overrides: Overrides = (),
) -> Any:
    """Return the text of a commented study file for your data, with what a study of it would guess.

    A file cannot name a table in memory. Given one, it returns a dict with the same keys, which `run` takes.

    Args:
        train: A table (CSV, TSV, JSON, Parquet or xlsx), a glob of several, a DataFrame or a Dataset.
        validation: The validation table. Without it, validation rows are taken from `train`.
        test: The test table. Without it and `validation`, test rows are taken from `train`.
        text: The text column, or two for a sentence pair, in place of a guess.
        label: The label column, in place of a guess.
        header: False if the first row is data.
        encoding: The encoding of text files, such as "windows-1250". The default is to detect it.
        overrides: Other settings, as `{"data.unlabelled": []}` or `["data.unlabelled=[]"]`.

    Example:
        >>> Path("study.yaml").write_text(jttm.init("claims.csv", label="verdict"), encoding="utf-8")
    """
    switch_off_hub_telemetry()
    from jttm.study.commands.init import starter_study

    columns = {"text": text if isinstance(text, str) else list(text or ()) or None, "label": label}
    return starter_study(
        {"train": train, "validation": validation, "test": test, "encoding": encoding} | columns, header, overrides
    )


def check(study: Study, *, overrides: Overrides = (), estimate: bool = False) -> "Check":
    """Validate a study's settings, data and model, without training or storing anything.

    Args:
        study: A study file's path, a preset's name (`fever`, `multinli`), or a dict with a study file's keys. In a
            dict, a split may be a DataFrame or a `datasets.Dataset`.
        overrides: Settings that replace the study's, as `{"search.trials": 4}` or `["search.trials=4"]`.
        estimate: Also time a few training steps, and estimate the study's time and disk space.

    Returns:
        What `jttm check --json` prints: the labels, the size of each group, and warnings.

    Raises:
        InputError: The study cannot run. The message names the cause.

    Example:
        >>> jttm.check("study.yaml")["splits"]["validation"]["groups"]
    """
    switch_off_hub_telemetry()
    from jttm.study.commands.check import check_study
    from jttm.study.config.loading import read_study

    return displayed(check_study(read_study(study, overrides), estimate), "check")


def discover(study: Any, *, overrides: Overrides = ()) -> "Discovered":
    """Rank the likely shortcuts in the training rows, and return what `jttm discover --json` prints.

    Args:
        study: A study as `check` takes it, or a labelled table: a path, a DataFrame or a Dataset.
        overrides: Settings that replace the study's, as `{"discovery.ignore": ["awful"]}`.

    Example:
        >>> [shortcut["name"] for shortcut in jttm.discover("reviews.csv")["shortcuts"]]
    """
    switch_off_hub_telemetry()
    from jttm.study.commands.discover import discover_shortcuts
    from jttm.study.config.loading import is_table, read_study, read_table_study

    written = read_table_study(study, overrides) if is_table(study) else read_study(study, overrides)
    return displayed(discover_shortcuts(written), "discovery")


def run(
    study: Any,
    out: Folder,
    *,
    overrides: Overrides = (),
    progress: bool = True,
    address: str | None = None,
    dashboard: bool = False,
) -> "Report":
    """Run a study: search each method's parameters, retrain its best trial on new seeds, and write the report.

    If `out` already holds the study, it is resumed or extended, and no finished run is trained again.

    Args:
        study: A study file's path, a preset's name (`fever`, `multinli`), or a dict with a study file's keys. In a
            dict, a split may be a DataFrame or a `datasets.Dataset`. Or a labelled table alone: its columns are then
            guessed, its groups are found, and the study file is kept as `out`/study.yaml.
        out: The study folder, or an s3:// URI.
        overrides: Settings that replace the study's, as `{"search.trials": 4}` or `["search.trials=4"]`.
        progress: Show progress and warnings on standard error.
        address: A Ray cluster to run on: HOST:PORT, "auto" or "local". The default is RAY_ADDRESS, or "local".
        dashboard: Show the trials in Ray's dashboard, on 127.0.0.1. It needs `ray[default]`.

    Returns:
        What `jttm report --json` prints.

    Raises:
        InputError: The settings, the data or a method is invalid.
        StudyFailed: The study ended without a result.

    Example:
        >>> report = jttm.run("study.yaml", "runs/mine", overrides={"search.trials": 4})
        >>> report["methods"]["jtt-m"]["params"]
    """
    switch_off_hub_telemetry()
    from jttm.study.commands.run import run_study
    from jttm.trainables.store.store import Store

    return displayed(run_study(study, Store(out), overrides, progress, address, dashboard), "report", out)


def demo(out: Folder = "jttm-demo", *, progress: bool = True) -> "Report":
    """Run a small study on generated data, and return its report as `run` does.

    Args:
        out: The study folder. The data is written to `out`/generated-data.
        progress: Show progress on standard error.

    Example:
        >>> jttm.demo()["methods"]["jtt-m"]["validation"]["worst_group"]
    """
    from jttm.study.data.demo import NOTICE, write_demo
    from jttm.trainables.store.store import Store

    store = Store(out)
    if not store.is_local:
        raise InputError("the demo writes its data beside its study, so it needs a folder on this machine")
    if progress:
        print(NOTICE, file=sys.stderr)
    return run(write_demo(store.folder / "generated-data"), out, progress=progress, address="local")


def status(folder: Folder) -> "Status":
    """Return a study's progress, as `jttm status --json` prints it. The study may be running.

    Args:
        folder: The study folder, or its s3:// URI.

    Example:
        >>> jttm.status("runs/mine")["state"]
        'finished'
    """
    from jttm.analysis.status import status
    from jttm.trainables.store.store import Store

    return status(Store(folder))


def report(folder: Folder) -> "Report":
    """Write report.html and tables/ in the study folder, and return what `jttm report --json` prints.

    Args:
        folder: The study folder, or its s3:// URI.

    Example:
        >>> [(row["a"], row["b"], row["verdict"]) for row in jttm.report("runs/mine")["comparisons"]]
    """
    from jttm.study.results.report import write_report
    from jttm.trainables.store.store import Store

    return displayed(write_report(Store(folder)), "report", folder)


def compare(
    *sources: Any,
    pairs: Sequence[Sequence[str]] | None = None,
    metrics: Sequence[str] | None = None,
    seed: int = 0,
    min_group_size: int | None = None,
) -> "Compared":
    """Test which methods differ on the test split, and return what `jttm compare --json` prints.

    Args:
        sources: Study folders, files of results, or tables in memory (dicts, a DataFrame, a Dataset or an Arrow table).
        pairs: The comparisons to test. `[("jtt-m", "jtt")]` tests JTT-m minus JTT.
        metrics: What to compare: "worst_group", "average" or a group's name.
        seed: The seed of the resampling.
        min_group_size: Smaller groups do not count for worst-group accuracy. The default is the studies' setting.

    Example:
        >>> jttm.compare("runs/mine", pairs=[("jtt-m", "erm")], metrics=["worst_group"])["comparisons"]
    """
    from jttm.study.commands.compare import compare_sources

    return displayed(compare_sources(sources, pairs, metrics, seed, min_group_size), "compare")


def predictions(folder: Folder) -> Any:
    """Return the test predictions of the confirmation runs as a `pyarrow.Table`, which `compare` also takes.

    Its columns are method, seed, row (the index in the test file, from 0), group, label, predicted, correct and weight
    (the row's in the average, which is 1 unless the split has more than its share of the small groups).

    Args:
        folder: The study folder, or its s3:// URI.

    Example:
        >>> jttm.predictions("runs/mine").to_pandas().groupby(["method", "group"])["correct"].mean()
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
    overwrite: bool = False,
) -> "Audited":
    """Rank the training rows that stage 1 gets wrong, with the likeliest wrong labels first.

    Args:
        folder: The study folder, or its s3:// URI.
        out: A .jsonl or .csv file for all of those rows.
        seed: The seed of the stage-1 run. The default is the study's first.
        epoch: The stage-1 epoch. The default is the last.
        threshold: The `mahalanobis_threshold` that marks outliers. The default is that of JTT-m's best trial.
        sample: Write a review sheet to this file: outliers and other errors, shuffled and unmarked.
        review: Read a filled-in review sheet, and test whether the outliers have more wrong labels.
        overwrite: Let `out` replace a file that has other content.

    Returns:
        What `jttm audit --json` prints.

    Example:
        >>> jttm.audit("runs/mine", "suspects.csv")
    """
    from jttm.study.commands.audit import audit_study
    from jttm.trainables.store.files import user_path
    from jttm.trainables.store.store import Store

    out, sample, review = (None if path is None else user_path(path) for path in (out, sample, review))
    options = {"seed": seed, "epoch": epoch, "threshold": threshold}
    return audit_study(Store(folder), out, sample, review, options, overwrite)


def export(
    folder: Folder,
    to: Folder,
    *,
    method: str | None = None,
    max_average_drop: float | None = None,
    register: str | None = None,
) -> "Exported":
    """Write the study's best model as a folder that plain transformers loads.

    Args:
        folder: The study folder, or its s3:// URI.
        to: A new or empty folder for the model.
        method: The method whose model to write. The default is the one that is best on validation.
        max_average_drop: Write the best model among those whose validation average, over the seeds, is at most
            this far below ERM's, such as 0.02. It may lie between ERM and a method that refits the last layer.
        register: Also log the model to the study's MLflow store, and register it under this name.

    Returns:
        The model's method, trial, seed, and validation and test scores.

    Example:
        >>> jttm.export("runs/mine", "model")
        >>> classify = transformers.pipeline("text-classification", model="model")
    """
    from jttm.study.results.export import export_model
    from jttm.trainables.store.files import user_path
    from jttm.trainables.store.store import Store

    store = Store(folder)
    target = user_path(to).resolve()
    if register is None:
        return export_model(store, target, method, max_average_drop)
    from jttm.study.commands.registry import check_registration, register_model

    check_registration(store, register)
    description = export_model(store, target, method, max_average_drop)
    return description | {"registered": register_model(store, target, register)}


def evaluate(
    model: Folder,
    file: Any,
    *,
    study: Study | None = None,
    overrides: Overrides = (),
    against: Folder | None = None,
    label_map: Mapping[str, str] | None = None,
    out: Folder | None = None,
    require: str | Sequence[str] = (),
    trust_remote_code: bool = False,
) -> "Evaluated":
    """Score a classifier on a labelled table, by group, and return what `jttm evaluate --json` prints.

    Args:
        model: A folder that `export` or `repair` wrote, any transformers classifier in a folder or on the hub, or
            columns of `file`: "column:NAME" for its labels, or "columns:PREFIX" for its probabilities.
        file: A labelled table: a path, a DataFrame, a Dataset or a list of dicts.
        study: A study file or dict that names the columns and groups. The default is those of the exported model,
            or else a guess.
        overrides: Study-file keys that replace those, as `{"groups.genre.column": "genre"}`.
        against: A second model, to compare with on the same rows.
        label_map: The table's name for each of the model's labels, where they differ.
        out: An .html file for the result.
        require: Bounds on metrics, as `["worst_group>=0.7"]`. The result's `passed` says whether all of them hold.
        trust_remote_code: Allow a model that includes Python code to run it.

    Example:
        >>> jttm.evaluate("model", "new.csv")["worst_group"]
    """
    switch_off_hub_telemetry()
    from jttm.study.commands.evaluate import evaluate_table
    from jttm.trainables.store.files import user_path

    models = [os.fspath(each) for each in (model, against) if each is not None]
    result = evaluate_table(
        models,
        _source(file),
        study=study,
        overrides=overrides,
        label_map=_as_names(label_map),
        out=user_path(out) if out else None,
        require=[require] if isinstance(require, str) else require,
        trust_remote_code=trust_remote_code,
    )
    return displayed(result, "evaluation")


def repair(
    model: Folder,
    file: Any,
    to: Folder,
    *,
    study: Study | None = None,
    overrides: Overrides = (),
    with_rules: bool = False,
    max_average_drop: float | None = None,
    label_map: Mapping[str, str] | None = None,
    progress: bool = True,
    trust_remote_code: bool = False,
) -> "Repaired":
    """Improve a trained classifier's worst group by changing its last layer, and return what `--json` prints.

    If no gain is confirmed, the model is written as it is.

    Args:
        model: A transformers classifier in a folder or on the hub, or "columns:PREFIX" for probabilities in `file`.
        file: A labelled table that the model was not trained on: a path, a DataFrame, a Dataset or a list of dicts.
        to: A new or empty folder for the repaired model.
        study: A study file or dict that names the columns and groups. Without it, they are guessed and found.
        overrides: Study-file keys that replace those, as `{"groups.genre.column": "genre"}`.
        with_rules: Also allow an offset for each class and attribute value, which only `predict` applies.
        max_average_drop: Choose among the repairs that lower the average by at most this, such as 0.02.
        label_map: The table's name for each of the model's labels, where they differ.
        progress: Show progress on standard error.
        trust_remote_code: Allow a model that includes Python code to run it.

    Example:
        >>> jttm.repair("OWNER/NAME", "held-out.csv", "repaired")["summary"]
    """
    switch_off_hub_telemetry()
    from jttm.study.commands.repair import repair_model
    from jttm.trainables.store.files import user_path

    result = repair_model(
        os.fspath(model),
        _source(file),
        user_path(to).resolve(),
        study=study,
        overrides=overrides,
        with_rules=with_rules,
        max_average_drop=max_average_drop,
        label_map=_as_names(label_map),
        progress=progress,
        trust_remote_code=trust_remote_code,
    )
    return displayed(result, "repair", to)


def _as_names(label_map: Mapping[str, str] | None) -> dict[str, str]:
    return {str(name): str(target) for name, target in (label_map or {}).items()}


def _source(file: Any) -> Any:
    from jttm.study.io.in_memory import InMemory
    from jttm.trainables.store.files import user_path

    return str(user_path(file)) if isinstance(file, str | os.PathLike) else InMemory(file, f"the {type(file).__name__}")


def predict(
    model: Folder,
    file: Any,
    out: Folder | None = None,
    *,
    progress: bool = True,
    trust_remote_code: bool = False,
    text: str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
    probabilities: bool = False,
    as_dataframe: bool = False,
) -> Any:
    """Label rows with a model. They are written in order, with a new column `prediction`.

    Args:
        model: Any model that `evaluate` takes.
        file: A table with the columns that the model reads: a path, a DataFrame, a Dataset or a list of dicts.
        out: A .jsonl or .csv file. The default is standard output.
        progress: Show progress on standard error.
        trust_remote_code: Allow a model that includes Python code to run it.
        text: The text column, or two for a pair. The default is those of an exported model, or else a guess.
        columns: The column names of a file that has no header.
        encoding: The encoding of a text file, such as "windows-1250". The default is to detect it.
        overwrite: Let `out` replace a file that has other content.
        probabilities: Also write a column `probability_LABEL` for each class.
        as_dataframe: Return the rows as a pandas DataFrame, and write nothing.

    Returns:
        The number of rows, or the DataFrame.

    Example:
        >>> jttm.predict("model", "new.csv", "labelled.csv")
    """
    switch_off_hub_telemetry()
    from jttm.study.commands.predict import predict_table
    from jttm.trainables.store.files import user_path

    if as_dataframe and out:
        raise InputError("predict takes out or as_dataframe, not both")
    rows: list[dict[str, Any]] | None = [] if as_dataframe else None
    count = predict_table(
        os.fspath(model),
        _source(file),
        user_path(out) if out else None,
        progress=progress,
        trust_remote_code=trust_remote_code,
        text=[text] if isinstance(text, str) else list(text or ()),
        columns=columns,
        encoding=encoding,
        overwrite=overwrite,
        probabilities=probabilities,
        collected=rows,
    )
    if rows is None:
        return count
    import pandas as pd

    return pd.DataFrame(rows, file.index if isinstance(file, pd.DataFrame) and len(file) == count else None)


def ui(folder: Folder, *, port: int | None = None) -> None:
    """Serve the MLflow UI for a study on 127.0.0.1, until interrupted.

    Args:
        folder: The study folder, or its s3:// URI.
        port: The default is 5000, or a free port if that is taken.

    Example:
        >>> jttm.ui("runs/mine", port=5001)
    """
    from jttm.study.commands.ui import serve
    from jttm.trainables.store.store import Store

    serve(Store(folder), port, lambda welcome: print(welcome, flush=True))


def trainable(study: Study, out: Folder, *, overrides: Overrides = ()) -> Callable[[dict[str, Any]], None]:
    """Prepare a study's data, and return a trainable for your own `ray.tune.Tuner`.

    Its config takes `method` (default "jtt-m"), the method's parameters, any training setting, and `seed`. It reports
    `worst_group`, `average` and `groups` at each evaluation of stage 2, and then once more for the best one. A
    `mahalanobis_threshold` is a quantile, unless the study names a `search.threshold_scale`.

    Args:
        study: A study file's path, a preset's name (`fever`, `multinli`), or a dict with a study file's keys. In a
            dict, a split may be a DataFrame or a `datasets.Dataset`.
        out: The folder for the prepared data and the runs.
        overrides: Settings that replace the study's, as `{"search.trials": 4}` or `["search.trials=4"]`.

    Example:
        >>> space = {"method": "jtt", "erm_epochs": 2, "upweight": tune.loguniform(1.5, 8)}
        >>> config = tune.TuneConfig(metric="worst_group", mode="max", num_samples=8)
        >>> tune.Tuner(jttm.trainable("study.yaml", "runs/tuner"), param_space=space, tune_config=config).fit()
    """
    switch_off_hub_telemetry()
    from jttm.study.config import defaults
    from jttm.study.prepare.folder import open_study
    from jttm.trainables.store.store import Store

    store = Store(out)
    assumed: dict[str, Any] = {"search": {"threshold_scale": defaults.WRITTEN_THRESHOLD_SCALE}}
    if not store.exists():
        assumed["training"] = {"evaluations_per_epoch": defaults.OWN_TUNER_EVALUATIONS_PER_EPOCH}
    with open_study(store, study, overrides, assumed=assumed):
        from jttm.trainables.tune_adapter import user_trainable

        return user_trainable(str(store))
