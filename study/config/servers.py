"""The URIs under `tracking`. No message here may repeat one, since it may hold a password."""

from urllib.parse import SplitResult, urlsplit

from jttm.study.config.schema import Tracking
from jttm.trainables.errors import InputError


def check_servers(tracking: Tracking) -> None:
    if tracking.mlflow and _split(tracking.mlflow, "tracking.mlflow").scheme not in ("http", "https"):
        raise InputError("tracking.mlflow should be a server's http:// or https:// address")
    if tracking.optuna:
        _check_database(tracking.optuna)


def _split(uri: str, key: str) -> SplitResult:
    """A parser that cuts a password at the wrong place would print a part of it as the host."""
    try:
        parts = urlsplit(uri)
        is_sound = uri.count("@") == min(1, parts.netloc.count("@")) and uri.split() == [uri] and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or "://" not in uri or not (parts.hostname or parts.path.strip("/")):
        raise InputError(f"{key} is not a valid URI; in a password, percent-encode @ : / ? # [ ] and spaces (@ is %40)")
    return parts


def _check_database(uri: str) -> None:
    from sqlalchemy import exc, make_url

    parts = _split(uri, "tracking.optuna")
    if parts.scheme == "sqlite" and not parts.path.startswith("//"):
        raise InputError("tracking.optuna: a SQLite file needs an absolute path, as in sqlite:////data/optuna.db")
    try:
        make_url(uri).get_dialect().import_dbapi()
    except (exc.ArgumentError, ValueError):
        raise InputError("tracking.optuna should be a database URL, as in postgresql://user@host/optuna") from None
    except ImportError as error:
        advice = "install jttm's `postgres` extra" if error.name == "psycopg" else "install it"
        raise InputError(f"tracking.optuna needs the package {error.name}; {advice}") from error
