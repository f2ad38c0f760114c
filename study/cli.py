"""The `jttm` command."""

import argparse
import atexit
import gc
import io
import json
import os
import shlex
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from jttm.study import api
from jttm.study.driver.processes import on_stop_signals
from jttm.trainables.errors import InputError, StudyFailed

if TYPE_CHECKING:
    from jttm.analysis.report.terminal import Kind
    from jttm.analysis.results import Report

DONE, FAILED, BAD_INPUT, REQUIREMENT_FAILED, INTERRUPTED = 0, 1, 2, 3, 130

# The keys that some commands have a flag for: the flag's name, and what it takes.
FLAGS = {"data.text": ("text", "COLUMN"), "data.label": ("label", "COLUMN"), "data.encoding": ("encoding", "NAME")}

MODEL_HELP = "an exported model, any transformers classifier, column:NAME (labels) or columns:PREFIX (probabilities)"

Command = Callable[[argparse.Namespace], int | None]  # It returns an exit status, or None for DONE.


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may have characters that the terminal lacks
    on_stop_signals(signal.default_int_handler)
    gc.set_threshold(50_000)  # at the usual 700, collecting while torch is imported takes a second
    atexit.register(gc.freeze)  # and collecting its objects at exit takes several
    try:
        status = arguments.command(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        resumable = arguments.command in (_run, _demo)
        print("\nInterrupted." + (" The same command resumes the study." if resumable else ""), file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as in `jttm report DIR | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (InputError, StudyFailed, OSError) as error:
        from jttm.analysis.report.wording import printable

        print(f"jttm: {printable(str(error))}{_flag_advice(error, arguments)}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    return status or DONE


def _flag_advice(error: Exception, arguments: argparse.Namespace) -> str:
    """Return a sentence with this command's flag for the key that settles the error, if it has one."""
    key = error.key if isinstance(error, InputError) else None
    if key not in FLAGS:
        is_setting = key and key.startswith(("data.", "model.")) and "overrides" in arguments
        return f". To set {key}, add --set '{key}=VALUE'" if is_setting else ""
    name, value = FLAGS[key]
    if name in arguments:
        return f". To set {key}, add --{name} {value}"
    return f". To set {key}, add --set {key}={value}" if "overrides" in arguments else ""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jttm",
        description="Train a text classifier that also works on its worst group of rows. jttm searches the settings of "
        "JTT-m and related methods, tests which is better, and exports the model.",
        epilog="New here? Try `jttm demo`, or `jttm run FILE --out DIR` with your own data.",
    )
    parser.add_argument("--version", action="version", version=f"jttm {version('jttm')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, command: Command, summary: str, *options: Callable[[Any], object]) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        subparser.set_defaults(command=command)
        for add_option in options:
            add_option(subparser)
        return subparser

    demo = add("demo", _demo, "run a small study on generated data")
    demo.add_argument("--out", metavar="DIR", default="jttm-demo", help="the study folder (default: %(default)s)")
    init = add("init", _init, "print a commented study file for your data", _set_option)
    init.add_argument("train", metavar="TRAIN", help="a table (CSV, TSV, JSON, Parquet, xlsx), or a glob in quotes")
    init.add_argument("--validation", metavar="FILE", help="the validation table (default: rows taken from TRAIN)")
    init.add_argument(
        "--test", metavar="FILE", help="the test table (default: rows taken from TRAIN, unless --validation is given)"
    )
    init.add_argument(
        "--text",
        metavar="COLUMN",
        action="append",
        help="the text column; give it twice for a sentence pair (default: guessed)",
    )
    init.add_argument("--label", metavar="COLUMN", help="the label column (default: guessed)")
    init.add_argument("--no-header", dest="header", action="store_false", help="the first row is data")
    init.add_argument("--encoding", metavar="NAME", help="such as windows-1250 (default: detected)")
    check = add("check", _check, "validate a study and show its groups, without training", _study_options, _json_option)
    check.add_argument(
        "--estimate", action="store_true", help="time a few steps, and estimate the study's time and disk space"
    )
    add("discover", _discover, "list the likely shortcuts in the training rows", _study_or_data_options, _json_option)
    run = add("run", _run, "run a study; the same command resumes or extends it", _study_or_data_options)
    run.add_argument("--out", metavar="DIR", required=True, help="the study folder, or an s3:// URI")
    run.add_argument(
        "--address", metavar="RAY", help="a Ray cluster: HOST:PORT, auto or local (default: RAY_ADDRESS, or local)"
    )
    run.add_argument("--dashboard", action="store_true", help="show the trials in Ray's dashboard, on 127.0.0.1")
    add("status", _status, "show a study's progress", _folder_option, _json_option)
    add("report", _report, "show a study's results, and write its report.html", _folder_option, _json_option)
    compare = add("compare", _compare, "test which methods differ on the test split", _json_option)
    compare.add_argument("sources", metavar="SOURCE", nargs="+", help="a study folder, or a table of results")
    compare.add_argument("--pair", nargs=2, metavar=("A", "B"), action="append", help="test A minus B; repeatable")
    compare.add_argument(
        "--metric", action="append", help="what to compare: worst_group, average or a group's name; repeatable"
    )
    compare.add_argument("--seed", type=int, default=0, help="the seed of the resampling (default: %(default)s)")
    compare.add_argument(
        "--min-group-size", type=int, metavar="N", help="smaller groups do not count for worst-group accuracy"
    )
    audit = add(
        "audit", _audit, "list the training rows whose labels are most likely wrong", _folder_option, _json_option
    )
    audit.add_argument("--out", metavar="FILE", help="a .jsonl or .csv file for every row that stage 1 gets wrong")
    audit.add_argument("--overwrite", action="store_true", help="let --out replace a file with other content")
    audit.add_argument("--seed", type=int, help="the seed of the stage-1 run (default: the first)")
    audit.add_argument("--epoch", type=int, help="the stage-1 epoch (default: the last)")
    audit.add_argument("--threshold", type=float, help="the outlier threshold (default: that of jtt-m's best trial)")
    audit.add_argument(
        "--sample", metavar="FILE", help="write a review sheet of 100 outliers and 100 other errors, unmarked"
    )
    audit.add_argument(
        "--review", metavar="FILE", help="read the filled-in sheet, and test whether outliers have more wrong labels"
    )
    export = add("export", _export, "write the best model as a transformers folder", _folder_option)
    export.add_argument("--to", metavar="FOLDER", required=True, help="a new folder for the model")
    export.add_argument("--method", metavar="NAME", help="the method to export (default: the recommended one)")
    export.add_argument(
        "--max-average-drop",
        type=float,
        metavar="FRACTION",
        help="take the best model among those whose average is at most this far below erm's, such as 0.02",
    )
    export.add_argument("--register", metavar="NAME", help="also add the model to the MLflow model registry")
    summary = "score a classifier on a labelled table, by group"
    evaluate = add("evaluate", _evaluate, summary, _table_options, _trust_option, _json_option)
    evaluate.add_argument("--against", metavar="MODEL", help="a second model, to compare with on the same rows")
    evaluate.add_argument(
        "--require",
        metavar="METRIC>=NUMBER",
        action="append",
        default=[],
        help="exit with status 3 unless this holds, as in 'worst_group>=0.7'; also <=; repeatable",
    )
    evaluate.add_argument("--out", metavar="FILE", help="an .html file for the result, with the worst group's mistakes")
    summary = "improve a trained classifier's worst group from a labelled table"
    repair = add("repair", _repair, summary, _table_options, _trust_option, _json_option)
    repair.add_argument("--to", metavar="FOLDER", required=True, help="a new folder for the repaired model")
    repair.add_argument(
        "--with-rules",
        action="store_true",
        help="also allow an offset for each class and attribute value; `jttm predict` applies them",
    )
    repair.add_argument(
        "--max-average-drop",
        type=float,
        metavar="FRACTION",
        help="take the best repair among those that lower the average by at most this, such as 0.02",
    )
    predict = add("predict", _predict, "label a file's rows with a model", _trust_option)
    predict.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    predict.add_argument("file", metavar="FILE", help="a table with the columns that the model reads")
    predict.add_argument(
        "--text",
        metavar="COLUMN",
        action="append",
        help="the text column; give it twice for a sentence pair (default: the export's, or guessed)",
    )
    predict.add_argument("--out", metavar="FILE", help="a .jsonl or .csv file (default: standard output)")
    predict.add_argument("--overwrite", action="store_true", help="let --out replace a file with other content")
    predict.add_argument("--columns", metavar="NAME", nargs="+", help="the columns of a file that has no header")
    predict.add_argument("--encoding", metavar="NAME", help="such as windows-1250 (default: detected)")
    predict.add_argument("--probabilities", action="store_true", help="also write each class's probability")
    ui = add("ui", _ui, "serve the MLflow UI for a study", _folder_option)
    ui.add_argument("--port", type=int, help="the port (default: 5000, or a free one)")
    return parser


def _study_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY", help="a study file, or a preset: fever, multinli")
    _set_option(parser)


def _study_or_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY", help="a labelled table, a study file, or a preset: fever, multinli")
    _set_option(parser)


def _set_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        dest="overrides",
        action="append",
        default=[],
        help="override a setting, as in search.trials=20; repeatable",
    )


def _table_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("file", metavar="FILE", help="a table with texts and labels")
    parser.add_argument(
        "--study", help="a study file that names the columns and groups (default: the export's, or guessed)"
    )
    _set_option(parser)
    parser.add_argument(
        "--label-map", metavar="MODEL_LABEL=TABLE_LABEL", action="append", help="match two names; repeatable"
    )


def _folder_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a study folder, or its s3:// URI")


def _trust_option(parser: argparse.ArgumentParser) -> None:
    summary = "allow a model that includes Python code to run it"
    parser.add_argument("--trust-remote-code", action="store_true", help=summary)


def _json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def _demo(arguments: argparse.Namespace) -> None:
    _show_ending(api.demo(arguments.out), arguments.out)
    print("\nThe data is generated. For your own: jttm run FILE --out DIR")


def _run(arguments: argparse.Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("overrides", "address", "dashboard")}
    report = api.run(arguments.study, arguments.out, **options)
    _show_ending(report, arguments.out)


def _init(arguments: argparse.Namespace) -> None:
    names = ("validation", "test", "text", "label", "header", "encoding", "overrides")
    options = {name: getattr(arguments, name) for name in names}
    study = api.init(arguments.train, **options)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # the output is usually saved as a file
    print(study, end="")
    if not sys.stdout.isatty():
        for line in study.partition("\n\n")[0].splitlines():
            print(line.removeprefix("# "), file=sys.stderr)
        print("Read the study file, then give it to `jttm check`.", file=sys.stderr)


def _check(arguments: argparse.Namespace) -> None:
    _show(
        api.check(arguments.study, overrides=arguments.overrides, estimate=arguments.estimate),
        "check",
        arguments.json,
    )


def _discover(arguments: argparse.Namespace) -> None:
    _show(api.discover(arguments.study, overrides=arguments.overrides), "discovery", arguments.json)


def _status(arguments: argparse.Namespace) -> None:
    _show(api.status(arguments.folder), "status", arguments.json)


def _report(arguments: argparse.Namespace) -> None:
    _show(api.report(arguments.folder), "report", arguments.json, arguments.folder)


def _compare(arguments: argparse.Namespace) -> None:
    options = {"seed": arguments.seed, "min_group_size": arguments.min_group_size}
    compared = api.compare(*arguments.sources, pairs=arguments.pair, metrics=arguments.metric, **options)
    _show(compared, "compare", arguments.json)


def _audit(arguments: argparse.Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("seed", "epoch", "threshold", "sample", "review")}
    audited = api.audit(arguments.folder, arguments.out, overwrite=arguments.overwrite, **options)
    _show(audited, "audit", arguments.json)


def _export(arguments: argparse.Namespace) -> None:
    from jttm.analysis.report.answer import losers_sentences
    from jttm.analysis.report.cautions import guessing_sentences
    from jttm.analysis.report.wording import printable

    options = {name: getattr(arguments, name) for name in ("method", "max_average_drop", "register")}
    model = api.export(arguments.folder, arguments.to, **options)
    print(f"Exported {model['method']} trial {model['trial']}, seed {model['seed']}, to {arguments.to}")
    if model["refit_share"] not in (None, 1):
        print(
            f"  Its last layer is {model['refit_share']:.0%} the refitted one, and the rest that of ordinary training."
        )
    if "registered" in model:
        print(f"  Registered in MLflow as {printable(model['registered']['uri'])}")
    for split in ("validation", "test"):
        if scores := model[split]:
            print(f"  {split}: worst group {scores['worst_group']:.1%}, average {scores['average']:.1%}")
    for sentence in [*guessing_sentences(model["against_erm"]), *losers_sentences(model["against_erm"])]:
        print(f"  {printable(sentence)}")
    print(f"Next: jttm predict {shlex.quote(arguments.to)} FILE --out predictions.jsonl")


def _label_map(arguments: argparse.Namespace) -> dict[str, str]:
    pairs = arguments.label_map or []
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f"--label-map takes MODEL_LABEL=TABLE_LABEL, not {malformed[0]!r}")
    return dict(pair.split("=", 1) for pair in pairs)


def _evaluate(arguments: argparse.Namespace) -> int:
    from jttm.analysis.report.evaluated import requirement_sentences
    from jttm.analysis.report.wording import printable

    names = ("study", "overrides", "against", "out", "require", "trust_remote_code")
    options = {name: getattr(arguments, name) for name in names}
    result = api.evaluate(arguments.model, arguments.file, label_map=_label_map(arguments), **options)
    _show(result, "evaluation", arguments.json)
    if result["passed"]:
        return DONE
    if arguments.json:  # A pipeline's log should say why it stopped.
        print("\n".join(map(printable, requirement_sentences(result))), file=sys.stderr)
    return REQUIREMENT_FAILED


def _repair(arguments: argparse.Namespace) -> None:
    names = ("to", "study", "overrides", "with_rules", "max_average_drop", "trust_remote_code")
    options = {name: getattr(arguments, name) for name in names}
    result = api.repair(arguments.model, arguments.file, label_map=_label_map(arguments), **options)
    _show(result, "repair", arguments.json, arguments.to)


def _predict(arguments: argparse.Namespace) -> None:
    names = ("trust_remote_code", "text", "columns", "encoding", "overwrite", "probabilities")
    options = {name: getattr(arguments, name) for name in names}
    api.predict(arguments.model, arguments.file, arguments.out, **options)


def _ui(arguments: argparse.Namespace) -> None:
    api.ui(arguments.folder, port=arguments.port)


def _show(result: Mapping[str, Any], kind: "Kind", as_json: bool, folder: str = "DIR") -> None:
    from jttm.analysis.report.terminal import result_text

    print(json.dumps(result, indent=2, allow_nan=False) if as_json else result_text(kind, result, folder))


def _show_ending(report: "Report", out: str) -> None:
    from jttm.analysis.report.terminal import answer_text, result_text

    folder = shlex.quote(out)
    steps = {f"jttm export {folder} --to model": "get the model", f"jttm ui {folder}": "compare runs in MLflow"}
    width = max(map(len, steps))
    print(f"\n{result_text('report', report, out)}")
    if sys.stdout.isatty() and report["recommendation"]:  # by now the first lines have scrolled out of sight
        print(f"\n{answer_text(report, out)}")
    print(f"\nThe full report is {out.rstrip('/')}/report.html. Commands for this study:")
    for command, purpose in steps.items():
        print(f"  {command:{width}}  # {purpose}")
