"""Read a folder that has a subfolder for each class, with one text in each file."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jttm.study.io.chunks import Chunk, ReadOptions, cell_chunks
from jttm.study.io.limits import MAX_CHARACTERS, too_long
from jttm.study.io.paths import is_hidden, natural_sort_key
from jttm.study.io.text_file import as_text_file
from jttm.trainables.errors import InputError

TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".arrow", ".xlsx", ".gz", ".zip"}


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_hidden(path.name))


def class_folder_chunks(folder: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Yield rows with the columns `file`, `text` and `label`. Raise InputError for a folder with another layout."""
    guessed_encodings: list[str] = []
    file_options = replace(options, warnings=guessed_encodings)
    for class_folder, paths in itertools.groupby(_list_files(folder), key=lambda path: path.parent):
        label = class_folder.name
        rows = ([f"{label}/{path.name}", _read_text(path, file_options), label] for path in paths)
        yield from cell_chunks(str(class_folder), "file", ["file", "text", "label"], enumerate(rows, start=1))
    if guessed_encodings:
        options.warnings.append(
            f"{folder.name}: {len(guessed_encodings):,} of the files are not UTF-8. {guessed_encodings[0]}"
        )


def _list_files(folder: Path) -> list[Path]:
    """Return the files of all classes, in natural order."""
    from sklearn.datasets import load_files  # It takes a second to import.

    listed = map(Path, load_files(folder, load_content=False, shuffle=False).filenames)
    paths = [path for path in listed if not is_hidden(path.name) and not is_hidden(path.parent.name)]
    if not paths:
        raise InputError(
            f"{folder} is a folder that `save_to_disk` did not write, and it has no subfolder of texts for each class; "
            f"name its files, as in {folder / '*.csv'}"
        )
    for path in paths:
        if path.is_dir():
            raise InputError(
                f"{path.parent} holds the folder {path.name}, but a class's folder holds only files; "
                f"if it is a split, name it, as in {path.parent}"
            )
        if path.suffix.lower() in TABLE_SUFFIXES or not path.is_file():
            raise InputError(
                f"{path} is not one text, as each file in a class's folder must be; "
                f"to read tables, name them, as in {folder / '*' / f'*{path.suffix}'}"
            )
    return sorted(paths, key=lambda path: (path.parent.name, natural_sort_key(path)))


def _read_text(path: Path, options: ReadOptions) -> str:
    with as_text_file(path, str(path), options).open() as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise too_long(str(path), "the text")
    return text.strip()
