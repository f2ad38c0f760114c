"""jttm.json, the file from which `jttm predict` and `jttm evaluate` learn how an exported model reads a table."""

from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from jttm.analysis.calibration import Calibration
from jttm.analysis.results import AgainstErm
from jttm.trainables.errors import InputError
from jttm.trainables.parameters import Params
from jttm.trainables.spec import Name
from jttm.trainables.store.files import read_json
from jttm.trainables.store.records import Scores

EXPORT_FORMAT = 1
DESCRIPTION = "jttm.json"


class Registered(TypedDict):
    """A version of a model in MLflow's registry."""

    name: str
    version: int
    uri: str  # what `mlflow.pyfunc.load_model` takes


class Exported(TypedDict):
    """The contents of an exported model's jttm.json, which `export` returns."""

    format: int
    study: str  # its name
    method: str
    trial: int
    params: Params
    seed: int
    refit_share: float | None  # of the refitted layer in the last layer; None without a refit
    text: list[str]  # the columns that the model reads
    clean: str | None  # the study's `data.clean`
    table: dict[str, Any]  # the study-file keys with which `evaluate` finds a table's labels and groups
    max_length: int  # in tokens
    trust_remote_code: bool  # whether loading the model runs its own code
    calibration: Calibration | None  # None leaves the softmax of the logits as it is
    validation: Scores
    test: Scores | None  # None without a confirmation run on a test split
    against_erm: AgainstErm | None
    registered: NotRequired[Registered]  # returned with `register`, and not in the file


class _ValidCalibration(BaseModel):
    temperature: Annotated[FiniteFloat, Field(gt=0)]
    offsets: dict[str, FiniteFloat]

    def as_dict(self) -> Calibration:
        return {"temperature": self.temperature, "offsets": self.offsets}


class Description(BaseModel):
    """The keys of jttm.json that predicting and evaluating need. The others are ignored."""

    text: Annotated[list[Name], Field(min_length=1, max_length=2)]
    max_length: int = Field(ge=8)
    clean: Literal["fever"] | None
    trust_remote_code: bool
    table: dict[str, Any]
    calibration: _ValidCalibration | None = None


def read_description(folder: Path, trust_remote_code: bool) -> Description:
    """Return an exported model's jttm.json.

    Raise InputError if it is absent, invalid or of a newer format, or if the model has code that is not trusted.
    """
    path = folder / DESCRIPTION
    content = read_json(path) if path.is_file() else None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{folder} is not a model written by `jttm export`: it has no valid {DESCRIPTION}")
    if content["format"] > EXPORT_FORMAT:
        raise InputError(
            f"{folder} has format version {content['format']}, and this jttm reads up to {EXPORT_FORMAT}; upgrade jttm"
        )
    try:
        # The exports of earlier releases lack these keys.
        description = Description.model_validate({"clean": None, "trust_remote_code": False, "table": {}} | content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{path}: {problem['loc'][0]}: {problem['msg'].lower()}; correct it, or export the model again"
        ) from error
    if description.trust_remote_code and not trust_remote_code:
        raise InputError(f"the model in {folder} needs its own code to run; if you trust it, add --trust-remote-code")
    return description
