"""What a study folder records about each method, so that reports need none of the method's code."""

import inspect
from typing import Any

from jttm.trainables.methods.base import Method, has_refit
from jttm.trainables.methods.builtin import METHODS_AND_ALIASES
from jttm.trainables.store.records import Manifest, MethodTraits


def describe_method(method: Method, source: str) -> MethodTraits:
    """Return the traits to store. `source` is what `load_method` takes."""
    docstring = inspect.cleandoc(type(method).__doc__ or "")
    return MethodTraits(
        source=source,
        version=method.version,
        description=" ".join(docstring.partition("\n\n")[0].split()),
        needs_stage1=bool(method.needs_stage1),
        needs_training_groups=bool(method.needs_training_groups),
        has_refit=has_refit(method),
        refit_parameters=sorted(method.refit_parameters),
        validation_folds=method.validation_folds,
        refits_best_epoch=bool(method.refits_best_epoch),
    )


def method_traits(manifest: Manifest, name: str) -> MethodTraits:
    """Return the traits of one of the study's methods. Folders before format 3 hold only built-in methods."""
    if "methods" in manifest:
        return manifest["methods"][name]
    return describe_method(METHODS_AND_ALIASES[name], name)


def needs_stage1(manifest: Manifest) -> bool:
    """Return whether any of the study's methods needs stage 1."""
    return any(method_traits(manifest, name)["needs_stage1"] for name in manifest["searches"])


def searched_dimensions(manifest: Manifest) -> dict[str, Any]:
    """Return every range or list that the study searches, by the parameter's name.

    The built-in methods agree on each name. A user's method has its own defaults, so its names are METHOD.NAME.
    """
    return {
        name if method in METHODS_AND_ALIASES else f"{method}.{name}": dimension
        for method, plan in manifest["searches"].items()
        for name, dimension in plan["space"].items()
    }


def group_label_uses(traits: MethodTraits) -> dict[str, str]:
    """Return, by split, whether its groups shape the model (`fit`) or only choose between runs (`select`)."""
    uses = {"train": "fit"} if traits["needs_training_groups"] else {}
    return uses | {"validation": "fit" if traits["validation_folds"] else "select"}
