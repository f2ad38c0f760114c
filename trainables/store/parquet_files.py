"""Read and write Parquet files.

Arrow is given open files, not paths, because it would interpret some characters of a path as parts of a URI.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from pyarrow import parquet


def write_table(path: Path, columns: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> None:
    with path.open("wb") as file:
        parquet.write_table(pa.table(dict(columns), metadata=metadata), file, compression="zstd")


def read_table(file: IO[bytes], columns: list[str] | None = None) -> Any:
    # Reading ahead uses a thread that calls back into Python, which can abort the process as it exits.
    return parquet.ParquetFile(file, pre_buffer=False).read(columns, use_threads=False)
