"""Turn a method and its parameters into the run that they describe. It needs no torch, so the driver can plan too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from jttm.trainables import keys
from jttm.trainables.data.split import Split
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.errors import InputError
from jttm.trainables.methods.base import (
    CustomLoss,
    Method,
    MethodContext,
    SampleWeights,
    has_custom_loss,
    has_refit,
    is_built_in,
)
from jttm.trainables.methods.hooks import compute_loss, compute_sample_weights
from jttm.trainables.methods.study_methods import study_method
from jttm.trainables.parameters import Params
from jttm.trainables.spec import ThresholdScale, TrainingConfig
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.store import Store


@dataclass(frozen=True)
class RunSpec:
    """One run, as the driver plans it and a worker receives it.

    An "encoder" is the stage-2 run of a method whose "refit" then replaces the last layer.
    """

    kind: Literal["stage1", "stage2", "encoder", "refit"]
    seed: int
    key: str
    method: str = ""  # Stage 1 has none, because all methods share it.
    params: Params = field(default_factory=dict)
    confirm: bool = False  # Only a confirmation run reads the test split.
    check_at: Sequence[float] = ()  # The pruner gets a score at each of these fractions of the steps.
    keep_weights_from: float | None = 0.0  # The weights are stored if the objective reaches this. None stores none.


@dataclass(frozen=True)
class Stage2Plan:
    """A run after stage 1, with what the driver and a worker each work out from the study folder."""

    spec: RunSpec
    training: TrainingConfig
    sample_weights: SampleWeights
    evaluate_on_test: bool
    custom_loss: CustomLoss | None = None
    keeps_last_epoch: bool = False  # Otherwise the epoch that is best on validation is kept.
    encoder: "Stage2Plan | None" = None  # A refit replaces the last layer of this run.

    @property
    def key(self) -> str:
        return self.spec.key

    @property
    def rows(self) -> float:
        """The number of rows trained on, over all epochs."""
        return 0.0 if self.encoder else self.training.epochs * float(self.sample_weights.weights.sum())


def plan_stage2(
    store: Store, manifest: Manifest, train: Split, name: str, params: Params, seed: int, confirm: bool = False
) -> Stage2Plan:
    """Plan the run of method `name`. If the method needs stage 1, that seed's stage 1 must be in the store."""
    method = study_method(store, name)

    def read_stage1(epoch: int) -> Stage1Rows:
        return store.stage1(keys.stage1_key(manifest, seed), epoch).stage1_rows(epoch)

    context = method_context(method, params, manifest.spec.search.threshold_scale, train, seed, read_stage1)
    sample_weights = compute_sample_weights(method, params, context)
    training = manifest.spec.training.updated(params)
    training = replace(training, epochs=training.epochs * method._epoch_multiplier(params))

    custom_loss = None
    if has_custom_loss(method):
        group_mask = np.zeros((len(train), 0), bool) if context.group_mask is None else context.group_mask
        custom_loss = CustomLoss(partial(compute_loss, method, dict(params)), group_mask, is_built_in(method))
    keeps_last_epoch = has_refit(method) and not method.refits_best_epoch
    if keeps_last_epoch:
        training = replace(training, evaluations_per_epoch=1)

    evaluate_on_test = confirm and "test" in manifest.splits
    # A run that keeps its last epoch serves only as an encoder, so only its refit is evaluated on the test split.
    is_tested = evaluate_on_test and not keeps_last_epoch
    weights = sample_weights.weights.tobytes()
    key = keys.stage2_key(
        manifest, method, params, seed, training, weights, keeps_last_epoch=keeps_last_epoch, is_tested=is_tested
    )
    spec = RunSpec("encoder" if has_refit(method) else "stage2", seed, key, name, params, confirm)
    plan = Stage2Plan(spec, training, sample_weights, is_tested, custom_loss, keeps_last_epoch)
    if not has_refit(method):
        return plan
    refit = replace(spec, kind="refit", key=keys.refit_key(manifest, method, params, key, is_tested=evaluate_on_test))
    return Stage2Plan(refit, training, sample_weights, evaluate_on_test, encoder=plan)


def method_context(
    method: Method,
    params: Params,
    scale: ThresholdScale,
    train: Split,
    seed: int,
    read_stage1: Callable[[int], Stage1Rows],
) -> MethodContext:
    """Return the context for `sample_weights`, with only what the method has declared that it needs."""

    def stage1(epoch: int) -> Stage1Rows:
        if not method.needs_stage1:
            raise InputError("it calls context.stage1, so it must set needs_stage1 = True")
        if epoch not in range(1, int(params["erm_epochs"]) + 1):
            raise InputError(
                f"context.stage1 takes an epoch from 1 to erm_epochs ({params['erm_epochs']}), not {epoch!r}"
            )
        return read_stage1(int(epoch))

    labels = train.labels.view()
    labels.flags.writeable = False
    group_mask = train.groups.mask[:, train.groups.trained_for] if method.needs_training_groups else None
    return MethodContext(labels, stage1, scale, seed, group_mask)
