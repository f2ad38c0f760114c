"""Rank the training rows that stage 1 gets wrong, by how likely their label is to be wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np

from jttm.analysis.audit.word_model import label_probabilities
from jttm.analysis.filtering import Distances
from jttm.analysis.results import Stage1Error
from jttm.analysis.selection import Selection
from jttm.trainables.data.split import Floats, Ints, Split
from jttm.trainables.errors import InputError, list_names
from jttm.trainables.keys import stage1_key
from jttm.trainables.methods.outliers import THRESHOLD_RULES
from jttm.trainables.parameters import Number
from jttm.trainables.spec import ThresholdScale
from jttm.trainables.store.records import Manifest, Trial
from jttm.trainables.store.store import Store

DEFAULT_QUANTILE = 0.95
# The columns of the audit's files. A text column with one of these names is renamed.
RESERVED_COLUMNS = ("row", "label", "predicted", "group", "distance", "outlier", "score", "wrong", "sample")


class NothingToAudit(InputError):
    """The study folder has no stage-1 run for the seed."""


class AuditSettings(NamedTuple):
    """The stage-1 seed and epoch to audit, and the threshold above which an error is an outlier."""

    seed: int
    epoch: int
    threshold: float
    threshold_scale: ThresholdScale

    @classmethod
    def of(
        cls, store: Store, seed: int | None = None, epoch: int | None = None, threshold: float | None = None
    ) -> Self:
        """Validate the options. The defaults are the first seed, the last epoch and JTT-m's best threshold."""
        manifest = store.manifest()

        seeds = [*manifest.spec.seeds, *manifest.race_seeds, *manifest.spec.confirm_seeds]
        if seed is None:
            seed = seeds[0]
        elif Number(0, whole=True).check(seed, "--seed") not in seeds:
            raise InputError(f"--seed {seed} is not one of the study's: {list_names(list(map(str, seeds)))}")

        last_epoch = manifest.spec.stage1.epochs
        epoch = last_epoch if epoch is None else int(Number(1, last_epoch, whole=True).check(epoch, "--epoch"))

        scale = manifest.spec.search.threshold_scale
        if threshold is not None:
            threshold = float(THRESHOLD_RULES[scale].check(threshold, "--threshold"))
            _refuse_likely_quantile(threshold, manifest)
        elif best := "jtt-m" in manifest.searches and _trial_with_filter(Selection.read(store)):
            threshold = float(best["params"]["mahalanobis_threshold"])
        else:
            threshold = DEFAULT_QUANTILE
            scale = "quantile"
        return cls(int(seed), epoch, threshold, scale)


def _refuse_likely_quantile(threshold: float, manifest: Manifest) -> None:
    """Raise InputError for a share of errors that is over a half, and above any that the study searched."""
    searched = manifest.searched_dimensions().get("mahalanobis_threshold", [])
    highest = max([0.5, *(searched if isinstance(searched, list) else [searched["high"]])])
    if manifest.spec.search.threshold_scale == "error_share" and threshold > highest:
        raise InputError(
            f"--threshold {threshold:g} looks like a quantile, but this study's search.threshold_scale is error_share, "
            f"so it would mark {threshold:.0%} of the errors as outliers; give a share of at most {highest:g}"
        )


def _trial_with_filter(selection: Selection) -> Trial | None:
    """Return JTT-m's best trial, unless a race chose one without outliers. That would leave none to review."""
    best = selection.best_trials.get("jtt-m")
    is_unfiltered = best and best["outliers"] and not best["outliers"]["total"]
    return None if is_unfiltered and "jtt-m" in selection.races else best


def score_labels(probability: Floats, texts: Sequence[Sequence[str]], labels: Ints, rows: Ints) -> Floats:
    """Return how plausible the label of each of `rows` is. `probability` is what stage 1 gives each row's label.

    For text pairs, it is multiplied by a word model's probability. For single texts, that makes the ranking worse.
    """
    if len(texts) == 1 or not len(rows):
        return probability[rows]
    return probability[rows] * label_probabilities(texts[0], texts[1], labels, rows)


def shortcut_odds(train: Split, labels: Sequence[str]) -> Floats:
    """Return the factor by which each row's attribute values alone change the odds of its label, if that is below 1.

    A model that has learnt the shortcut doubts a small group's labels by this much, whether or not they are wrong.
    """
    counts = np.bincount(train.labels, minlength=len(labels)) + 1
    overall = counts / (counts.sum() - counts)
    factors = np.ones(len(train))
    for rows in train.groups.rows_by_value().values():
        counts = np.bincount(train.labels[rows], minlength=len(labels)) + 1
        ratios = counts / (counts.sum() - counts) / overall
        factors[rows] = np.minimum(factors[rows], ratios[train.labels[rows]])
    return factors


@dataclass(frozen=True)
class Audit:
    """The outputs of one stage-1 epoch for every training row."""

    store: Store
    settings: AuditSettings
    seen: Distances
    predicted: Ints
    probability: Floats  # of each row's label

    @classmethod
    def of(cls, store: Store, settings: AuditSettings) -> Self:
        seed, epoch, threshold, scale = settings
        labels = store.split("train").labels
        folder = store.stage1(stage1_key(store.manifest(), seed), epoch)
        if not folder.exists():
            is_planned = store.manifest().needs_stage1
            remedy = "`jttm run` trains it" if is_planned else "add jtt or jtt-m to `methods`, and run the study again"
            raise NothingToAudit(f"the study in {store} has no stage-1 run with seed {seed} to audit; {remedy}")
        rows = folder.stage1_rows(epoch)
        return cls(store, settings, Distances.of(rows, labels, threshold, scale), rows.predicted, rows.probability)

    @cached_property
    def texts(self) -> dict[str, list[str]]:
        """The text columns of the training split, by their names in the audit's files."""
        names = self.store.manifest().spec.data.text
        texts = {}
        for index, (name, column) in enumerate(zip(names, self.store.texts("train").columns, strict=True)):
            is_taken = name.strip().lower() in RESERVED_COLUMNS or name in names[:index]
            texts[f"{name} (text {index + 1})" if is_taken else name] = column.to_pylist()
        return texts

    @property
    def columns(self) -> list[str]:
        return ["row", *self.texts, "label", "predicted", "group", "distance", "outlier", "score"]

    @cached_property
    def scores(self) -> Floats:
        """How plausible each error's label is, from 0 to 1. Other rows have 1."""
        errors = np.flatnonzero(self.seen.errors)
        train = self.store.split("train")
        scores = np.ones(len(train))
        scores[errors] = score_labels(self.probability, list(self.texts.values()), self.seen.labels, errors)
        odds = shortcut_odds(train, self.store.manifest().labels)
        return np.asarray(scores / (scores + (1 - scores) * odds))

    def ranked(self) -> Ints:
        """Return the indices of the errors, with the least plausible label first."""
        errors = np.flatnonzero(self.seen.errors)
        return errors[np.argsort(self.scores[errors], kind="stable")]

    def records(self, indices: Ints) -> Iterator[Stage1Error]:
        """Yield a dict with the keys in `columns` for each of these training rows."""
        train = self.store.split("train")
        labels = self.store.manifest().labels
        outliers = self.seen.outliers
        for index in indices.tolist():
            values = [
                int(train.rows[index]),
                *(column[index] for column in self.texts.values()),
                labels[train.labels[index]],
                labels[self.predicted[index]],
                "; ".join(train.groups.names[group] for group in np.flatnonzero(train.groups.mask[index])),
                round(float(self.seen.distances[index]), 4),
                bool(outliers[index]),
                float(f"{self.scores[index]:.4g}"),
            ]
            yield cast(Stage1Error, dict(zip(self.columns, values, strict=True)))
