"""Stage 1's errors, likeliest wrong label first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from jttm.analysis.audit.word_model import label_probabilities
from jttm.analysis.filtering import Distances
from jttm.analysis.selection import Selection
from jttm.trainables.config.parameters import Number
from jttm.trainables.config.study_config import ThresholdScale
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.errors import InputError, some
from jttm.trainables.methods.outliers import THRESHOLD_RULES, cutoffs
from jttm.trainables.methods.traits import needs_stage1
from jttm.trainables.store.store import Store

USUAL_QUANTILE = 0.95
OWN_COLUMNS = ("row", "label", "predicted", "group", "distance", "outlier", "wrong", "sample")


class NothingToAudit(InputError):
    pass


class Viewpoint(NamedTuple):
    """Which stage 1 is audited, and by which rule an error is an outlier."""

    seed: int
    epoch: int
    threshold: float
    threshold_scale: ThresholdScale

    @classmethod
    def of(
        cls, store: Store, seed: int | None = None, epoch: int | None = None, threshold: float | None = None
    ) -> Self:
        manifest, study_config = store.manifest(), store.study_config()
        seeds, scale = [*manifest["seeds"], *manifest["confirm_seeds"]], study_config.threshold_scale
        if seed is not None and Number(0, whole=True).check(seed, "--seed") not in seeds:
            raise InputError(f"--seed {seed} is not one of the study's: {some(list(map(str, seeds)))}")
        last = study_config.stage1.epochs
        epoch = last if epoch is None else int(Number(1, last, whole=True).check(epoch, "--epoch"))
        if threshold is not None:
            threshold = float(THRESHOLD_RULES[scale].check(threshold, "--threshold"))
        elif winner := "jtt-m" in manifest["searches"] and Selection.read(store).best_trials.get("jtt-m"):
            threshold = float(winner["params"]["mahalanobis_threshold"])
        else:
            threshold, scale = USUAL_QUANTILE, "quantile"
        return cls(seeds[0] if seed is None else int(seed), epoch, threshold, scale)


def plausibility(probability: Floats, texts: Sequence[Sequence[str]], labels: Ints, rows: Ints) -> Floats:
    """Of the labels of `rows`. For single texts, a second opinion from their words made the ranking worse."""
    if len(texts) == 1 or not len(rows):
        return probability[rows]
    return probability[rows] * label_probabilities(texts[0], texts[1], labels, rows)


@dataclass(frozen=True)
class Audit:
    store: Store
    viewpoint: Viewpoint
    seen: Distances
    predicted: Ints
    probability: Floats

    @classmethod
    def of(cls, store: Store, viewpoint: Viewpoint) -> Self:
        (seed, epoch, threshold, scale), labels = viewpoint, store.split("train").labels
        folder = store.stage1(store.study_config().stage1_key(seed), epoch)
        if not folder.exists():
            is_planned = needs_stage1(store.manifest())
            remedy = "`jttm run` trains it" if is_planned else "add jtt or jtt-m to `methods`, and run the study again"
            raise NothingToAudit(f"the study in {store} has no stage 1 of seed {seed} to audit; {remedy}")
        rows = folder.stage1_rows(epoch)
        seen = Distances(labels, rows.predicted != labels, *cutoffs(rows, labels, threshold, scale))
        return cls(store, viewpoint, seen, rows.predicted, rows.probability)

    @cached_property
    def texts(self) -> dict[str, list[str]]:
        """By the name that each has in the audit's files."""
        names = self.store.manifest()["settings"]["data"]["text"]
        return {
            f"{name} (text {place + 1})" if name.strip().lower() in OWN_COLUMNS or name in names[:place] else name: (
                column.to_pylist()
            )
            for place, (name, column) in enumerate(zip(names, self.store.texts("train").columns, strict=True))
        }

    @property
    def columns(self) -> list[str]:
        return ["row", *self.texts, "label", "predicted", "group", "distance", "outlier"]

    def ranked(self) -> Ints:
        errors = np.flatnonzero(self.seen.errors)
        scores = plausibility(self.probability, list(self.texts.values()), self.seen.labels, errors)
        return errors[np.argsort(scores, kind="stable")]

    def records(self, places: Ints) -> Iterator[dict[str, Any]]:
        train, labels, outliers = self.store.split("train"), self.store.study_config().labels, self.seen.outliers
        for place in places.tolist():
            values = [
                int(train.rows[place]),
                *(column[place] for column in self.texts.values()),
                labels[train.labels[place]],
                labels[self.predicted[place]],
                "; ".join(train.groups[group] for group in np.flatnonzero(train.group_mask[place])),
                round(float(self.seen.distances[place]), 4),
                bool(outliers[place]),
            ]
            yield dict(zip(self.columns, values, strict=True))
