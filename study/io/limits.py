"""Refuse input that a library cannot read, or that exceeds a size limit. docs/data.md lists the limits."""

from collections.abc import Iterator
from contextlib import contextmanager

from jttm.trainables.errors import InputError, disk_trouble, summarise_error

MAX_CHARACTERS = 10_000_000  # This applies to a field, a line of delimited text and a JSON row.
MAX_COLUMNS = 20_000
MAX_ROWS = 50_000_000
MAX_NESTING = 100
MAX_UNPACKED_BYTES = 32 * 2**30
MAX_UNPACKED_RATIO = 200  # Ordinary text has a ratio of about 5.
RATIO_EXEMPT_BYTES = 256 * 2**20  # Up to this unpacked size, any ratio is accepted.


def too_long(place: str, what: str) -> InputError:
    """Return the error for a field, line or row with too many characters."""
    return InputError(f"{place}: {what} is longer than the limit of {MAX_CHARACTERS:,} characters")


def too_deep(place: str) -> InputError:
    """Return the error for a JSON row with too many levels."""
    return InputError(f"{place} is nested too deeply: the limit is {MAX_NESTING} levels")


def require_row_count(count: int, source: str) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{source} has more rows than the limit of {MAX_ROWS:,}")


def require_column_count(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{source} has more columns than the limit of {MAX_COLUMNS:,}")


def require_unpacked_size(size: int, packed_size: int, source: str) -> None:
    """Raise InputError if compressed data unpacks to too many bytes, or to too many times its packed size."""
    allowed_by_ratio = max(RATIO_EXEMPT_BYTES, MAX_UNPACKED_RATIO * packed_size)
    if size > min(MAX_UNPACKED_BYTES, allowed_by_ratio):
        raise InputError(
            f"{source} unpacks to more than the limit, which is {MAX_UNPACKED_RATIO} times its packed size (at least "
            f"{RATIO_EXEMPT_BYTES // 2**20} MiB, at most {MAX_UNPACKED_BYTES // 2**30} GiB); if the data is really "
            "that large, give it as uncompressed CSV or JSON Lines"
        )


@contextmanager
def as_input_error(cause: str, errors: tuple[type[Exception], ...] = (Exception,)) -> Iterator[None]:
    """Turn a library's errors into an InputError that starts with `cause`. Some libraries share no error class."""
    try:
        yield
    except errors as error:
        if isinstance(error, InputError) or disk_trouble(error):
            raise
        raise InputError(f"{cause}: {summarise_error(error)}") from error
