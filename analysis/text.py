"""What `check`, `status` and `report` print for a person."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from jttm.trainables.scores import accuracy

MISSING = "-"


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def percent(fraction: float | None) -> str:
    return MISSING if fraction is None else f"{100 * fraction:.1f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def params_text(params: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}" for name, value in params.items()
    )


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    alignment = ["left", *["right"] * (len(header) - 1)]
    return tabulate(cells, [printable(title) for title in header], disable_numparse=True, colalign=alignment)


def check_text(check: Mapping[str, Any]) -> str:
    splits = check["splits"]
    groups = dict.fromkeys(name for split in splits.values() for name in split["groups"])
    rows = [[name, *(f"{split['groups'].get(name, 0):,}" for split in splits.values())] for name in groups]
    rows += [[title, *(f"{split[key]:,}" for split in splits.values())] for title, key in _SPLIT_TOTALS]
    trials = ", ".join(f"{method} {count}" for method, count in check["trials"].items())
    lines = [
        printable(f"Labels: {', '.join(check['labels'])}"),
        printable(f"Model: {check['model']['name']} (revision {check['model']['revision'][:12]})"),
        f"Trials: {trials}",
    ]
    return _paragraphs("\n".join(lines), table(["group", *splits], rows), _warnings(check["warnings"]))


_SPLIT_TOTALS = (("all rows", "rows"), ("dropped (no label)", "dropped"))


def status_text(status: Mapping[str, Any]) -> str:
    rows = [
        [method, f"{own['complete']} of {own['planned']}", own["failed"], percent(own["best_worst_group"])]
        for method, own in status["methods"].items()
    ]
    notes = [f"Training: {', '.join(status['training'])}"] if status["training"] else []
    if status["seconds_left"] is not None:
        notes.append(f"About {duration(status['seconds_left'])} left")
    header = ["method", "trials complete", "failed", "best worst group (%)"]
    return _paragraphs(_headline(status), table(header, rows), "\n".join(notes))


def report_text(report: Mapping[str, Any]) -> str:
    methods = report["methods"]
    scores = [method["validation"] for method in methods.values()]
    rows = [
        [name, f"{size:,}", *(percent(accuracy(own["groups"][name]) if own and size else None) for own in scores)]
        for name, size in report["groups"].items()
    ]
    for title, key in (("worst group", "worst_group"), ("average", "average")):
        rows.append([title, "", *(percent(own[key] if own else None) for own in scores)])
    winners = [
        f"{name}: trial {method['trial']} ({params_text(method['params'])})"
        for name, method in methods.items()
        if method["params"]
    ]
    failures = [
        printable(f"{trial['method']} trial {trial['number']} failed: {trial['failure']}")
        for trial in report["trials"]
        if trial["state"] == "failed"
    ]
    return _paragraphs(
        _headline(report),
        "Validation accuracy (%) of each method's best trial. The search chose on these rows, so it reads high.",
        table(["group", "rows", *methods], rows),
        "\n".join(winners),
        "\n".join(failures),
        _warnings(report["warnings"]),
    )


def _headline(study: Mapping[str, Any]) -> str:
    cause = f" ({study['error']})" if study["error"] else ""
    return printable(f"Study {study['name']}: {study['state']}{cause}")


def _warnings(warnings: Sequence[str]) -> str:
    return "\n".join(printable(f"Warning: {warning}") for warning in warnings)


def _paragraphs(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))
