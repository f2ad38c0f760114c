"""What the stage-1 model predicts for each training row."""

from dataclasses import dataclass

from jttm.trainables.data.split import Floats, Ints


@dataclass(frozen=True)
class Stage1Rows:
    """Every training row after one epoch of stage 1, in eval mode."""

    predicted: Ints
    probability: Floats  # of the row's given label
    distance: Floats
    paper_distance: Floats
