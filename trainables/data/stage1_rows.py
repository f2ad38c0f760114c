"""What the stage-1 model predicts for each training row."""

from dataclasses import dataclass

from jttm.trainables.data.split import Floats, Ints


@dataclass(frozen=True)
class Stage1Rows:
    """The stage-1 model's outputs after one epoch, in eval mode. Each array has one entry per training row.

    The field names are column names in the study folder's Parquet files.
    """

    predicted: Ints  # the predicted class
    probability: Floats  # the predicted probability of the row's label
    distance: Floats  # the Mahalanobis distance of the row's embedding from its class
    paper_distance: Floats  # the authors' variant of `distance`, which subtracts the class mean twice
