"""Make a command's result show as HTML in a Jupyter notebook."""

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from jttm.analysis.report.terminal import Kind

Result = TypeVar("Result", bound=Mapping[str, Any])


class Displayed(dict[str, Any]):
    """A command's result, which a notebook shows as HTML."""

    kind: "Kind"
    folder: str

    def _repr_html_(self) -> str:
        from jttm.analysis.report.terminal import result_html

        return result_html(self.kind, self, self.folder)


def displayed(result: Result, kind: "Kind", folder: str | os.PathLike[str] = "DIR") -> Result:
    """Return the result, as a plain dict outside a notebook, where libraries such as PyYAML refuse a subclass."""
    if "ipykernel" not in sys.modules:
        return result
    shown = Displayed(result)
    shown.kind = kind
    shown.folder = os.fspath(folder)
    return cast(Result, shown)
