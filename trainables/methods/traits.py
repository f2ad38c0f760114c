"""What a study folder records about each method, so that reports need none of the method's code."""

import inspect

from jttm.trainables.methods.base import Method, has_refit, is_built_in
from jttm.trainables.store.records import MethodTraits


def describe_method(method: Method, source: str) -> MethodTraits:
    """Return the traits to store. `source` is what `load_method` takes."""
    docstring = inspect.cleandoc(type(method).__doc__ or "")
    return MethodTraits(
        source=source,
        is_built_in=is_built_in(method),
        version=method.version,
        description=" ".join(docstring.partition("\n\n")[0].split()),
        needs_stage1=bool(method.needs_stage1),
        needs_training_groups=bool(method.needs_training_groups),
        has_refit=has_refit(method),
        refit_parameters=sorted(method.refit_parameters),
        validation_folds=method.validation_folds,
        refits_best_epoch=bool(method.refits_best_epoch),
    )
