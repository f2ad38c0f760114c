"""Turn a draft into a study file that `jttm check` accepts.

The text of each draft is loaded and its data is read, by the code that `check` uses. Where that fails, a guess is
withdrawn. If no draft passes, `init` raises the error and prints no file.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from jttm.study.commands.init.draft import CPU_TRIALS, GPU_TRIALS, METHODS, Draft, Guess, quoted, used
from jttm.study.commands.init.model_choice import choose_model
from jttm.study.commands.init.rare_values import merge_rare_values
from jttm.study.config.loading import load_settings
from jttm.study.config.schema import Settings
from jttm.study.config.yaml_text import MAX_BYTES, parse_yaml
from jttm.study.data.corpus import Corpus, read_corpus
from jttm.study.data.labels import UnknownLabels
from jttm.study.prepare.method_checks import check_method
from jttm.trainables.errors import InputError, list_names
from jttm.trainables.methods.loading import load_method

MIN_GROUP_SIZES = (30, 10)  # in order of preference
MAX_DROPPED_SHARE = 0.5  # of a split's rows, for having a label that no training row has
DEFAULT_MODEL_WIDTH = 128


def accepted(draft: Draft, other_splits: dict[str, Guess]) -> Draft:
    """Return the completed draft, or a simpler one. `other_splits` can replace a guessed split column."""
    try:
        draft, corpus = _read(draft)
    except InputError as error:
        draft, corpus = _read_simpler(draft, other_splits, error)
    if (merged := merge_rare_values(draft, corpus)) is not draft:
        draft, corpus = _read(merged)
    min_group_size = _guess_min_group_size(corpus)
    corpus = replace(corpus, min_group_size=min_group_size.value if min_group_size.is_used else 1)
    notes = [_describe_corpus(corpus), *(f"Warning: {warning}." for warning in corpus.warnings), *draft.notes]
    draft = replace(draft, top_level={"min_group_size": min_group_size}, methods=_usable_methods(corpus), notes=notes)
    model, model_comment = choose_model(corpus.splits["train"].rows)
    import torch

    trials = GPU_TRIALS if torch.cuda.is_available() else CPU_TRIALS
    draft = replace(draft, model=model, model_comment=model_comment, trials=trials)
    _load(draft)
    return draft


def study_keys(draft: Draft) -> dict[str, Any]:
    """Return the draft as a dict with a study file's keys."""
    text = draft.text()
    if len(text.encode()) > MAX_BYTES:
        raise InputError("the names of the columns are too long for a study file; shorten them")
    keys: dict[str, Any] = parse_yaml(text, "the guessed study file")
    keys["data"] |= draft.tables
    return keys


def _load(draft: Draft) -> Settings:
    return load_settings(study_keys(draft))


def _read(draft: Draft) -> tuple[Draft, Corpus]:
    """Read a draft's data. Labels that only a few validation or test rows have are mapped to null."""
    while True:
        try:
            return draft, read_corpus(_load(draft))
        except UnknownLabels as error:
            dropped = used(draft.data).get("label_map", {})
            if error.share > MAX_DROPPED_SHARE or dropped.keys() >= set(error.labels):
                raise
            dropped = dropped | dict.fromkeys(error.labels)
            doubt = f"rows labelled {quoted(list(dropped))} are dropped, as no training row has that label"
            label_map = Guess(dropped, "null drops a label's rows; another label's name merges the two", doubt=doubt)
            draft = replace(draft, data=draft.data | {"label_map": label_map})


def _read_simpler(draft: Draft, other_splits: dict[str, Guess], first_error: InputError) -> tuple[Draft, Corpus]:
    """Return the first simpler draft that can be read. If there is none, raise the error of the simplest."""
    error = first_error
    for simpler, withdrawn in _simpler_drafts(draft, other_splits):
        note = f"Unsure: {withdrawn} could not be used: {first_error}."
        try:
            return _read(replace(simpler, notes=[*simpler.notes, note]))
        except InputError as later_error:
            error = later_error
    raise error


def _simpler_drafts(draft: Draft, other_splits: dict[str, Guess]) -> Iterator[tuple[Draft, str]]:
    """Yield the draft without each optional guess, and then without both, with the name of what was withdrawn."""
    steps: dict[str, Callable[[Draft], Draft]] = {}
    if used(draft.groups):
        groups = {name: replace(guess, is_used=False, doubt="") for name, guess in draft.groups.items()}
        steps["the guessed groups"] = lambda draft: replace(draft, groups=groups)
    if "column" in draft.split or "keep_together" in draft.split:
        split = {key: guess for key, guess in other_splits.items() if key != "keep_together"}
        steps["the guessed split"] = lambda draft: replace(draft, split=split)
    simplest = draft
    for withdrawn, step in steps.items():
        yield step(draft), withdrawn
        simplest = step(simplest)
    if len(steps) > 1:
        yield simplest, " and ".join(steps)


def _guess_min_group_size(corpus: Corpus) -> Guess:
    """Switch `min_group_size` on if a tiny group would decide the search, and much larger groups exist."""
    sizes_by_split = [split.summary["groups"].values() for name, split in corpus.splits.items() if name != "train"]
    smallest = min(size for sizes in sizes_by_split for size in sizes if size)
    largest = min(map(max, sizes_by_split))  # every evaluated split has a group of at least this size
    reason = f"smaller groups are reported, but never count as the worst group; the smallest has {smallest:,}"
    preferred, fallback = MIN_GROUP_SIZES
    if smallest < preferred <= largest / 3 and _keeps_every_class(corpus, preferred):
        return Guess(preferred, reason)
    return Guess(fallback, reason, is_used=smallest < fallback <= largest / 3)


def _keeps_every_class(corpus: Corpus, min_group_size: int) -> bool:
    """Return whether each class would still count for worst-group accuracy, in the validation and the test split."""
    for split in (corpus.split(name) for name in corpus.splits if name != "train"):
        is_counted = split.group_mask[:, split.group_mask.sum(axis=0) >= min_group_size].any(axis=1)
        if set(split.labels[is_counted]) != set(split.labels):
            return False
    return True


def _usable_methods(corpus: Corpus) -> Guess:
    """Return the methods that can run on the corpus, with the reason for leaving out any other."""
    usable = []
    refusals = []
    for name in METHODS:
        try:
            list(check_method(load_method(name), corpus, DEFAULT_MODEL_WIDTH, has_last_bias=True))
        except InputError as error:
            refusals.append(f"left out: {error}")
        else:
            usable.append(name)
    return Guess(usable, "; ".join(refusals))


def _describe_corpus(corpus: Corpus) -> str:
    rows = ", ".join(f"{name} {len(split.rows):,}" for name, split in corpus.splits.items())
    return f"Labels: {list_names([label[:40] for label in corpus.labels], 10)}. Rows: {rows}."
