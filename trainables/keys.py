"""The keys that name runs. A key is a digest of everything that the run depends on.

Users' folders hold runs under these keys, so the key of an existing run must never change.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from jttm.trainables.methods.base import Method, has_custom_loss, is_built_in
from jttm.trainables.parameters import Params
from jttm.trainables.spec import TrainingConfig
from jttm.trainables.store.files import digest
from jttm.trainables.store.migrations import RENAMED
from jttm.trainables.store.records import Manifest

# A key leaves out a setting that has this value, which is how runs behaved before the setting existed. A new setting
# needs an entry here. These values are not the defaults, and they never change.
OMITTED: dict[str, Any] = {
    "evaluations_per_epoch": 1,
    "trust_remote_code": False,
    "freeze": False,
    "patience": 0,
    "count_missing_groups": True,
}


def first_name(name: str) -> str:
    """Return the name that a built-in method or its parameter had first. Keys and search seeds keep that one."""
    return next((old for old, new in RENAMED.items() if new == name), name)


def stage1_key(manifest: Manifest, seed: int) -> str:
    """Return the key of a stage-1 run, without its length: epoch k of a longer run equals a k-epoch run."""
    return _run_key(
        manifest, seed, {name: value for name, value in vars(manifest.spec.stage1).items() if name != "epochs"}
    )


def stage2_key(
    manifest: Manifest,
    method: Method,
    params: Params,
    seed: int,
    training: TrainingConfig,
    weights: bytes,
    *,
    keeps_last_epoch: bool,
    is_tested: bool,
) -> str:
    """Return the key of a stage-2 run.

    The method and its parameters count only through the sample weights and a custom loss, so trials that amount to
    the same training share one run.
    """
    settings = vars(training) | {"weights": hashlib.sha256(weights).hexdigest()}
    if is_tested:
        settings["test"] = manifest.fingerprints["test"]
    if keeps_last_epoch:
        settings["epoch"] = "last"
    if has_custom_loss(method):
        read_by_loss = {name: params[name] for name in method.parameters if name not in method.refit_parameters}
        settings |= read_by_loss if is_built_in(method) else {"loss": [method.name, method.version, read_by_loss]}
    return _run_key(manifest, seed, settings)


def refit_key(manifest: Manifest, method: Method, params: Params, encoder_key: str, *, is_tested: bool) -> str:
    """Return the key of a last layer that is refitted on the run `encoder_key`."""
    refit: list[object]
    if is_built_in(method):
        refit = [first_name(method.name), {first_name(name): params[name] for name in method.refit_parameters}]
    else:
        refit = [method.name, method.version, {name: params[name] for name in method.parameters}]
    return digest([encoder_key, *refit, manifest.fingerprints["test"] if is_tested else None])


def _run_key(manifest: Manifest, seed: int, settings: Mapping[str, Any]) -> str:
    spec = manifest.spec
    data: list[object] = [manifest.fingerprints["train"], manifest.fingerprints["validation"]]
    # These three affect the scores, and so the best epoch.
    data += _without_omitted({"count_missing_groups": spec.count_missing_groups}).items()
    if spec.min_group_size > 1:
        data.append(spec.min_group_size)
    if not spec.search.maximises_worst_group:
        data.append([spec.search.objective, spec.search.direction])
    # The model's name is left out, so that its folder can move.
    model = {
        "revision": spec.model.commit,
        "max_length": spec.model.max_length,
        "head": spec.model.head,
        "freeze": spec.model.freeze,
        "trust_remote_code": spec.model.trust_remote_code,
    }
    return digest([data, _without_omitted(model), _without_omitted(settings), seed])


def _without_omitted(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in OMITTED or value != OMITTED[name]}
