"""The first half of resolving a study: everything that needs its data and not its model. `init` stops here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from jttm.search_spaces.plans import stage1_epochs
from jttm.study.config import defaults
from jttm.study.config.checks import check_data, check_encoding, check_stage1, check_study, load_methods
from jttm.study.config.guess.columns import guess_columns
from jttm.study.config.guess.machine import guess_trials
from jttm.study.config.guess.study_text import Guesses, columns_line, study_text, used
from jttm.study.config.loading import Written
from jttm.study.config.paths import name_from_path
from jttm.study.config.study_keys import Keys, lookup, nested, overlay
from jttm.study.data.corpus import Corpus, read_corpus
from jttm.study.data.doubt import Doubt
from jttm.study.data.rows import given_splits
from jttm.study.data.tables import Tables
from jttm.trainables.errors import InputError, list_names
from jttm.trainables.methods.base import Method
from jttm.trainables.methods.builtin import parameter_rules
from jttm.trainables.metrics.named import default_direction
from jttm.trainables.spec import Data, StudySpec, to_keys

THRESHOLD = "search.space.mahalanobis_threshold"


@dataclass(frozen=True)
class Draft:
    """A study whose data has been read. Its spec lacks what depends on the model, such as the groups that are found."""

    spec: StudySpec
    methods: list[Method]
    tables: Tables
    corpus: Corpus
    guesses: Guesses

    def guess_lines(self) -> list[str]:
        """Return what to tell the user about the guesses, if the columns were guessed."""
        is_guessed = any(key.startswith("data.") for key in self.guesses)
        advice = "To change a guess, add --set KEY=VALUE, as in --set data.label=COLUMN."
        return [columns_line(self.spec.data), advice] if is_guessed else []

    def text(self, written: Keys) -> str:
        """Return a study file with these keys and the guesses."""
        columns = columns_line(self.spec.data)
        labels = list_names([label[:40] for label in self.corpus.labels], 10)
        rows = ", ".join(f"{name} {len(split.rows):,}" for name, split in self.corpus.splits.items())
        warnings = [f"Warning: {warning}." for warning in self.corpus.warnings]
        return study_text(written, self.guesses, [columns, f"Labels: {labels}. Rows: {rows}.", *warnings])


def draft_study(
    written: Written, stored: StudySpec | None = None, on_valid_data: Callable[[StudySpec], None] | None = None
) -> Draft:
    """Fill in the keys that `written` leaves out: from the `stored` study if there is one, and else by the defaults.

    The settings are validated before the data, so that the quickest checks fail first.
    """
    if stored is None and not written.has("data.train"):
        raise InputError("data.train is required", "data.train")
    written = _with_threshold_scale(written, stored)
    if stored and lookup(written.keys, "model.name") == defaults.AUTO_MODEL:  # The folder has fixed its choice.
        written = replace(written, keys=overlay(written.keys, {"model": {"name": stored.model.name}}))
    base = _base_keys(written, stored)
    check_stage1(written.keys.get("stage1", {}))
    spec = written.spec(base)
    check_encoding(spec.data.encoding)
    methods = load_methods(spec)
    check_study(spec, [method.name for method in methods])
    epochs = stage1_epochs(spec.search, methods, parameter_rules(spec.search.threshold_scale, *methods))
    base["stage1"]["epochs"] = epochs

    tables = Tables(written.tables)
    guesses: Guesses = {}
    if not stored and (written.is_table or not (written.has("data.text") and written.has("data.label"))):
        guesses = guess_columns(written, spec.data, tables)[0]
    spec, corpus = _read(written.with_defaults(nested(used(guesses))).spec(base), tables, is_stored=bool(stored))
    split = spec.data.split
    if written.has("data.split.min_group_rows") and split.min_group_rows and not (split.validation or split.test):
        raise InputError("data.split.min_group_rows applies only to drawn splits, and this study draws none; remove it")
    if on_valid_data:
        on_valid_data(spec)

    if spec.search.trials is None and spec.search.sampler != "grid":
        guesses["search.trials"] = guess_trials(spec.resources)
        spec = replace(spec, search=replace(spec.search, trials=guesses["search.trials"].value))
    return Draft(spec, methods, tables, corpus, guesses)


def _with_threshold_scale(written: Written, stored: StudySpec | None) -> Written:
    """Give a threshold that the user wrote its unit, unless the stored study has run with the same threshold."""
    threshold = lookup(written.keys, THRESHOLD)
    if threshold is None or written.has("search.threshold_scale"):
        return written
    if stored and threshold == lookup(to_keys(stored), THRESHOLD):
        return written
    highest = threshold.get("high") if isinstance(threshold, dict) else threshold
    values = highest if isinstance(highest, list) else [highest]
    if values and all(isinstance(value, int | float) and value < 0.5 for value in values):
        raise InputError(
            f"{THRESHOLD} is a quantile unless search.threshold_scale says otherwise, and one under 0.5 would leave "
            "out most errors; set search.threshold_scale to error_share or quantile",
            "search.threshold_scale",
        )
    return written.with_defaults({"search": {"threshold_scale": defaults.WRITTEN_THRESHOLD_SCALE}})


def _base_keys(written: Written, stored: StudySpec | None) -> Keys:
    """Return the value of every key that `written` leaves out, as far as that is known without the data."""
    base: Keys = to_keys(stored or defaults.DEFAULTS)

    def is_changed(key: str) -> bool:
        section, _, name = key.partition(".")
        return bool(written.keys.get(section, {}).get(name, base[section][name]) != base[section][name])

    if is_changed("search.objective"):
        base["search"]["direction"] = default_direction(str(lookup(written.keys, "search.objective")))
    if is_changed("model.name") or is_changed("model.revision"):
        base["model"]["commit"] = ""
    if stored is None:
        base["name"] = _default_name(written)
        base["stage1"] |= written.keys.get("training", {}) | defaults.STAGE1_FIXED
    return base


def _default_name(written: Written) -> str:
    if written.file_name and written.file_name.lower() != defaults.DEFAULTS.name:
        return written.file_name
    source = str(lookup(written.keys, "data.dataset") or lookup(written.keys, "data.train"))
    return (source not in written.tables and name_from_path(source)) or defaults.DEFAULTS.name


def _read(spec: StudySpec, tables: Tables, is_stored: bool) -> tuple[StudySpec, Corpus]:
    """Read the data. Where a new study stops on a doubt, a stored one keeps the reading that it was trained with."""
    check_data(spec.data)
    spec = replace(spec, data=_with_shares(spec.data, tables))
    try:
        return spec, read_corpus(spec, tables)
    except Doubt as doubt:
        if not is_stored or (data := replace(spec.data, **doubt.assumed)) == spec.data:
            raise
        return _read(replace(spec, data=data), tables, is_stored)


def _with_shares(data: Data, tables: Tables) -> Data:
    """Return `data` with the default share for each split that has neither rows nor a share."""
    given = given_splits(data, tables)
    shares: dict[str, Any] = {
        name: share
        for name, share in defaults.split_shares(has_validation="validation" in given).items()
        if name not in given and getattr(data.split, name) is None
    }
    return replace(data, split=replace(data.split, **shares))
