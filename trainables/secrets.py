"""Keep the passwords and tokens in URIs out of messages, logs and stored files."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, quote, unquote, urlsplit

HIDDEN = "***"
_SECRET_NAME = r"[\w-]*(?:password|passwd|pwd|secret|token|key|sig)[\w-]*"
_USER_INFO = re.compile(r"(?<=://)(?:[^\s/:]*:\S*|[^\s/]*)@")
_SECRET_QUERY = re.compile(rf"([?&;]{_SECRET_NAME}=)[^&\s'\"]*", re.IGNORECASE)


def redacted(text: str, secrets: Iterable[str] = ()) -> str:
    """Return `text` with *** in place of each of `secrets`, and of the user, password or token of any URI in it."""
    for secret in sorted(secrets, key=len, reverse=True):  # longest first, since one secret may contain another
        text = text.replace(secret, HIDDEN)
    text = _USER_INFO.sub(f"{HIDDEN}@", text)
    return _SECRET_QUERY.sub(rf"\1{HIDDEN}", text)


def secrets_in(*uris: str | None) -> set[str]:
    """Return the passwords and tokens in `uris`: as written, decoded and percent-encoded, since libraries print any."""
    secrets = []
    for uri in filter(None, uris):
        parts = urlsplit(uri)
        if parts.password:
            secrets.append(parts.password)
        for name, value in parse_qsl(parts.query):  # this skips empty values
            if re.fullmatch(_SECRET_NAME, name, re.IGNORECASE):
                secrets.append(value)
    return {spelling for secret in secrets for spelling in (secret, unquote(secret), quote(secret, safe=""))}


def public_address(uri: str) -> str:
    """Return `uri` without its user, password and query, so that it is safe to store."""
    parts = urlsplit(uri)
    if not parts.scheme:  # such as `databricks`
        return parts.path
    host = parts.netloc.rpartition("@")[2]
    return f"{parts.scheme}://{host}{parts.path}"
