"""Everything that is read and validated before a study trains."""

import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from platform import python_version
from typing import Any

from jttm.analysis.significance.declared import check_metrics
from jttm.analysis.significance.results import HEADLINE_METRICS, group_metric
from jttm.search_spaces.dimensions import largest
from jttm.search_spaces.plans import grid_cells, parse_space, plan_search
from jttm.study.config.schema import Settings
from jttm.study.config.training import check_stage_settings, stage_settings
from jttm.study.data.corpus import Corpus, read_corpus
from jttm.study.data.findings import share_cut
from jttm.study.data.warnings import corpus_warnings, length_warnings
from jttm.study.prepare.method_checks import check_needs
from jttm.trainables.config.study_config import StudyConfig
from jttm.trainables.secrets import public_address
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.store import FORMAT

PACKAGES = ("jttm", "torch", "transformers", "datasets", "ray", "optuna", "mlflow", "numpy", "scipy")
FRESH_SEEDS_FROM = 1000  # far above the most seeds that a search may have


@dataclass(frozen=True)
class Prepared:
    manifest: Manifest
    corpus: Corpus
    tokenizer: Any
    shares_cut: dict[str, float]  # of each split's rows, at max_length


def prepare(
    settings: Settings, earlier: Manifest | None = None, before_model: Callable[[], None] | None = None
) -> Prepared:
    """Quick checks come first: the settings, then the data, then the model."""
    search, scale = settings.search, settings.search.threshold_scale
    space = parse_space(search.space, settings.methods, scale)
    stage1_epochs = int(largest(space["erm_epochs"]))
    check_stage_settings(settings)
    corpus = read_corpus(settings)
    if "test" in corpus.splits:
        groups = [group_metric(name) for name, size in corpus.splits["test"].summary["groups"].items() if size]
        check_metrics(settings.confirm.metrics, [*HEADLINE_METRICS, *groups], "confirm.metrics")

    if before_model:
        before_model()
    from jttm.study.prepare.encoder import open_encoder  # takes seconds to import

    encoder = open_encoder(settings.model, corpus.labels, len(settings.data.text), _pinned(settings, earlier))
    training, stage1 = stage_settings(settings, encoder.width, stage1_epochs)
    searches = {
        method: plan_search(method, space, scale, training, search.sampler, search.trials)
        for method in settings.methods
    }

    max_length = settings.model.max_length
    shares_cut = {name: share_cut(part.rows, encoder.tokenizer, max_length) for name, part in corpus.splits.items()}
    warnings = [*corpus_warnings(corpus), *length_warnings(shares_cut, max_length)]
    warnings += check_needs(searches, corpus, encoder.width, encoder.has_last_bias)
    if search.sampler == "grid":
        warnings += [
            f"{method}: search.trials covers {plan['trials']} of the grid's {cells} cells"
            for method, plan in searches.items()
            if plan["trials"] < (cells := grid_cells(plan["space"]))
        ]

    splits = {name: part.summary for name, part in corpus.splits.items()}
    fingerprints = {name: summary["fingerprint"] for name, summary in splits.items()}
    servers = {name: uri and public_address(uri) for name, uri in settings.tracking.model_dump().items()}
    manifest = Manifest(
        format=FORMAT,
        id=uuid.uuid4().hex,
        name=settings.name,
        settings=settings.model_dump() | {"training": asdict(training), "tracking": servers},
        recipe=asdict(
            StudyConfig(corpus.labels, fingerprints, encoder.spec, training, stage1, scale, settings.min_group_size)
        ),
        seeds=[settings.seed + index for index in range(search.seeds)],
        confirm_seeds=[settings.seed + FRESH_SEEDS_FROM + index for index in range(settings.confirm.seeds)],
        late_changes=[],
        searches=searches,
        splits=splits,
        warnings=warnings,
        versions={"python": python_version()} | {package: version(package) for package in PACKAGES},
    )
    return Prepared(manifest, corpus, encoder.tokenizer, shares_cut)


def _pinned(settings: Settings, earlier: Manifest | None) -> str | None:
    """A model's branch on the hub may move between two starts of one study."""
    if earlier is None:
        return None
    before = earlier["settings"]["model"]
    is_same = (before["name"], before["revision"]) == (settings.model.name, settings.model.revision)
    return str(earlier["recipe"]["model"]["revision"]) if is_same else None
