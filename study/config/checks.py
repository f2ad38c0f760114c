"""The checks that concern several keys of a study, or need more than a key's type."""

from collections.abc import Mapping, Sequence
from typing import Any

from jttm.analysis.significance.declared import check_pairs
from jttm.study.config.defaults import AUTO_MODEL, STAGE1_FIXED
from jttm.study.config.servers import check_servers
from jttm.study.data.multi_label import label_columns
from jttm.study.io.chunks import column_key
from jttm.trainables.errors import InputError
from jttm.trainables.methods.base import Method
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.methods.loading import forget_loaded_methods, load_method
from jttm.trainables.spec import Data, StudySpec, to_keys
from jttm.trainables.store.storage import storage_path


def check_data(data: Data) -> None:
    if data.dataset is None and (data.subset or data.revision):
        raise InputError("data.subset and data.revision need data.dataset; set it, or remove them")
    if data.split.values and not data.split.column:
        raise InputError("data.split.values needs data.split.column; set it, or remove the values")
    if not set(map(column_key, label_columns(data.label))).isdisjoint(map(column_key, data.text)):
        raise InputError(f"data.label ({data.label!r}) is also in data.text, so the model would read the answer")
    if any(name and name.isspace() for name in data.label_map.values()):
        raise InputError("data.label_map gives a label a blank name; null drops a label's rows")
    check_encoding(data.encoding)


def check_encoding(name: str | None) -> None:
    """Raise InputError unless Python has a text codec of this name. Codecs such as base64 do not count."""
    try:
        "a".encode(name or "utf-8")
    except (LookupError, ValueError) as error:
        raise InputError(
            f"data.encoding should be a text encoding that Python knows, such as utf-8 or windows-1250, not {name!r}"
        ) from error


def check_stage1(written: Mapping[str, Any]) -> None:
    """Raise InputError if the `stage1` section sets what stage 1 cannot vary."""
    if "epochs" in written:
        raise InputError("stage1.epochs is searched: set search.space.erm_epochs instead")
    for name, required in STAGE1_FIXED.items():
        if written.get(name, required) != required:
            raise InputError(
                f"stage1.{name} cannot be set: stage 1 keeps a constant learning rate and trains whole "
                "epochs, so that one run serves every erm_epochs"
            )


def load_methods(spec: StudySpec) -> list[Method]:
    """Import the study's methods. Raise InputError if one cannot be loaded, or is listed twice."""
    if spec.metrics or not set(spec.methods) <= METHODS.keys():
        forget_loaded_methods()  # The user may have edited them since this process last read a study.
    methods = [load_method(source) for source in spec.methods]
    # The names become folder names, whose case some file systems do not tell apart.
    folded = [method.name.lower() for method in methods]
    for method in methods:
        if folded.count(method.name.lower()) > 1:
            raise InputError(f"methods lists {method.name} twice")
    return methods


def check_study(spec: StudySpec, methods: Sequence[str]) -> None:
    """Check everything but `data`. `methods` has the methods' names."""
    if spec.model.trust_remote_code and spec.model.head == "relu":
        raise InputError("model.head: relu works with the encoders of transformers, not with model.trust_remote_code")
    if spec.model.name == AUTO_MODEL and (spec.model.revision or spec.model.trust_remote_code):
        raise InputError("model.revision and model.trust_remote_code need a model.name; set it, or remove them")
    gpus = spec.resources.gpus
    if gpus and gpus > 1:
        raise InputError(f"resources.gpus is {gpus:g}, but a trial trains on one GPU; more GPUs run more trials")
    if spec.search.max_average_drop is not None and "erm" not in methods:
        raise InputError("search.max_average_drop is measured against ERM, so methods must list erm")
    for metric, constraint in spec.search.constraints.items():
        bounds = to_keys(constraint)
        if not bounds:
            raise InputError(f"search.constraints.{metric} needs min, max, max_below_erm or max_above_erm")
        if bounds.keys() - {"min", "max"} and "erm" not in methods:
            raise InputError(f"search.constraints.{metric} is measured against ERM, so methods must list erm")
    percentages = [round(100 * fraction, 6) for fraction in spec.search.prune_at]
    if len(set(percentages)) < len(percentages) or any(percentage % 1 for percentage in percentages):
        raise InputError("search.prune_at takes distinct fractions in whole hundredths, as in [0.25, 0.5, 0.75]")
    if spec.stage1_cache:
        storage_path(spec.stage1_cache)
    check_servers(spec.tracking, spec.name)
    check_pairs(spec.confirm.comparisons or [], methods, "confirm.comparisons")
