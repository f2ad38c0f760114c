"""Write docs/json.md from the source of the result types: `python -m tests.support.json_page`."""

import ast
import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "json.md"
SOURCES = (
    "trainables/parameters.py",
    "trainables/spec.py",
    "trainables/store/records.py",
    "trainables/metrics/classification.py",
    "analysis/trade_off.py",
    "analysis/calibration.py",
    "analysis/evaluation.py",
    "analysis/repair.py",
    "analysis/results.py",
    "study/results/export_description.py",
)
RESULTS = {
    "check": "Check",
    "discover": "Discovered",
    "status": "Status",
    "compare": "Compared",
    "report": "Report",
    "audit": "Audited",
    "evaluate": "Evaluated",
    "repair": "Repaired",
    "export": "Exported",
}
OPENING = """<!-- Generated from the types in the source by `python -m tests.support.json_page`. Do not edit. -->
# JSON results

With `--json`, a command prints only JSON to standard output. Its function returns the same values as a dict.

The shapes are written as Python types, each where it is first used. `B(A)` has the keys of `A` too. A key with `?` can
be absent, and `None` is JSON's `null`. Accuracies are fractions, and an `interval` is a 95% interval, `[low, high]`.
Scores over several seeds have the mean of the accuracies and the sum of the counts.

A model's `metrics` are `macro_f1`, `macro_precision`, `macro_recall`, `auc`, `calibration_error`, `confusion` (counts
by label and prediction) and `classes`. Each class has `rows`, `other_rows`, `precision`, `recall`, `f1`, `auc`,
`false_positive_rate` and `false_negative_rate`.
"""


class Definitions:
    """The TypedDicts and the type aliases in SOURCES."""

    def __init__(self):
        self.aliases = {}
        self.classes = {}  # for each name: its bases, its docstring, and each key's name, type and comment
        for source in SOURCES:
            text = (ROOT / source).read_text(encoding="utf-8")
            comments = ["", *(line.partition("  # ")[2] for line in text.splitlines())]
            for node in ast.walk(ast.parse(text)):
                if isinstance(node, ast.ClassDef):
                    bases = [base for base in map(ast.unparse, node.bases) if base != "TypedDict"]
                    fields = [each for each in node.body if isinstance(each, ast.AnnAssign)]
                    keys = [(each.target.id, each.annotation, comments[each.end_lineno]) for each in fields]
                    self.classes[node.name] = bases, ast.get_docstring(node) or "", keys
                elif isinstance(node, ast.Assign) and node.col_offset == 0:
                    self._add_assignment(ast.unparse(node.targets[0]), node.value, comments)

    def _add_assignment(self, name, value, comments):
        if ast.unparse(value).startswith("TypedDict("):
            fields = zip(value.args[1].keys, value.args[1].values, strict=True)
            self.classes[name] = [], "", [(key.value, hint, comments[hint.lineno]) for key, hint in fields]
        elif isinstance(value, ast.Subscript | ast.BinOp) and not name.isupper():
            self.aliases[name] = value

    def type_text(self, hint):
        """Return a type with its aliases written out."""
        text = hint.value if isinstance(hint, ast.Constant) else ast.unparse(hint)
        text = re.sub(r"Literal\[(.*?)\]", lambda match: match[1].replace(", ", " | "), text).replace("'", '"')
        for name in (self.aliases.keys() - self.classes.keys()) & set(re.findall(r"\w+", text)):
            text = re.sub(rf"\b{name}\b", self.type_text(self.aliases[name]), text)
        return text

    def describe(self, name, shown):
        """Yield the lines of a class, and then those of the classes that it uses and that are not in `shown`."""
        shown.add(name)
        bases, docstring, keys = self.classes[name]
        keys = [key for base in bases if base.startswith("_") for key in self.classes[base][2]] + keys
        used = [base for base in bases if not base.startswith("_")]
        title = f"{name}({', '.join(used)})" if used else name
        yield f"{title}  # {docstring.splitlines()[0]}" if docstring else title

        plain = []  # the keys without a comment share lines
        commented = []
        for key, hint, comment in keys:
            text = self.type_text(hint)
            used += [word for word in re.findall(r"\w+", text) if word in self.classes]
            entry = f"{key}?: {text[len('NotRequired[') : -1]}" if text.startswith("NotRequired[") else f"{key}: {text}"
            if comment:
                commented.append(f"    {entry}  # {comment}")
            else:
                plain.append(entry.replace(" ", "\0"))
        for line in textwrap.wrap(";  ".join(plain), 112, break_long_words=False):
            yield "    " + line.replace("\0", " ")
        yield from commented
        for other in used:
            if other not in shown:
                yield from self.describe(other, shown)


def page_text():
    definitions = Definitions()
    shown = set()
    blocks = {command: "\n".join(definitions.describe(name, shown)) for command, name in RESULTS.items()}
    return OPENING + "".join(f"\n## `{command}`\n\n```\n{block}\n```\n" for command, block in blocks.items())


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
