"""The error for cells that have two sensible readings."""

from typing import Any

from jttm.trainables.errors import InputError


class Doubt(InputError):
    """The key `data.NAME` must choose a reading. A stored study that lacks the key was read as `assumed` gives."""

    def __init__(self, message: str, name: str = "", assumed: Any = None) -> None:
        super().__init__(message, f"data.{name}")
        self.assumed = {name: assumed}
