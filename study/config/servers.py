"""Validate the URIs under `tracking`. No error message may quote a URI, because it can hold a password."""

import re
from importlib.metadata import entry_points
from urllib.parse import SplitResult, urlsplit

from jttm.trainables.errors import InputError
from jttm.trainables.spec import Tracking


def check_servers(tracking: Tracking, study_name: str) -> None:
    """Raise InputError if a URI is malformed or its database driver is not installed. This connects to nothing."""
    if tracking.mlflow:
        _check_mlflow(tracking.mlflow, study_name)
    if tracking.optuna:
        _check_database(tracking.optuna)


def _check_mlflow(uri: str, study_name: str) -> None:
    if re.fullmatch(r"databricks(://[\w.:-]+)?", uri):
        if not study_name.startswith("/"):
            raise InputError("Databricks names an experiment by its workspace path; set name, as in /Users/ME/reviews")
        return
    scheme = _parse_uri(uri, "tracking.mlflow").scheme
    if scheme not in ("http", "https") and not entry_points(group="mlflow.tracking_store", name=scheme):
        raise InputError(
            "tracking.mlflow should be a server's http:// or https:// address, `databricks`, or the address of an "
            "installed MLflow plug-in, such as azureml-mlflow"
        )


def _parse_uri(uri: str, key: str) -> SplitResult:
    """Split a URI into its parts. Raise InputError if it is malformed or ambiguous."""
    if not _is_valid_uri(uri):
        raise InputError(f"{key} is not a valid URI; in a password, percent-encode @ : / ? # [ ] and spaces (@ is %40)")
    return urlsplit(uri)


def _is_valid_uri(uri: str) -> bool:
    """Return whether `uri` can be split in only one way.

    A parser could cut a password with an unescaped character in two, and then print a part of it as the host.
    """
    try:
        parts = urlsplit(uri)
        port = parts.port  # raises ValueError unless it is a port number
    except ValueError:
        return False
    allowed_at_signs = 1 if "@" in parts.netloc else 0
    has_stray_at_sign = uri.count("@") > allowed_at_signs
    has_whitespace = uri.split() != [uri]
    has_location = bool(parts.hostname or parts.path.strip("/"))
    return "://" in uri and has_location and port != 0 and not has_stray_at_sign and not has_whitespace


def _check_database(uri: str) -> None:
    from sqlalchemy import exc, make_url

    parts = _parse_uri(uri, "tracking.optuna")
    if parts.scheme == "sqlite" and not parts.path.startswith("//"):
        raise InputError("tracking.optuna: a SQLite file needs an absolute path, as in sqlite:////data/optuna.db")
    try:
        make_url(uri).get_dialect().import_dbapi()
    except (exc.ArgumentError, ValueError):
        raise InputError("tracking.optuna should be a database URL, as in postgresql://user@host/optuna") from None
    except ImportError as error:
        advice = "install jttm's `postgres` extra" if error.name == "psycopg" else "install it"
        raise InputError(f"tracking.optuna needs the package {error.name}; {advice}") from error
