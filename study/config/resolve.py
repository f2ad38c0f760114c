"""Resolve a study once, from what the user wrote, the stored study, the data, the model and the machine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from jttm.analysis.discovery.forming import WordVectors
from jttm.study.config import defaults
from jttm.study.config.checks import check_study
from jttm.study.config.draft import Draft, draft_study
from jttm.study.config.guess.study_text import Guess
from jttm.study.config.loading import Written
from jttm.study.config.method_checks import check_method
from jttm.study.config.models import open_encoders, study_models
from jttm.study.config.paths import follow_move
from jttm.study.data.corpus import Corpus, read_corpus, with_large_groups
from jttm.study.discovery.auto_groups import counting_size, find_shortcuts, found_attributes
from jttm.study.discovery.judging import Pilot
from jttm.trainables.errors import InputError
from jttm.trainables.spec import StudySpec, from_keys, to_keys
from jttm.trainables.store.records import Manifest, Shortcut

if TYPE_CHECKING:
    from jttm.study.config.encoder import Encoder


@dataclass(frozen=True)
class Resolved(Draft):
    """A study whose spec is complete."""

    encoder: "Encoder"
    model_choice: str | None  # why the model was chosen; None if the user named it
    candidates: list[str]  # the models that it is chosen from
    shortcuts: list[Shortcut] | None  # None without `groups: auto`
    method_warnings: list[str]


def resolve(
    written: Written,
    stored: Manifest | None = None,
    on_valid_data: Callable[[StudySpec], None] | None = None,
    tell: Callable[[str], None] = lambda line: None,
    may_train: bool = True,
) -> Resolved:
    """Return the study that `written` describes. The keys that it leaves out come from `stored`, if that is given.

    Unless it `may_train`, the first candidate stands in for a model that is to be chosen, and a bag-of-words model
    tests the rules that are found.
    """
    draft = draft_study(written, stored.spec if stored else None, on_valid_data)
    for line in draft.guess_lines():
        tell(line)
    models = study_models(draft, written)
    skipped: list[str] = []
    encoders = open_encoders(draft, written, models, skipped, is_new=stored is None)
    encoder = next(encoders)
    vectors = encoder.word_vectors  # They are the first candidate's, so that `check` forms the same rules as a study.
    if written.has("min_group_size"):
        with_large_groups(draft.corpus)  # This may raise, and should do so before a pilot takes its time.

    model_choice = stored.model_choice if stored else None
    is_auto = draft.spec.model.name == defaults.AUTO_MODEL
    guesses = dict(draft.guesses)
    if is_auto and may_train:
        from jttm.study.config.pilot import choose_encoder

        encoder, model_choice = choose_encoder([encoder, *encoders], draft.corpus, tell)
        if skipped:
            model_choice += f". These could not be loaded: {', '.join(skipped)}"
        tell(f"Model: {encoder.title}; {model_choice}.")
        guesses["model.name"] = Guess(encoder.spec.name, "chosen by a pilot")
        if not written.has("model.freeze"):
            guesses["model.freeze"] = Guess(encoder.spec.freeze, "true trains only the head")
    pilot = None
    if may_train and encoder.spec.freeze:  # Fine-tuning a model three times more would take too long.
        from jttm.study.config.pilot import frozen_pilot

        pilot = frozen_pilot(encoder, draft.corpus, tell)
    draft, shortcuts = _with_groups(draft, written, stored, vectors, pilot)
    spec = replace(draft.spec, model=encoder.spec)
    if stored is None:
        spec = _with_training(spec, written, draft.corpus, encoder)

    methods = {}
    warnings: list[str] = []
    for source, method in zip(spec.methods, draft.methods, strict=True):
        try:
            warnings += list(check_method(method, draft.corpus, encoder.width, encoder.has_last_bias))
            methods[source] = method
        except InputError as error:
            if stored or written.has("methods"):
                raise
            warnings.append(f"{method.name} is left out: {error}")
    spec = replace(spec, methods=list(methods))
    check_study(spec, [method.name for method in methods.values()])
    return Resolved(
        spec=spec,
        methods=list(methods.values()),
        tables=draft.tables,
        corpus=draft.corpus,
        guesses=guesses,
        encoder=encoder,
        model_choice=model_choice,
        candidates=[model.name for model in models if is_auto and model.name not in skipped],
        shortcuts=shortcuts,
        method_warnings=warnings,
    )


def _with_groups(
    draft: Draft, written: Written, stored: Manifest | None, vectors: WordVectors, pilot: Pilot | None
) -> tuple[Draft, list[Shortcut] | None]:
    """Add the groups that are found, and the defaults that depend on the groups."""
    spec, corpus = draft.spec, draft.corpus
    shortcuts = stored.shortcuts if stored and spec.discovery.finds_groups else None
    if spec.discovery.finds_groups and shortcuts is None:
        shortcuts = find_shortcuts(spec, corpus, draft.tables, vectors, pilot)
        spec = replace(spec, discovery=replace(spec.discovery, found_groups=found_attributes(shortcuts)))
        if spec.discovery.found_groups:
            corpus = read_corpus(spec, draft.tables)

    if stored is None and not written.has("min_group_size"):
        sizes = [_default_min_group_size(corpus), counting_size(shortcuts or [], spec, corpus, draft.tables)]
        spec = replace(spec, min_group_size=min(filter(None, sizes)))
        corpus = replace(corpus, min_group_size=spec.min_group_size)
    corpus = with_large_groups(corpus)
    if stored is None and not written.has("search.objective"):
        objective = defaults.objective(corpus.split("validation").groups)
        spec = replace(spec, search=replace(spec.search, objective=objective))
    return replace(draft, spec=spec, corpus=corpus), shortcuts


def _with_training(spec: StudySpec, written: Written, corpus: Corpus, encoder: "Encoder") -> StudySpec:
    """Add the training settings that follow from the data and the model."""
    values: dict[str, Any] = {"learning_rate": defaults.learning_rate(encoder.width, spec.model.freeze)}
    if not written.has("training.epochs") and "epochs" not in spec.search.space:
        rows = len(corpus.splits["train"].rows)
        values |= defaults.training_length(rows, spec.training.batch_size, len(corpus.labels), spec.model.freeze)
        # Every run is then long enough, and no method may train for longer than ERM.
        spec = replace(spec, search=replace(spec.search, space={"epoch_multiplier": 1} | spec.search.space))
    training = spec.training.updated({name: values[name] for name in values if not written.has(f"training.{name}")})
    rate = spec.stage1.learning_rate if written.has("stage1.learning_rate") else training.learning_rate
    return replace(spec, training=training, stage1=replace(spec.stage1, learning_rate=rate))


def _default_min_group_size(corpus: Corpus) -> int:
    test = corpus.split("test").groups if "test" in corpus.splits else None
    return defaults.min_group_size(corpus.split("validation").groups, test)


def moved_to(stored: Manifest, folder: str) -> Manifest:
    """Return the manifest with the paths of the files that have moved with the study folder."""
    keys = to_keys(stored.spec)
    follow_move(keys, stored.folder, folder)
    return replace(stored, spec=from_keys(StudySpec, keys))
