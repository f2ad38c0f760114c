"""Finish validating a resolved study, and build its manifest."""

import uuid
from dataclasses import dataclass, replace
from importlib.metadata import version
from platform import python_version
from typing import TYPE_CHECKING

from jttm.search_spaces.plans import grid_cells, plan_searches
from jttm.search_spaces.race import round_sizes
from jttm.study.config.guess.study_text import used
from jttm.study.config.method_checks import try_sample_weights
from jttm.study.config.resolve import Resolved
from jttm.study.data.corpus import Corpus
from jttm.study.data.findings import share_cut
from jttm.study.data.labelled_table import check_extra_tests
from jttm.study.data.tables import Tables
from jttm.study.data.warnings import corpus_warnings, length_warnings, vocabulary_warnings
from jttm.study.prepare.metric_checks import check_study_metrics
from jttm.trainables.methods.builtin import parameter_rules
from jttm.trainables.methods.traits import describe_method
from jttm.trainables.secrets import public_address
from jttm.trainables.spec import RACE_SEED_OFFSET, Tracking
from jttm.trainables.store.records import Manifest

if TYPE_CHECKING:
    from jttm.study.config.encoder import Encoder

PACKAGES = ("jttm", "torch", "transformers", "datasets", "ray", "optuna", "mlflow", "numpy", "scipy")


@dataclass(frozen=True)
class Prepared:
    """A validated study that has not been written to a folder."""

    manifest: Manifest
    corpus: Corpus
    tables: Tables
    encoder: "Encoder"
    shares_cut: dict[str, float]  # by split, the share of rows that max_length truncates


def prepare(study: Resolved, folder: str = "") -> Prepared:
    """Plan the searches, and raise InputError for anything that would stop the study later."""
    spec, corpus, encoder = study.spec, study.corpus, study.encoder
    check_study_metrics(spec, corpus)
    scale = spec.search.threshold_scale
    searches = plan_searches(spec, study.methods, parameter_rules(scale, *study.methods))
    for method in study.methods:
        try_sample_weights(method, searches[method.name]["first"], scale, corpus)

    max_length = spec.model.max_length
    shares_cut = {name: share_cut(part.rows, encoder.tokenizer, max_length) for name, part in corpus.splits.items()}
    warnings = [
        *corpus_warnings(corpus),
        *length_warnings(shares_cut, max_length),
        *check_extra_tests(spec, corpus.labels),
        *encoder.warnings,
        *vocabulary_warnings(corpus, encoder.tokenizer, max_length),
        *study.method_warnings,
    ]
    if spec.search.sampler == "grid":
        warnings += [
            f"{method}: search.trials covers {plan['trials']} of the grid's {cells} cells"
            for method, plan in searches.items()
            if plan["trials"] < (cells := grid_cells(plan))
        ]

    rounds = max((len(round_sizes(plan["trials"])) for plan in searches.values() if plan["race"]), default=0)
    servers = {name: uri and public_address(uri) for name, uri in vars(spec.tracking).items()}
    manifest = Manifest(
        id=uuid.uuid4().hex,
        folder=folder,
        spec=replace(spec, tracking=Tracking(**servers)),
        guesses=used(study.guesses),
        model_choice=study.model_choice,
        head=encoder.embedder.layout if spec.model.freeze else None,
        labels=corpus.labels,
        splits={name: part.summary for name, part in corpus.splits.items()},
        methods={
            method.name: describe_method(method, source)
            for method, source in zip(study.methods, spec.methods, strict=True)
        },
        searches=searches,
        race_seeds=[spec.seed + RACE_SEED_OFFSET + index for index in range(rounds)],
        shortcuts=study.shortcuts,
        late_changes=[],
        warnings=warnings,
        versions={"python": python_version()} | {package: version(package) for package in PACKAGES},
    )
    return Prepared(manifest, corpus, study.tables, encoder, shares_cut)
