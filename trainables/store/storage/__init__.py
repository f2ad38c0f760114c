"""One interface to a study folder's files, on a file system or on S3."""

import os

from jttm.trainables.errors import InputError
from jttm.trainables.store.files import user_path
from jttm.trainables.store.storage.path import LocalPath, StoragePath


def is_uri(address: str | os.PathLike[str]) -> bool:
    return isinstance(address, str) and "://" in address


def storage_path(address: str | os.PathLike[str]) -> StoragePath:
    """Return the StoragePath of a local path or an s3:// URI. Raise InputError for any other URI."""
    if not is_uri(address):
        return LocalPath(user_path(address).resolve())
    if not str(address).startswith("s3://"):
        raise InputError(f"{address} is neither a folder nor an s3:// URI")
    from jttm.trainables.store.storage.s3 import S3Path

    return S3Path.at(str(address))
