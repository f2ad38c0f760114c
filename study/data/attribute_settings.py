"""Validate the `groups` section of a study file, and build its attributes."""

from jttm.study.config.schema import Attribute, Data, Settings
from jttm.study.data.attributes import (
    MISSING,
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
from jttm.study.data.words import WORD_LISTS, WordRule, spaced_words, split_at_breaks, words_of
from jttm.trainables.errors import InputError

DEFAULT_THRESHOLD = 0.5
DEFAULT_WORD_RULE: WordRule = "unicode"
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


def parse_attributes(settings: Settings) -> list[GroupAttribute]:
    """Validate the `groups` section and return its attributes, in order."""
    return [parse_attribute(name, section, settings.data) for name, section in settings.groups.items()]


def parse_attribute(name: str, section: Attribute, data: Data) -> GroupAttribute:
    key = f"groups.{name}"
    given = section.model_dump(exclude_none=True)
    kinds = [kind for kind in _KINDS if kind in given]
    if len(kinds) != 1 or not any(given.keys() - kinds <= optional for optional in _KINDS[kinds[0]]):
        raise InputError(
            f"{key} takes either `words`, `contains`, `has`, `length`, `characters` or `overlap` (each with `in`), or "
            "`column`, or `columns` (with `threshold`), or `each`; `rule` goes with `words`, and `column` takes "
            "`several` and `values`, or `ranges`"
        )
    [kind] = kinds
    within = section.within or data.text
    for bounds in {*_MEASURES, "ranges"} & given.keys():
        if sorted(set(given[bounds])) != given[bounds]:
            raise InputError(f"{key}.{bounds} must list rising numbers, as in [10, 30]")
    if section.overlap and len(within) != 2:
        raise InputError(f"{key}.overlap compares two texts; name both in {key}.in")
    if kind in _MEASURES:
        return RangeAttribute(name, within, given[kind], _MEASURES[kind])
    if section.has:
        return TextAttribute(name, within, TEXT_FEATURES[section.has])
    if section.contains:
        return TextAttribute(name, within, contains_any(section.contains))
    if section.each:
        return EachAttribute(name, [parse_attribute(*part, data) for part in section.each.items()])
    if section.column is not None and section.ranges:
        return RangeAttribute(name, [section.column], section.ranges, NumberReader(section.ranges[-1], data.decimal))
    if section.column is not None:
        kept = section.values and [str(spelling(value)) for value in section.values]
        return ColumnAttribute(name, [section.column], bool(section.several), kept)
    if section.columns is not None:
        levels = [*section.columns, f"no {name}", MISSING]
        if len(set(levels)) < len(levels):
            raise InputError(f"{key}.columns must differ from each other, from 'no {name}' and from '{MISSING}'")
        threshold = DEFAULT_THRESHOLD if section.threshold is None else section.threshold
        return IdentityAttribute(name, section.columns, threshold, NumberReader(threshold, data.decimal))
    rule = section.rule or DEFAULT_WORD_RULE
    return WordAttribute(name, within, *_parse_words(section.words, rule, f"{key}.words"), rule)


def _parse_words(setting: object, rule: WordRule, key: str) -> tuple[frozenset[str], frozenset[str]]:
    """Return the words and phrases of a list, or of the built-in list that `setting` names, normalised as texts are."""
    listed = WORD_LISTS.get(setting) if isinstance(setting, str) else setting
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f"{key} must be a list of words or `negation`, not {setting!r}")
    words = set()
    phrases = set()
    for word in listed:
        parts = words_of(str(word).strip())
        is_text_or_integer = isinstance(word, str | int) and not isinstance(word, bool)
        if not is_text_or_integer or not any(parts):
            raise InputError(f"{key}: {word!r} is not a word or a phrase; punctuation is ignored")
        if len(parts) > 1:
            phrases.add(spaced_words(str(word), rule))
            continue
        words.add(parts[0])
        if rule == "unicode" and "\u2019" in parts[0]:  # it also matches the word with a straight apostrophe
            words.add("".join(split_at_breaks(parts[0])))
    return frozenset(words), frozenset(phrases)
