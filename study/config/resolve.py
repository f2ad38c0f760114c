"""Resolve a study once, from what the user wrote, the stored study, the data, the model and the machine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from jttm.study.config import defaults
from jttm.study.config.checks import check_study
from jttm.study.config.draft import Draft, draft_study
from jttm.study.config.loading import Written
from jttm.study.config.method_checks import check_method
from jttm.study.config.paths import follow_move
from jttm.study.data.corpus import Corpus, read_corpus, require_large_group
from jttm.study.discovery.auto_groups import find_shortcuts, found_attributes
from jttm.trainables.errors import InputError
from jttm.trainables.spec import StudySpec, from_keys, to_keys
from jttm.trainables.store.records import Manifest, Shortcut

if TYPE_CHECKING:
    from jttm.study.config.encoder import Encoder


@dataclass(frozen=True)
class Resolved(Draft):
    """A study whose spec is complete."""

    encoder: "Encoder"
    shortcuts: list[Shortcut] | None  # None without `groups: auto`
    method_warnings: list[str]


def resolve(
    written: Written, stored: Manifest | None = None, on_valid_data: Callable[[StudySpec], None] | None = None
) -> Resolved:
    """Return the study that `written` describes. The keys that it leaves out come from `stored`, if that is given."""
    draft = draft_study(written, stored.spec if stored else None, on_valid_data)
    encoder = open_study_encoder(draft)
    spec = replace(draft.spec, model=encoder.spec)
    corpus = draft.corpus

    shortcuts = stored.shortcuts if stored and spec.discovery.finds_groups else None
    if spec.discovery.finds_groups and shortcuts is None:
        shortcuts = find_shortcuts(spec, corpus, draft.tables, encoder.word_vectors)
        spec = replace(spec, discovery=replace(spec.discovery, found_groups=found_attributes(shortcuts)))
        if spec.discovery.found_groups:
            corpus = read_corpus(spec, draft.tables)

    if stored is None and not written.has("min_group_size"):
        spec = replace(spec, min_group_size=_default_min_group_size(corpus))
        corpus = replace(corpus, min_group_size=spec.min_group_size)
    require_large_group(corpus)

    if stored is None and not written.has("training.learning_rate"):
        rate = {"learning_rate": defaults.learning_rate(encoder.width)}
        stage1 = spec.stage1 if written.has("stage1.learning_rate") else spec.stage1.updated(rate)
        spec = replace(spec, training=spec.training.updated(rate), stage1=stage1)

    methods = {}
    warnings: list[str] = []
    for source, method in zip(spec.methods, draft.methods, strict=True):
        try:
            warnings += list(check_method(method, corpus, encoder.width, encoder.has_last_bias))
            methods[source] = method
        except InputError as error:
            if stored or written.has("methods"):
                raise
            warnings.append(f"{method.name} is left out: {error}")
    spec = replace(spec, methods=list(methods))
    check_study(spec, [method.name for method in methods.values()])
    return Resolved(spec, list(methods.values()), draft.tables, corpus, draft.guesses, encoder, shortcuts, warnings)


def open_study_encoder(draft: Draft) -> "Encoder":
    from jttm.study.config.encoder import open_encoder  # This takes seconds, so the data is checked first.

    return open_encoder(draft.spec.model, draft.corpus.labels, len(draft.spec.data.text))


def _default_min_group_size(corpus: Corpus) -> int:
    largest = max(corpus.splits["test"].summary["groups"].values()) if "test" in corpus.splits else None
    return defaults.min_group_size(corpus.split("validation").groups, largest)


def moved_to(stored: Manifest, folder: str) -> Manifest:
    """Return the manifest with the paths of the files that have moved with the study folder."""
    keys = to_keys(stored.spec)
    follow_move(keys, stored.folder, folder)
    return replace(stored, spec=from_keys(StudySpec, keys))
