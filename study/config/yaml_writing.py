"""Format the settings of a study file with ruamel.yaml, which quotes a user's text wherever YAML needs it."""

import io
import sys
import textwrap
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import RoundTripRepresenter

from jttm.analysis.report.wording import printable

COMMENT_COLUMN = 40


class _Representer(RoundTripRepresenter):
    """A subclass, so that registering `_represent_text` does not affect other users of ruamel.yaml."""


def _represent_text(representer: _Representer, text: str) -> ScalarNode:
    """Ask for double quotes where ruamel.yaml would write text that does not load back as it was."""
    needs_quotes = not text.isprintable() or text.startswith((":", "?"))
    return representer.represent_scalar("tag:yaml.org,2002:str", text, style='"' if needs_quotes else None)


_Representer.add_representer(str, _represent_text)


def format_setting(key: str, value: object, comment: str = "", depth: int = 0, is_used: bool = True) -> str:
    """Return `key: value  # comment`, indented by `depth` levels, and commented out unless `is_used`.

    Each setting is dumped separately, because ruamel.yaml cannot comment out an entry of a document.
    A value of None gives a bare `key:`, which starts a section.
    """
    prefix = "  " * depth
    if not is_used:
        prefix += "# "
    setting = CommentedMap({key: value})
    setting.fa.set_block_style()
    if comment:
        setting.yaml_add_eol_comment(printable(comment), key, column=COMMENT_COLUMN - len(prefix))
    return textwrap.indent(_dump(setting), prefix)


def with_keys(text: str, keys: Mapping[str, Any]) -> str:
    """Return a study file's text with exactly these keys. The comments of those that it had are kept."""

    def update(section: dict[str, Any], values: Mapping[str, Any]) -> None:
        for key in section.keys() - values.keys():
            del section[key]
        for key, value in values.items():
            if isinstance(section.get(key), dict) and value and isinstance(value, dict):
                update(section[key], value)
            elif key not in section or section[key] != value:
                section[key] = value

    document = YAML().load(text)
    update(document, keys)
    return _dump(document) + "\n"


def format_value(value: object) -> str:
    """Return a value as one line of YAML."""
    # Alone, a scalar would be followed by a line that ends the document.
    return _dump([value]).removeprefix("[").removesuffix("]")


def _dump(document: object) -> str:
    """Dump in flow style, without wrapping lines."""
    yaml = YAML()
    yaml.Representer = _Representer
    yaml.default_flow_style = True
    yaml.width = sys.maxsize
    stream = io.StringIO()
    yaml.dump(document, stream)
    # ruamel.yaml leaves some invisible characters as they are. They are in double quotes, where Python's escapes work.
    lines = stream.getvalue().removesuffix("\n").split("\n")
    return "\n".join(map(printable, lines))
