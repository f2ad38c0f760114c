"""Build the reader of each entry of `groups`, and refuse keys that do not go together."""

from jttm.study.data.attributes import (
    ColumnAttribute,
    EachAttribute,
    GroupAttribute,
    IdentityAttribute,
    RangeAttribute,
    TextAttribute,
    WordAttribute,
)
from jttm.study.data.categories import spelling
from jttm.study.data.numbers import NumberReader
from jttm.study.data.text_features import TEXT_FEATURES, contains_any, count_characters, count_words, word_overlap
from jttm.study.data.words import WORD_LISTS, spaced_words, split_at_breaks, words_of
from jttm.trainables.data.split import MISSING
from jttm.trainables.errors import InputError
from jttm.trainables.spec import Attribute, StudySpec, WordRule, to_keys

# The key that defines each kind of attribute, and the sets of optional keys that go with it.
_KINDS: dict[str, list[set[str]]] = {
    "words": [{"in", "rule"}],
    "contains": [{"in"}],
    "has": [{"in"}],
    "length": [{"in"}],
    "characters": [{"in"}],
    "overlap": [{"in"}],
    "column": [{"several", "values"}, {"ranges"}],
    "columns": [{"threshold"}],
    "each": [set()],
}
_MEASURES = {"length": count_words, "characters": count_characters, "overlap": word_overlap}


def parse_attributes(spec: StudySpec) -> list[GroupAttribute]:
    """Return the readers of a study's attributes, in order. Raise InputError if an entry's keys do not go together."""
    return [parse_attribute(name, entry, spec.data.text) for name, entry in spec.attributes.items()]


def parse_attribute(name: str, entry: Attribute, text_columns: list[str]) -> GroupAttribute:
    key = f"groups.{name}"
    given = to_keys(entry)
    kinds = [kind for kind in _KINDS if kind in given]
    if len(kinds) != 1 or not any(given.keys() - kinds <= optional for optional in _KINDS[kinds[0]]):
        raise InputError(
            f"{key} takes either `words`, `contains`, `has`, `length`, `characters` or `overlap` (each with `in`), or "
            "`column`, or `columns` (with `threshold`), or `each`; `rule` goes with `words`, and `column` takes "
            "`several` and `values`, or `ranges`",
            key,
        )
    [kind] = kinds
    within = entry.within or text_columns
    for bounds in {*_MEASURES, "ranges"} & given.keys():
        if sorted(set(given[bounds])) != given[bounds]:
            raise InputError(f"{key}.{bounds} must list rising numbers, as in [10, 30]", f"{key}.{bounds}")
    if entry.overlap and len(within) != 2:
        raise InputError(f"{key}.overlap compares two texts; name both in {key}.in", f"{key}.in")
    if kind in _MEASURES:
        return RangeAttribute(name, within, given[kind], _MEASURES[kind])
    if entry.has:
        return TextAttribute(name, within, TEXT_FEATURES[entry.has])
    if entry.contains:
        return TextAttribute(name, within, contains_any(entry.contains))
    if entry.each is not None:
        if not entry.each:
            raise InputError(f"{key}.each needs at least one attribute", f"{key}.each")
        parts = [parse_attribute(*part, text_columns) for part in entry.each.items()]
        return EachAttribute(name, list(dict.fromkeys(column for part in parts for column in part.columns)), parts)
    if entry.column is not None and entry.ranges:
        return RangeAttribute(name, [entry.column], entry.ranges, NumberReader(entry.ranges[-1]), "column")
    if entry.column is not None:
        kept = entry.values and [str(spelling(value)) for value in entry.values]
        return ColumnAttribute(name, [entry.column], bool(entry.several), kept)
    if entry.columns is not None:
        levels = [*entry.columns, f"no {name}", MISSING]
        if len(set(levels)) < len(levels):
            raise InputError(
                f"{key}.columns must differ from each other, from 'no {name}' and from '{MISSING}'", f"{key}.columns"
            )
        assert entry.threshold is not None
        return IdentityAttribute(name, entry.columns, NumberReader(entry.threshold))
    assert entry.rule is not None
    return WordAttribute(name, within, *_parse_words(entry.words, entry.rule, f"{key}.words"), entry.rule)


def _parse_words(setting: object, rule: WordRule, key: str) -> tuple[frozenset[str], frozenset[str]]:
    """Return the words and phrases of a list, or of the built-in list that `setting` names, normalised as texts are."""
    listed = WORD_LISTS.get(setting) if isinstance(setting, str) else setting
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f"{key} must be a list of words or `negation`, not {setting!r}", key)
    words = set()
    phrases = set()
    for word in listed:
        parts = words_of(str(word).strip())
        is_text_or_integer = isinstance(word, str | int) and not isinstance(word, bool)
        if not is_text_or_integer or not any(parts):
            raise InputError(f"{key}: {word!r} is not a word or a phrase; punctuation is ignored", key)
        if len(parts) > 1:
            phrases.add(spaced_words(str(word), rule))
            continue
        words.add(parts[0])
        if rule == "unicode" and "\u2019" in parts[0]:  # it also matches the word with a straight apostrophe
            words.add("".join(split_at_breaks(parts[0])))
    return frozenset(words), frozenset(phrases)
