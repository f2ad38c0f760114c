"""Keeping the secrets of URIs out of messages, logs and stored files."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, quote, unquote, urlsplit

HIDDEN = "***"
_SECRET_NAME = r"[\w-]*(?:password|passwd|pwd|secret|token|key|sig)[\w-]*"
_USER_INFO = re.compile(r"(?<=://)(?:[^\s/:]*:\S*|[^\s/]*)@")
_SECRET_QUERY = re.compile(rf"([?&;]{_SECRET_NAME}=)[^&\s'\"]*", re.IGNORECASE)


def redacted(text: str, secrets: Iterable[str] = ()) -> str:
    """Without `secrets`, and without the user, password or token of any URI in it."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return _SECRET_QUERY.sub(rf"\1{HIDDEN}", _USER_INFO.sub(f"{HIDDEN}@", text))


def secrets_in(*uris: str | None) -> set[str]:
    """In each spelling that a library may print."""
    found = []
    for parts in map(urlsplit, filter(None, uris)):
        found += [value for name, value in parse_qsl(parts.query) if re.fullmatch(_SECRET_NAME, name, re.IGNORECASE)]
        found.append(parts.password or "")
    return {spelling for secret in found if secret for spelling in (secret, unquote(secret), quote(secret, safe=""))}


def public_address(uri: str) -> str:
    """What may be stored of a URI: no user, password or query."""
    parts = urlsplit(uri)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
