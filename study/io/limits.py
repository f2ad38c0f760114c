"""What no real table comes near. docs/data.md lists these."""

from typing import Any

from jttm.trainables.errors import InputError

MOST_CHARACTERS = 10_000_000  # of a field, a line of delimited text or a JSON row
MOST_COLUMNS = 20_000
MOST_ROWS = 50_000_000
MOST_NESTING = 100
MOST_UNPACKED_BYTES = 32 * 2**30
MOST_UNPACKED_RATIO = 200  # text packs to a fifth or so
ALWAYS_UNPACKED_BYTES = 256 * 2**20  # whatever the ratio


def too_long(place: str, what: str) -> InputError:
    return InputError(f"{place}: {what} is longer than the limit of {MOST_CHARACTERS:,} characters")


def too_deep(place: str) -> InputError:
    return InputError(f"{place} is nested too deeply: the limit is {MOST_NESTING} levels")


def require_rows(count: int, source: str) -> None:
    if count > MOST_ROWS:
        raise InputError(f"{source} has more rows than the limit of {MOST_ROWS:,}")


def require_columns(count: int, source: str) -> None:
    if count > MOST_COLUMNS:
        raise InputError(f"{source} has more columns than the limit of {MOST_COLUMNS:,}")


def require_unpacked(size: int, packed_size: int, source: str) -> None:
    if size > min(MOST_UNPACKED_BYTES, max(ALWAYS_UNPACKED_BYTES, MOST_UNPACKED_RATIO * packed_size)):
        raise InputError(
            f"{source} unpacks to more than the limit: {MOST_UNPACKED_BYTES // 2**30} GiB, and beyond "
            f"{ALWAYS_UNPACKED_BYTES // 2**20} MiB, {MOST_UNPACKED_RATIO} times its packed size. If that is meant, "
            "give it as plain CSV or JSON Lines"
        )


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MOST_NESTING):
        held = (item for own in level for item in (own.values() if isinstance(own, dict) else own))
        if not (level := [item for item in held if isinstance(item, dict | list)]):
            return False
    return True
