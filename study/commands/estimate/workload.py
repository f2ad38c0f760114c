"""Count the rows that a study trains on and predicts, assuming that no trial is pruned and only encoders are shared."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import get_args

from optuna.distributions import FloatDistribution

from jttm.search_spaces.dimensions import Space, grid_size, grid_value, space_of
from jttm.search_spaces.race import round_sizes
from jttm.trainables.store.records import Manifest, Phase


@dataclass(frozen=True)
class Runs:
    """A number of similar runs, with the rows that each of them processes over all its epochs."""

    count: int
    trained_rows: float
    predicted_rows: float  # These are in the run's precision.
    float32_rows: float  # These are always predicted in float32: stage 1's training rows, and the test rows.


Workload = dict[str, list[Runs]]  # Its keys are "stage1", "search", "race" and "confirm", in that order.


def plan_workload(manifest: Manifest, error_share: float) -> Workload:
    """`error_share` is the share of training rows that stage 1 gets wrong."""
    return {"stage1": [_stage1_runs(manifest)]} | {
        phase: [stage2_runs(manifest, method, error_share, phase) for method in manifest.searches]
        for phase in get_args(Phase)
    }


def _stage1_runs(manifest: Manifest) -> Runs:
    """Return the stage-1 runs: one for each seed, or none if no method needs stage 1."""
    rows = _split_sizes(manifest)
    spec = manifest.spec
    epochs = spec.stage1.epochs
    count = spec.search.seeds + len(manifest.race_seeds) + spec.confirm.seeds if manifest.needs_stage1 else 0
    return Runs(count, epochs * rows["train"], epochs * rows["validation"], epochs * rows["train"])


def stage2_runs(manifest: Manifest, method: str, error_share: float, phase: Phase) -> Runs:
    """Return a method's runs in one phase of the study.

    Stage 1's errors appear `upweight` times in an epoch. A method without that parameter counts every row once.
    """
    rows = _split_sizes(manifest)
    spec = manifest.spec
    plan = manifest.searches[method]
    traits = manifest.methods[method]
    space = space_of(plan)
    epochs = _mean_value(space, "epochs", default=spec.training.epochs)
    if traits["is_built_in"]:
        epochs *= _mean_value(space, "epoch_multiplier", default=1)
    repeats = 1 + error_share * (_mean_value(space, "upweight", default=1) - 1)
    runs_per_seed = plan["trials"]
    if traits["has_refit"]:  # Trials that differ only in their last layer share one run.
        dimensions = [dimension for name, dimension in space.items() if name not in traits["refit_parameters"]]
        if all(not isinstance(dimension, FloatDistribution) or dimension.step for dimension in dimensions):
            runs_per_seed = min(runs_per_seed, math.prod(map(grid_size, dimensions)))
    counts = {
        "search": runs_per_seed * spec.search.seeds,
        "race": sum(round_sizes(plan["trials"])) if plan["race"] else 0,
        "confirm": spec.confirm.seeds,
    }
    evaluations = _mean_value(space, "evaluations_per_epoch", spec.training.evaluations_per_epoch)
    if traits["has_refit"] and not traits["refits_best_epoch"]:
        evaluations = 1
    test_rows = rows.get("test", 0) if phase == "confirm" else 0
    return Runs(counts[phase], epochs * repeats * rows["train"], epochs * evaluations * rows["validation"], test_rows)


def _split_sizes(manifest: Manifest) -> dict[str, int]:
    return {name: split["rows"] for name, split in manifest.splits.items()}


def _mean_value(space: Space, name: str, default: float) -> float:
    """Return the mean of a parameter's values, or `default` if the method has no numeric parameter of that name."""
    if name not in space:
        return default
    size = grid_size(space[name])
    values = [grid_value(space[name], index) for index in range(0, size, 1 + size // 100)]
    if not all(isinstance(value, int | float) for value in values):  # A custom method may use the name for anything.
        return default
    return fmean(map(float, values))
