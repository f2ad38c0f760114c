"""From a method's parameters to the training that they amount to. It needs no torch, so the driver can plan too."""

from dataclasses import dataclass, replace

from jttm.trainables.config.parameters import Params
from jttm.trainables.config.study_config import Recipe, Training, digest
from jttm.trainables.data.split import Split
from jttm.trainables.methods import METHODS
from jttm.trainables.methods.base import Evidence, Weighting
from jttm.trainables.store.store import Store


@dataclass(frozen=True)
class Stage2Plan:
    key: str
    seed: int
    training: Training
    weighting: Weighting
    meets_test: bool
    keeps_last_epoch: bool = False  # not the one that is best on validation
    encoder: "Stage2Plan | None" = None  # the training whose last layer this one refits

    @property
    def rows(self) -> float:
        """That it trains on, over all epochs."""
        return 0.0 if self.encoder else self.training.epochs * float(self.weighting.weights.sum())


def plan_stage2(
    store: Store, recipe: Recipe, train: Split, method: str, params: Params, seed: int, confirm: bool = False
) -> Stage2Plan:
    """The seed's stage 1 must be in the store, if the method needs it."""
    own, stage1_key = METHODS[method], recipe.stage1_key(seed)
    evidence = Evidence(
        train.labels,
        lambda epoch: store.stage1(stage1_key, epoch).stage1_rows(epoch),
        recipe.threshold_scale,
        seed,
        train.membership[:, train.membership.any(axis=0)] if own.reads_training_groups else None,
    )
    weighting, training = own.weigh(params, evidence), recipe.training.updated(params)
    training = replace(training, epochs=training.epochs * weighting.times_the_epochs)
    meets_test = confirm and "test" in recipe.fingerprints
    keeps_last_epoch = bool(own.refit and not own.refit.on_chosen_epoch)
    manner = weighting.group_loss.identity() if weighting.group_loss else {}
    manner |= {"epoch": "last"} if keeps_last_epoch else {}
    is_tested = meets_test and not keeps_last_epoch  # such a training is an encoder and nothing else
    key = recipe.stage2_key(seed, training, weighting.weights.tobytes(), is_tested, manner)
    trained = Stage2Plan(key, seed, training, weighting, is_tested, keeps_last_epoch)
    if own.refit is None:
        return trained
    test = recipe.fingerprints["test"] if meets_test else None
    refit_key = digest([key, method, {name: params[name] for name in own.refit.rules}, test])
    return Stage2Plan(refit_key, seed, training, weighting, meets_test, encoder=trained)
