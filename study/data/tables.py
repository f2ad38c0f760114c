"""The tables that one command reads. Each is parsed once, and its rows are kept for the next reader."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from jttm.study.data.exported_cells import as_meant, unlabel_rejected
from jttm.study.data.stray_rows import refuse_cut_texts, refuse_stray_rows, without_header_rows
from jttm.study.io.chunks import Chunk, ReadOptions, column_key
from jttm.study.io.columns import Columns
from jttm.study.io.in_memory import InMemory, Source, saved_dataset
from jttm.study.io.limits import as_input_error
from jttm.study.io.reading import apply_options, parse_source
from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.spec import Data


@dataclass(frozen=True)
class _Parsed:
    """A source's rows, and the options that it was parsed with."""

    chunks: list[Chunk]
    options: ReadOptions

    def serves(self, wanted: ReadOptions) -> bool:
        """Return whether parsing with the `wanted` options would give the same rows."""
        used = self.options
        parsing_options = ("encoding", "column_names", "keeps_everything", "verbatim")
        if any(getattr(used, name) != getattr(wanted, name) for name in parsing_options):
            return False
        if used.extra_fields == "join" and wanted.extra_fields != "join":  # Only `join` accepts a row that is too long.
            return False
        expected = set(map(column_key, wanted.expected))
        return expected == set(map(column_key, used.expected)) or all(
            expected <= set(map(column_key, chunk.names)) and not chunk.format.is_ambiguous for chunk in self.chunks
        )


class Tables:
    """Reads files, hub data sets, and the tables in `in_memory` by their names.

    To read a source without keeping its rows, use `jttm.study.io.reading.read_chunks`.
    """

    def __init__(self, in_memory: Mapping[str, Any] | None = None) -> None:
        self._in_memory = {name: InMemory(table, name) for name, table in (in_memory or {}).items()}
        self._load_hub_split = cache(_load_hub_split)
        self._parsed: dict[Source, list[_Parsed]] = {}

    def chunks(self, data: Data, source: Source, options: ReadOptions) -> Iterator[Chunk]:
        """Yield the rows of one of `data`'s sources. It is parsed again only if the options could change its rows."""
        source = self._resolve(data, source)
        options = replace(options, verbatim=data.verbatim)
        parsed = next((each for each in self._parsed.get(source, ()) if each.serves(options)), None)
        if parsed:
            options.warnings.extend(parsed.options.warnings)
        chunks = parsed.chunks if parsed else self._parse_and_keep(source, options)
        chunks = apply_options(chunks, str(source), options)
        if options.verbatim:
            return iter(chunks)
        return (
            as_meant(chunk, data.label, options.warnings) for chunk in without_header_rows(chunks, options.warnings)
        )

    def columns(
        self, data: Data, source: Source, required: Mapping[str, str], optional: Iterable[str], warnings: list[str]
    ) -> Columns:
        """Return some columns of a source, read as `data` says. `required` maps each name to the key that names it."""
        options = ReadOptions(
            list(required),
            warnings,
            encoding=data.encoding,
            column_names=data.columns,
            text_column=data.text[-1],
            extra_fields=data.extra_fields,
            decimal=data.decimal,
        )
        chunks = self.chunks(data, source, options)
        if data.verbatim:
            return Columns.of(self._resolve(data, source), chunks, required, optional)
        chunks = refuse_cut_texts(unlabel_rejected(chunks, data, warnings), data)
        columns = Columns.of(self._resolve(data, source), chunks, required, optional)
        refuse_stray_rows(columns, data, is_training=source == data.train)
        return columns

    def _resolve(self, data: Data, source: Source) -> Source:
        if isinstance(source, InMemory):
            return source
        if source in self._in_memory:
            return self._in_memory[source]
        return self._load_hub_split(data.dataset, data.subset, data.revision, source) if data.dataset else source

    def _parse_and_keep(self, source: Source, options: ReadOptions) -> Iterator[Chunk]:
        """Yield each chunk as it is parsed, so that a reader can refuse a large file at its first rows."""
        parsed = _Parsed([], replace(options, warnings=[]))
        for chunk in parse_source(source, parsed.options):
            parsed.chunks.append(chunk)
            yield chunk
        self._parsed.setdefault(source, []).append(parsed)
        options.warnings.extend(parsed.options.warnings)


def _load_hub_split(dataset: str, subset: str | None, revision: str | None, split: str) -> InMemory:
    """Load a split of a hub data set, of a folder laid out like one, or of a `save_to_disk` folder."""
    import datasets

    source = f"{dataset} (split {split})"
    folder = Path(dataset)
    if (folder / "dataset_info.json").is_file() and (folder / "state.json").is_file():
        raise InputError(f"data.dataset: {folder} holds a single split; put its path in data.train instead")
    if (folder / "dataset_dict.json").is_file():
        splits = saved_dataset(folder)
        if split not in splits:
            raise InputError(f"{folder}: {unknown_name('split', split, splits)}")
        return InMemory(splits[split], source)
    with as_input_error(f"cannot load the data set {source}"):
        return InMemory(datasets.load_dataset(dataset, subset, split=split, revision=revision), source)
