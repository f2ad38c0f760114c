"""Make a command's result show as HTML in a Jupyter notebook."""

import sys
from typing import Any


class Displayed(dict[str, Any]):
    """A command's JSON. `kind` is a key of PARTS in `jttm.analysis.report.terminal`."""

    kind: str

    def _repr_html_(self) -> str:
        from jttm.analysis.report.templates import render
        from jttm.analysis.report.terminal import PARTS

        return render("notebook", parts=PARTS[self.kind](self))


def displayed(result: dict[str, Any], kind: str) -> dict[str, Any]:
    """Return the result, as a plain dict outside a notebook, where libraries such as PyYAML refuse a subclass."""
    if "ipykernel" not in sys.modules:
        return result
    shown = Displayed(result)
    shown.kind = kind
    return shown
