"""From a method's parameters to the training that they amount to. It needs no torch, so the driver can plan too."""

from dataclasses import dataclass, replace

from jttm.trainables.config.parameters import Params
from jttm.trainables.config.study_config import StudyConfig, TrainingConfig, digest
from jttm.trainables.data.split import Split
from jttm.trainables.methods import METHODS
from jttm.trainables.methods.base import MethodContext, SampleWeights
from jttm.trainables.store.store import Store


@dataclass(frozen=True)
class Stage2Plan:
    key: str
    seed: int
    training: TrainingConfig
    sample_weights: SampleWeights
    evaluate_on_test: bool
    keeps_last_epoch: bool = False  # not the one that is best on validation
    encoder: "Stage2Plan | None" = None  # the training whose last layer this one refits

    @property
    def rows(self) -> float:
        """That it trains on, over all epochs."""
        return 0.0 if self.encoder else self.training.epochs * float(self.sample_weights.weights.sum())


def plan_stage2(
    store: Store, study_config: StudyConfig, train: Split, method: str, params: Params, seed: int, confirm: bool = False
) -> Stage2Plan:
    """The seed's stage 1 must be in the store, if the method needs it."""
    own, stage1_key = METHODS[method], study_config.stage1_key(seed)
    evidence = MethodContext(
        train.labels,
        lambda epoch: store.stage1(stage1_key, epoch).stage1_rows(epoch),
        study_config.threshold_scale,
        seed,
        train.group_mask[:, train.group_mask.any(axis=0)] if own.reads_training_groups else None,
    )
    sample_weights, training = own.weigh(params, evidence), study_config.training.updated(params)
    training = replace(training, epochs=training.epochs * sample_weights.times_the_epochs)
    evaluate_on_test = confirm and "test" in study_config.fingerprints
    keeps_last_epoch = bool(own.refit and not own.refit.on_chosen_epoch)
    key_extras = sample_weights.group_loss.identity() if sample_weights.group_loss else {}
    key_extras |= {"epoch": "last"} if keeps_last_epoch else {}
    is_tested = evaluate_on_test and not keeps_last_epoch  # such a training is an encoder and nothing else
    key = study_config.stage2_key(seed, training, sample_weights.weights.tobytes(), is_tested, key_extras)
    trained = Stage2Plan(key, seed, training, sample_weights, is_tested, keeps_last_epoch)
    if own.refit is None:
        return trained
    test = study_config.fingerprints["test"] if evaluate_on_test else None
    refit_key = digest([key, method, {name: params[name] for name in own.refit.rules}, test])
    return Stage2Plan(refit_key, seed, training, sample_weights, evaluate_on_test, encoder=trained)
