"""Turn the `training` and `stage1` sections into the settings of the two stages."""

from dataclasses import replace

from jttm.study.config.schema import Settings
from jttm.trainables.errors import InputError
from jttm.trainables.parameters import Params, check_values
from jttm.trainables.spec import TRAINING_RULES, TrainingConfig, default_learning_rate

CONSTANT_RATE: Params = {"schedule": "constant", "warmup": 0.0}


def stage_settings(settings: Settings, model_width: int, stage1_epochs: int) -> tuple[TrainingConfig, TrainingConfig]:
    """Return the settings of stage 2 and of stage 1."""
    written, differences = check_stage_settings(settings)
    training = TrainingConfig(learning_rate=default_learning_rate(model_width)).updated(written)
    stage1 = training.updated(differences | CONSTANT_RATE)
    return training, replace(stage1, epochs=stage1_epochs, evaluations_per_epoch=1)


def check_stage_settings(settings: Settings) -> tuple[Params, Params]:
    """Validate the `training` and `stage1` sections, and return their values."""
    written = check_values(settings.training, TRAINING_RULES, "training")
    differences = check_values(settings.stage1, TRAINING_RULES, "stage1")
    if "epochs" in differences:
        raise InputError("stage1.epochs is searched: set search.space.erm_epochs instead")
    if "evaluations_per_epoch" in differences:
        raise InputError("stage1.evaluations_per_epoch cannot be set: stage 1's errors are taken after whole epochs")
    for name, required in CONSTANT_RATE.items():
        if differences.get(name, required) != required:
            raise InputError(
                f"stage1.{name} cannot be set: stage 1 keeps a constant learning rate, so that one run "
                "serves every erm_epochs"
            )
    return written, differences
