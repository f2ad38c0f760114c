"""Form rules on one half of a table's rows, and test them on the other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from jttm.analysis.discovery.association import one_sided_p, refined, z_score
from jttm.analysis.discovery.evidence import evening_out_costs, family_score, guessing_error_ratio
from jttm.analysis.discovery.forming import Feature, Features, FormedRule, WordVectors, form_rules
from jttm.analysis.discovery.reliance import EXAMPLES, example
from jttm.analysis.significance.inference import ALPHA, holm
from jttm.study.data.categories import name_key
from jttm.study.data.division import hash_keys, join_clusters
from jttm.study.data.families import find_families
from jttm.study.data.texts import text_keys
from jttm.study.discovery.features import column_keys, column_numbers, list_features
from jttm.study.discovery.rules import describe_rule, rows_with
from jttm.study.discovery.searched_rows import SearchedRows
from jttm.trainables.data.split import Flags, Ints
from jttm.trainables.store.records import Shortcut

MAX_FORMING_ROWS = 60_000
MAX_FORMING_CHARACTERS = 12_000_000
MIN_FAMILY_SCORE = 1.2
LARGE_FAMILY = 5  # A rule of this many similar words is a family in itself.
# A column recodes the label if one tells the other with less than this share of the errors of guessing.
MAX_ERROR_RATIO = 0.05
MAX_ERROR_RATIO_OF_NUMBERS = 0.2  # Numbers are read in twentieths, which blurs the bound that a label was cut at.
FLAG_VALUES = ("yes", "no", "true", "false")  # An attribute and a label may both have these, as they may have numbers.
MIN_Z_IN_OTHER_TEXT = 0.5  # as a share of the rule's own z


@dataclass(frozen=True)
class HoldOut:
    """The rows that form the rules and those that test them, in a seeded random order.

    A family stays on one side. Of rows that share a text, such as a premise, the first counts for that text's features.
    """

    forming: Ints
    testing: Ints
    is_first: dict[str, Flags]  # by text column

    @classmethod
    def of(cls, searched: SearchedRows, families: Ints) -> Self:
        hashes = hash_keys(text_keys(list(searched.texts.values())), searched.data.seed + 1)
        family_hashes = np.full(families.max() + 1, hashes.max())
        np.minimum.at(family_hashes, families, hashes)
        order = np.lexsort((hashes, families, family_hashes[families]))
        is_first = {}
        for name, texts in searched.texts.items():
            is_first[name] = np.zeros(len(searched), bool)
            is_first[name][order[np.unique(text_keys([texts])[order], return_index=True)[1]]] = True
        characters = np.cumsum(sum(np.array(list(map(len, texts)))[order] for texts in searched.texts.values()))
        size = min(len(order) // 2, MAX_FORMING_ROWS, int(np.searchsorted(characters, MAX_FORMING_CHARACTERS)) + 1)
        size = int(np.argmax(families[order] == families[order[size]]))  # the start of that row's family
        return cls(order[:size], order[size:], is_first)


class RuleFinder:
    """Forms the rules that predict `targets` within `strata`, from the forming half alone.

    The rows' families are found unless they are given.
    """

    def __init__(
        self,
        searched: SearchedRows,
        names: Sequence[str],
        targets: Ints,
        strata: Ints,
        vectors: WordVectors,
        ignore: Sequence[str] = (),
        families: Ints | None = None,
    ) -> None:
        texts = list(searched.texts.values())
        families = find_families(texts, targets) if families is None else families
        self.families = join_clusters([np.unique(families, return_inverse=True)[1], _templates(texts, targets)])
        self.hold_out = HoldOut.of(searched, self.families)
        self._searched = searched
        self._names = names
        self._targets = targets
        self._strata = strata
        self._vectors = vectors
        rows = self.hold_out.forming
        self._forming = searched.take(rows)
        self._formed: list[FormedRule] = []
        if len(rows):
            is_first = {name: flags[rows] for name, flags in self.hold_out.is_first.items()}
            clusters = np.unique(self.families[rows] * len(names) + targets[rows], return_inverse=True)[1]
            self._features: Features = list_features(self._forming, is_first, clusters, ignore)
            self._formed = list(form_rules(self._features, targets[rows], len(names), strata[rows], vectors))
        self.rules = list(map(self._describe, self._formed))

    def shortcuts(self) -> list[Shortcut]:
        """Return the rules that hold on the testing half, as `jttm discover --json` lists them."""
        has_rules = [rows_with(rule, self._searched) for rule in self.rules]
        p_values = []
        strengths = []
        strata = self._strata
        for formed, has_rule in zip(self._formed, has_rules, strict=True):
            rows = self.hold_out.testing
            for name in set(self._features.all[formed.indices[0]].columns) & self.hold_out.is_first.keys():
                rows = rows[self.hold_out.is_first[name][rows]]
            is_target = self._targets == formed.target
            p_values.append(one_sided_p(has_rule[rows], is_target[rows], strata[rows], self.families[rows]))
            strengths.append(z_score(has_rule, is_target, strata))
            strata = refined(strata, has_rule)
        adjusted = holm(p_values)
        held = [index for index in range(len(adjusted)) if adjusted[index] < ALPHA]
        if not held:
            return []
        targets = self._targets[self.hold_out.forming]
        costs = evening_out_costs(self._features, targets, [self._formed[index] for index in held])
        shortcuts = []
        for index, cost in zip(held, costs, strict=True):
            figures = {"p_adjusted": adjusted[index], "z": strengths[index], "cost": cost}
            shortcuts.append(self.rules[index] | self._counts(self._formed[index], has_rules[index]) | figures)
        return cast(list[Shortcut], sorted(shortcuts, key=lambda shortcut: -shortcut["z"]))

    def _describe(self, formed: FormedRule) -> dict[str, Any]:
        rule = describe_rule([self._features.all[index] for index in formed.indices], self._forming)
        return rule | {"label": self._names[formed.target], "doubt": self._doubt(formed, rule)}

    def _counts(self, formed: FormedRule, has_rule: Flags) -> dict[str, Any]:
        is_target = self._targets == formed.target
        against = np.flatnonzero(has_rule & ~is_target)
        return {
            "rows": int(has_rule.sum()),
            "against": len(against),
            "share": float(is_target[has_rule].mean()),
            "share_without": float(is_target[~has_rule].mean()),
            "examples": [
                example(self._searched.texts, row, self._names[self._targets[row]]) for row in against[:EXAMPLES]
            ],
        }

    def _doubt(self, formed: FormedRule, rule: dict[str, Any]) -> str | None:
        """Return why the rule may be real evidence for its label, or None."""
        first = self._features.all[formed.indices[0]]
        searched = self._forming
        targets = self._targets[self.hold_out.forming]
        if first.kind == "overlap":
            return "how much two texts share is often real evidence"
        if first.kind in ("column", "ranges"):
            return _doubt_of_column(searched, first, targets, self._names[formed.target])
        if not self._features.is_term[formed.indices[0]]:
            return None
        # Where the label is a relation between two texts, a word of one text alone is a shortcut by definition.
        for other in searched.texts.keys() - first.columns:
            in_other = rule | {"attribute": rule["attribute"] | {"in": other}}
            strata = np.zeros(len(searched), np.int64)
            own_z, other_z = (
                z_score(rows_with(each, searched), targets == formed.target, strata) for each in (rule, in_other)
            )
            if other_z < MIN_Z_IN_OTHER_TEXT * own_z:
                return None
        is_family = (
            len(formed.indices) >= LARGE_FAMILY
            or family_score(formed, self._features, targets, self._vectors) >= MIN_FAMILY_SCORE
        )
        return "words of similar meaning point to the same label, as real evidence does" if is_family else None


def _templates(texts: Sequence[Sequence[str]], targets: Ints) -> Ints:
    """Return codes that are equal for near-duplicates that all have one target, however many they are.

    Such a set may be too large to be kept in one split, but it still gives only one observation of its words.
    """
    rows = np.arange(len(targets))
    similar = find_families(texts, rows)  # With a label for each row, no family is too large.
    is_mixed = np.zeros(len(rows), bool)
    is_mixed[similar[targets != targets[np.unique(similar, return_index=True)[1]][similar]]] = True
    return np.asarray(np.unique(np.where(is_mixed[similar], len(rows) + rows, similar), return_inverse=True)[1])


def _doubt_of_column(searched: SearchedRows, feature: Feature, targets: Ints, label: str) -> str | None:
    """Return why the feature's column may be another label, or None."""
    [name] = feature.columns
    if (numbers := column_numbers(searched, name)) is not None:
        twentieths = np.searchsorted(np.nanquantile(numbers, np.arange(1, 20) / 20), numbers)
        is_recoding = guessing_error_ratio(twentieths, targets) < MAX_ERROR_RATIO_OF_NUMBERS
    else:
        codes = searched.read(name, column_keys(searched, name)).codes
        is_recoding = min(guessing_error_ratio(codes, targets), guessing_error_ratio(targets, codes)) < MAX_ERROR_RATIO
    if is_recoding:
        return "the column and the label nearly give each other away, so it may be another label"
    value = name_key(str(feature.value))
    if value == name_key(label) and any(map(str.isalpha, value)) and value not in FLAG_VALUES:
        return "the column holds the labels' own names, so it may be another label"
    return None
