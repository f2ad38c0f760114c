"""Describe the shortcuts that were found in the training rows, and those on which a model fails."""

from collections.abc import Iterator, Sequence

from jttm.analysis.report.audited import shorten
from jttm.analysis.report.formats import Table
from jttm.analysis.report.wording import percent
from jttm.analysis.results import FailedRows, Reliance
from jttm.trainables.store.records import Example, Shortcut

MAX_SHOWN_BEFORE_TRAINING = 5


def shortcut_sentence(shortcut: Shortcut) -> str:
    reason = shortcut.get("reason") or shortcut["doubt"]
    why = f" {reason[0].upper()}{reason[1:]}." if reason else ""
    return (
        f"{shortcut['name']}: {shortcut['share']:.0%} of these {shortcut['rows']:,} rows are {shortcut['label']}, "
        f"against {shortcut['share_without']:.0%} of the others. Evening it out costs about "
        f"{percent(shortcut['cost'])} points of average accuracy.{why}"
    )


def shortcut_lines(shortcut: Shortcut, number: int) -> Iterator[str]:
    use = "would use it" if shortcut["used"] else "would not use it"
    yield f"{number}. {shortcut_sentence(shortcut)} `groups: auto` {use}."
    for each in shortcut["examples"]:
        yield f"  Against it, labelled {each['label']}: {_quoted(each)}"


def found_groups_lines(shortcuts: Sequence[Shortcut] | None) -> Iterator[str]:
    """Say which shortcuts `groups: auto` uses. There are no lines for a study without it."""
    if shortcuts is None:
        return
    if shortcuts:
        yield "Shortcuts in the training rows (to strike one, list its words under discovery.ignore):"
    for number, shortcut in enumerate(shortcuts):
        if shortcut["used"] or number < MAX_SHOWN_BEFORE_TRAINING:
            yield f"  {'Used' if shortcut['used'] else 'Not used'}: {shortcut_sentence(shortcut)}"
    if not any(shortcut["used"] for shortcut in shortcuts):
        found = "None of them is used" if shortcuts else "No shortcut was found"
        yield f"{found}, so the study goes on with the classes and any groups that you gave."


def reliance_table(reliance: Reliance | None, model: str = "the model") -> Table:
    rows = [
        [title, f"{entry['rows']:,}", percent(entry["accuracy"]), percent(entry["others"])]
        for title, entry in titled_failures(reliance)
    ]
    title = f"What {model} relies on: its accuracy (%) on these rows, and on other rows with the same labels"
    return Table(title, ["rows that it fails on", "rows", "accuracy", "others"], rows)


def reliance_examples(reliance: Reliance | None) -> Table:
    rows = [
        [title, each["label"], _quoted(each)]
        for title, entry in titled_failures(reliance)
        for each in entry["examples"]
    ]
    return Table("Rows that it gets wrong", ["kind of row", "label", "text"], rows, text_columns=(0, 1, 2))


def titled_failures(reliance: Reliance | None) -> Iterator[tuple[str, FailedRows]]:
    for rule in reliance["rules"] if reliance else ():
        if rule["has_rule"]:
            title = "{name}, but not {label}"
        elif rule["attribute"].keys() & {"words", "contains", "has"}:
            title = "{label}, but without {name}"
        else:
            title = "{label}, but outside the rule: {name}"
        yield title.format_map(rule) + (" (may be real evidence)" if rule["doubt"] else ""), rule
    for each in reliance["slices"] if reliance else ():
        yield f"{each['label']} rows with words such as {', '.join(each['words'])}", each


def _quoted(example: Example) -> str:
    return " | ".join(map(shorten, example["texts"].values()))
