"""The settings that all runs of a study share, and the keys that name those runs."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, Self

from jttm.trainables.config.parameters import POSITIVE, Number, OneOf, Rule

ThresholdScale = Literal["quantile", "error_share", "distance", "paper"]
Head = Literal["stock", "relu"]

# The training settings that every run key contains. Never change this list: it would change the keys in users' folders.
ALWAYS_IN_KEY = (
    "epochs",
    "batch_size",
    "learning_rate",
    "optimizer",
    "momentum",
    "weight_decay",
    "schedule",
    "warmup",
    "max_grad_norm",
    "precision",
)


@dataclass(frozen=True)
class TrainingConfig:
    """The settings of one training run.

    A new field needs a default that gives the behaviour from before the field existed, and that default must never
    change. Folders written without the field are read with it, and run keys leave it out.
    """

    epochs: int = 2
    batch_size: int = 32
    learning_rate: float = 3e-4
    optimizer: str = "adamw"
    momentum: float = 0.9
    weight_decay: float = 0.0
    schedule: str = "linear"
    warmup: float = 0.0
    max_grad_norm: float = 1.0
    precision: str = "auto"
    evaluations_per_epoch: int = 1  # on the validation split; the weights of the best one are kept

    def updated(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with the training settings in `values`. Other keys are ignored."""
        return type(self)(**{name: values.get(name, value) for name, value in asdict(self).items()})

    def identity(self) -> dict[str, Any]:
        """Return the settings that a run key contains: ALWAYS_IN_KEY, and any other that differs from its default."""
        defaults = {field.name: field.default for field in fields(self)}
        return {name: value for name, value in asdict(self).items() if name in ALWAYS_IN_KEY or value != defaults[name]}


def default_learning_rate(width: int) -> float:
    """Return the usual rate for a model of this width. BERT-tiny's is far too high for BERT-base."""
    for max_width, rate in ((128, 3e-4), (384, 1e-4), (512, 5e-5)):
        if width <= max_width:
            return rate
    return 2e-5


TRAINING_RULES: dict[str, Rule] = {
    "epochs": Number(1, 1000, whole=True),
    "batch_size": Number(1, whole=True),
    "learning_rate": POSITIVE,
    "optimizer": OneOf(("adamw", "sgd")),
    "momentum": Number(0, 1),
    "weight_decay": Number(0),
    "schedule": OneOf(("linear", "constant")),
    "warmup": Number(0, 1),
    "max_grad_norm": Number(0),
    "precision": OneOf(("auto", "fp32", "bf16", "fp16")),
    "evaluations_per_epoch": Number(1, 100, whole=True),
}


@dataclass(frozen=True)
class ModelSpec:
    """The pretrained model, pinned to one revision."""

    name: str  # a hub name, or a folder's absolute path
    revision: str  # the hub's commit, or a digest of the folder's files
    is_folder: bool
    max_length: int
    head: Head = "stock"
    trust_remote_code: bool = False

    @property
    def hub_revision(self) -> str | None:
        return None if self.is_folder else self.revision

    def identity(self) -> dict[str, Any]:
        """Return what results depend on. The name is left out, so that a model's folder can move."""
        remote_code = {"trust_remote_code": True} if self.trust_remote_code else {}
        return {"revision": self.revision, "max_length": self.max_length, "head": self.head, **remote_code}


@dataclass(frozen=True)
class StudyConfig:
    """What a worker needs to know about a study. `study.json` stores it under the key `recipe`."""

    labels: list[str]
    fingerprints: dict[str, str]  # by split
    model: ModelSpec
    training: TrainingConfig
    stage1: TrainingConfig  # its `epochs` is the largest `erm_epochs` of the search space
    threshold_scale: ThresholdScale
    min_group_size: int = 1
    objective: list[str] | None = None  # the metric and its direction; None for the highest worst-group accuracy

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        nested = {
            "model": ModelSpec(**stored["model"]),
            "training": TrainingConfig(**stored["training"]),
            "stage1": TrainingConfig(**stored["stage1"]),
        }
        return cls(**{**stored, **nested})

    def stage1_key(self, seed: int) -> str:
        """Return the key of a stage-1 run, without its length: epoch k of a longer run equals a k-epoch run."""
        return self._key(seed, {name: value for name, value in self.stage1.identity().items() if name != "epochs"})

    def stage2_key(
        self, seed: int, training: TrainingConfig, weights: bytes, evaluate_on_test: bool, key_extras: Mapping[str, Any]
    ) -> str:
        """Return the key of a stage-2 run.

        It leaves out the method and its parameters, so trials with the same sample weights share one run.
        `key_extras` holds anything else that changes the run, such as a custom loss.
        """
        test = {"test": self.fingerprints["test"]} if evaluate_on_test else {}
        return self._key(
            seed, {**training.identity(), "weights": hashlib.sha256(weights).hexdigest(), **test, **key_extras}
        )

    def _key(self, seed: int, settings: Mapping[str, Any]) -> str:
        data: list[object] = [self.fingerprints["train"], self.fingerprints["validation"]]
        if self.min_group_size > 1:  # it affects the scores, and so the best epoch
            data.append(self.min_group_size)
        if self.objective:
            data.append(self.objective)
        return digest([data, self.model.identity(), settings, seed])


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
