"""YAML lines with comments, in which a user's text stays text."""

import re

from jttm.analysis.report.wording import printable

_PLAIN = re.compile(r"(?!(true|false|null)$|\.(inf|nan)$|\.[0-9_])[A-Za-z./][A-Za-z0-9_./-]*", re.IGNORECASE)


def line(key: str, value: object, comment: str = "", depth: int = 0, is_used: bool = True) -> str:
    setting = f"{'  ' * depth}{'' if is_used else '# '}{flow(key)}:" + ("" if value is None else f" {flow(value)}")
    return f"{setting:38}  # {printable(comment)}" if comment else setting


def flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(own)}" for key, own in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if not isinstance(value, str) or _PLAIN.fullmatch(value):
        return str(value)
    # Python's escapes for what cannot be printed are YAML's too.
    return '"' + printable(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
