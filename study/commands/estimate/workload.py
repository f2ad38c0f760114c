"""How many rows a study trains on and predicts, if nothing is pruned and only encoders are shared."""

import math
from dataclasses import dataclass
from statistics import fmean

from jttm.search_spaces.dimensions import Dimension, grid_size, grid_value
from jttm.trainables.methods.traits import method_traits, needs_stage1
from jttm.trainables.store.records import Manifest


@dataclass(frozen=True)
class Trainings:
    count: int
    trained_rows: float  # by each
    predicted_rows: float


def stage1_trainings(manifest: Manifest, seeds: int) -> Trainings:
    rows, epochs = _rows(manifest), manifest["recipe"]["stage1"]["epochs"]
    is_needed = needs_stage1(manifest)
    return Trainings(seeds * is_needed, epochs * rows["train"], epochs * (rows["train"] + rows["validation"]))


def stage2_trainings(manifest: Manifest, method: str, error_share: float, confirm: bool) -> Trainings:
    """`error_share` of the training rows are stage 1's errors, and so are seen `upweight` times."""
    rows, plan, traits = _rows(manifest), manifest["searches"][method], method_traits(manifest, method)
    space = plan["space"]
    epochs = _typical(space.get("epochs", [manifest["recipe"]["training"]["epochs"]]))
    epochs *= _typical(space.get("plus_length", [1]))
    repeats = 1 + error_share * (_typical(space.get("upweight", [1])) - 1)
    kinds = plan["trials"]
    if traits["has_refit"]:  # trials that differ in their last layer alone share one training
        others = [own for name, own in space.items() if name not in traits["refit_parameters"]]
        if all(isinstance(own, list) or own["step"] for own in others):
            kinds = min(kinds, math.prod(map(grid_size, others)))
    count = len(manifest["confirm_seeds"]) if confirm else kinds * len(manifest["seeds"])
    predicted = epochs * rows["validation"] + (rows.get("test", 0) if confirm else 0)
    return Trainings(count, epochs * repeats * rows["train"], predicted)


def _rows(manifest: Manifest) -> dict[str, int]:
    return {name: split["rows"] for name, split in manifest["splits"].items()}


def _typical(dimension: Dimension) -> float:
    size = grid_size(dimension)
    return fmean(float(grid_value(dimension, index)) for index in range(0, size, 1 + size // 100))
