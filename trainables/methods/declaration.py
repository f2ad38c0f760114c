"""Validate the attributes that a user's Method class declares."""

import difflib
import re
from collections.abc import Mapping

from jttm.trainables.errors import InputError
from jttm.trainables.methods.base import Method, has_refit
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.parameters import Int, Number, Parameter
from jttm.trainables.spec import TrainingConfig
from jttm.trainables.store.migrations import RENAMED_METHODS

# Names become folder names and MLflow keys.
METHOD_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,49}")
PARAMETER_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,49}")
RESERVED_PARAMETERS = {"method", "seed", "seeds", "min_group_size", "threshold_scale", *TrainingConfig.rules()}
PUBLIC_ATTRIBUTES = [name for name in vars(Method) if not name.startswith("_")]


def check_declaration(method: Method, title: str) -> None:
    """Raise InputError, naming `title`, if an attribute is missing or invalid."""
    try:
        _check_name(method)
        _check_spelling(method)
        _check_parameters(method)
        _check_refit(method)
    except InputError as error:
        raise InputError(f"the method {title}: {error}") from error


def _check_name(method: Method) -> None:
    name = getattr(method, "name", None)
    if not isinstance(name, str) or not METHOD_NAME.fullmatch(name):
        raise InputError(f"`name` must be 1 to 50 letters, digits, '-', '_' or '.', as in 'my-method', not {name!r}")
    if name.lower() in METHODS or name in RENAMED_METHODS:
        raise InputError(f"its name {name!r} belongs to a built-in method; choose another")
    if type(method.version) is not int:
        raise InputError(f"`version` must be a whole number, not {method.version!r}")


def _check_spelling(method: Method) -> None:
    """Reject a misspelt hook. It would never be called, and the method would silently train as ERM."""
    declared = vars(type(method))
    missing = [name for name in PUBLIC_ATTRIBUTES if name not in declared]
    for name in declared:
        if not name.startswith("_") and name not in PUBLIC_ATTRIBUTES:
            for intended in difflib.get_close_matches(name, missing, n=1, cutoff=0.9):
                raise InputError(f"jttm does not use `{name}`; did you mean `{intended}`? If not, call it `_{name}`")


def _check_parameters(method: Method) -> None:
    if not isinstance(method.parameters, Mapping):
        raise InputError("`parameters` must be a dict from names to jttm.Int, jttm.Float or jttm.Choice")
    for name, parameter in method.parameters.items():
        if not isinstance(name, str) or not PARAMETER_NAME.fullmatch(name):
            raise InputError(f"the parameter name {name!r} must be 1 to 50 letters, digits or '_', a letter first")
        if name in RESERVED_PARAMETERS:
            raise InputError(f"the parameter name {name!r} is one of jttm's settings; choose another")
        if not isinstance(parameter, Parameter):
            raise InputError(f"parameters[{name!r}] must be a jttm.Int, jttm.Float or jttm.Choice, not {parameter!r}")
        parameter.rule.check(parameter.default, f"the default of {name}")
    if method.needs_stage1 and not isinstance(method.parameters.get("erm_epochs"), Int):
        raise InputError("with needs_stage1, `parameters` must have 'erm_epochs': jttm.Int(low=1, high=2, default=2)")


def _check_refit(method: Method) -> None:
    if not isinstance(method.refit_parameters, tuple | list):
        raise InputError(f"`refit_parameters` must be a tuple of names, not {method.refit_parameters!r}")
    for name in method.refit_parameters:
        if not isinstance(name, str) or name not in method.parameters:
            raise InputError(f"`refit_parameters` lists {name!r}, which is not in `parameters`")
    if type(method.validation_folds) is not int or method.validation_folds == 1:
        raise InputError(f"`validation_folds` must be 0, or a whole number from 2, not {method.validation_folds!r}")
    Number(0, 100, whole=True).check(method.validation_folds, "`validation_folds`")
    if not has_refit(method) and (method.validation_folds or method.refit_parameters or method.refits_best_epoch):
        raise InputError("it sets validation_folds, refit_parameters or refits_best_epoch, but has no refit_last_layer")
