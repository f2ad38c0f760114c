"""Read and validate a study's settings, data and model, and build its manifest."""

import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from platform import python_version
from typing import Any

from jttm.analysis.discovery.forming import WordVectors
from jttm.analysis.significance.declared import check_metrics
from jttm.analysis.significance.results import HEADLINE_METRICS, group_metric
from jttm.search_spaces.plans import grid_cells, parse_spaces, plan_search, stage1_epochs
from jttm.search_spaces.race import round_sizes
from jttm.study.config.schema import Settings
from jttm.study.config.training import check_stage_settings, stage_settings
from jttm.study.data.corpus import Corpus, read_corpus
from jttm.study.data.findings import share_cut
from jttm.study.data.warnings import corpus_warnings, length_warnings, vocabulary_warnings
from jttm.study.discovery.auto_groups import find_shortcuts, with_found_groups
from jttm.study.prepare.earlier_reading import keep_earlier_reading
from jttm.study.prepare.method_checks import check_method, try_sample_weights
from jttm.study.prepare.metric_checks import checked_objective
from jttm.study.results.extra_tests import check_extra_tests
from jttm.trainables.errors import InputError
from jttm.trainables.methods.loading import load_method
from jttm.trainables.methods.traits import describe_method
from jttm.trainables.secrets import public_address
from jttm.trainables.spec import StudyConfig
from jttm.trainables.store.records import Manifest, search_strategy
from jttm.trainables.store.store import FORMAT

PACKAGES = ("jttm", "torch", "transformers", "datasets", "ray", "optuna", "mlflow", "numpy", "scipy")
# A search has at most 100 seeds, so the three sets of seeds never overlap.
RACE_SEED_OFFSET = 500
CONFIRM_SEED_OFFSET = 1000


@dataclass(frozen=True)
class Prepared:
    """A validated study that has not been written to a folder."""

    manifest: Manifest
    corpus: Corpus
    tokenizer: Any
    shares_cut: dict[str, float]  # by split, the share of rows that max_length truncates
    settings: Settings  # with the groups that were found
    word_vectors: WordVectors


def prepare(
    settings: Settings, earlier: Manifest | None = None, before_model: Callable[[], None] | None = None
) -> Prepared:
    """Validate the settings, then the data, then the model, so that the quickest checks fail first.

    `earlier` is the manifest of the study that is being resumed. `before_model` is called once the data is valid.
    """
    settings = _keep_earlier_strategy(keep_earlier_reading(settings, earlier), earlier)
    search = settings.search
    scale = search.threshold_scale
    methods = [load_method(source) for source in settings.methods]
    spaces = parse_spaces(search.space, methods, scale)
    check_stage_settings(settings)
    corpus = read_corpus(settings)
    objective = None if settings._finds_groups else _check_metrics(settings, corpus)
    extra_warnings = check_extra_tests(settings, corpus.labels)

    if before_model:
        before_model()
    from jttm.study.config.encoder import open_encoder  # takes seconds to import

    encoder = open_encoder(settings.model, corpus.labels, len(settings.data.text), _pinned_revision(settings, earlier))
    shortcuts = None
    if settings._finds_groups:
        shortcuts = _frozen_shortcuts(settings, earlier)
        if shortcuts is None:
            shortcuts = find_shortcuts(settings, corpus, encoder.word_vectors)
        known_attributes = len(settings.groups)
        settings = with_found_groups(settings, corpus, shortcuts)
        if len(settings.groups) > known_attributes:
            corpus = read_corpus(settings, known_attributes)
        objective = _check_metrics(settings, corpus)
    training, stage1 = stage_settings(settings, encoder.width, stage1_epochs(search.space, methods, scale))
    searches = {
        method.name: plan_search(
            method, spaces[method.name], scale, training, search.sampler, search.trials, search.strategy
        )
        for method in methods
    }
    rounds = max((len(round_sizes(plan["trials"])) for plan in searches.values() if plan["race"]), default=0)
    splits = {name: part.summary for name, part in corpus.splits.items()}
    fingerprints = {name: summary["fingerprint"] for name, summary in splits.items()}
    study_config = StudyConfig(
        corpus.labels, fingerprints, encoder.spec, training, stage1, scale, settings.min_group_size, objective
    )

    max_length = settings.model.max_length
    shares_cut = {name: share_cut(part.rows, encoder.tokenizer, max_length) for name, part in corpus.splits.items()}
    warnings = [*corpus_warnings(corpus), *length_warnings(shares_cut, max_length), *extra_warnings, *encoder.warnings]
    warnings += vocabulary_warnings(corpus, encoder.tokenizer, max_length)
    for method in methods:
        warnings += check_method(method, corpus, encoder.width, encoder.has_last_bias)
        try_sample_weights(method, searches[method.name]["first"], study_config, corpus)
    if search.sampler == "grid":
        warnings += [
            f"{method}: search.trials covers {plan['trials']} of the grid's {cells} cells"
            for method, plan in searches.items()
            if plan["trials"] < (cells := grid_cells(plan["space"]))
        ]

    servers = {name: uri and public_address(uri) for name, uri in settings.tracking.model_dump().items()}
    manifest = Manifest(
        format=FORMAT,
        id=uuid.uuid4().hex,
        name=earlier["name"] if earlier and settings._has_default_name else settings.name,
        settings=settings.model_dump() | {"training": asdict(training), "tracking": servers},
        recipe=asdict(study_config),
        methods={
            method.name: describe_method(method, source)
            for method, source in zip(methods, settings.methods, strict=True)
        },
        seeds=[settings.seed + index for index in range(search.seeds)],
        race_seeds=[settings.seed + RACE_SEED_OFFSET + index for index in range(rounds)],
        confirm_seeds=[settings.seed + CONFIRM_SEED_OFFSET + index for index in range(settings.confirm.seeds)],
        late_changes=[],
        searches=searches,
        shortcuts=shortcuts,
        splits=splits,
        warnings=warnings,
        versions={"python": python_version()} | {package: version(package) for package in PACKAGES},
    )
    return Prepared(manifest, corpus, encoder.tokenizer, shares_cut, settings, encoder.word_vectors)


def _check_metrics(settings: Settings, corpus: Corpus) -> list[str] | None:
    """Check the settings that can name a group, and return the objective."""
    if "test" in corpus.splits:
        groups = [group_metric(name) for name, size in corpus.splits["test"].summary["groups"].items() if size]
        check_metrics(settings.confirm.metrics, [*HEADLINE_METRICS, *groups], "confirm.metrics")
    return checked_objective(settings, corpus)


def _frozen_shortcuts(settings: Settings, earlier: Manifest | None) -> list[dict[str, Any]] | None:
    """Return the shortcuts that a resumed study found when it began."""
    if earlier is None or (shortcuts := earlier.get("shortcuts")) is None:
        return None
    if earlier["settings"]["discovery"] != settings.discovery.model_dump():
        raise InputError(
            "discovery.ignore has changed, but a study keeps the groups that it found at its start; "
            "choose a new folder, or restore the setting"
        )
    return shortcuts


def _keep_earlier_strategy(settings: Settings, earlier: Manifest | None) -> Settings:
    """Let a study that began with a preset keep its strategy, which the user never chose and the preset may change."""
    if earlier is None or not settings._has_preset_strategy:
        return settings
    strategy = search_strategy(earlier)
    return settings.model_copy(update={"search": settings.search.model_copy(update={"strategy": strategy})})


def _pinned_revision(settings: Settings, earlier: Manifest | None) -> str | None:
    """Return the revision that the study began with. The model's branch on the hub may have moved since."""
    if earlier is None:
        return None
    before = earlier["settings"]["model"]
    is_same = (before["name"], before["revision"]) == (settings.model.name, settings.model.revision)
    return str(earlier["recipe"]["model"]["revision"]) if is_same else None
