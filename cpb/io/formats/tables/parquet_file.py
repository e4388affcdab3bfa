"""Parquet: read by the columns that are needed, and rewritten a batch of rows at a time."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from cpb.io.formats.tables.cells import Rows
from cpb.io.formats.tables.columns import Columns, find_columns
from cpb.io.listing import Request
from cpb.io.sources import reading
from cpb.settings.reading import ReadingSettings
from cpb.support.errors import DataError

BATCH_ROWS = 1 << 16
_READING_ROWS = 1 << 18  # more, since each batch may name every image again
_BUFFER_BYTES = 1 << 20  # without a buffer, a whole row group is read at once


class ParquetFile:
    def __init__(self, path: Path, settings: ReadingSettings) -> None:
        self._path = path
        with self._open() as file:
            self._schema, about = file.schema_arrow, file.metadata
        codec = about.row_group(0).column(0).compression if about.num_row_groups else "SNAPPY"
        self._compression = "NONE" if codec == "UNCOMPRESSED" else codec
        self.columns: Columns = find_columns(self._schema.names, settings, str(path))

    def read(self, request: Request) -> Iterator[Rows]:
        """The columns that are needed."""
        repeating = self.columns.named("image", "image_id", "video", "class")
        return self._batches(_READING_ROWS, self.columns.needed(request), read_dictionary=repeating)

    def batches(self) -> Iterator[Rows]:
        return self._batches(BATCH_ROWS, None)

    def _batches(self, size: int, names: list[str] | None, **options: Any) -> Iterator[Rows]:
        """There is always at least one."""
        rows_before = 0
        with self._open(buffer_size=_BUFFER_BYTES, pre_buffer=False, **options) as file:
            for batch in file.iter_batches(size, columns=names, use_threads=names is not None):
                yield Rows(
                    str(self._path), pa.Table.from_batches([batch]), self.columns, rows_before
                )
                rows_before += batch.num_rows
        if not rows_before:
            yield Rows(str(self._path), self._schema.empty_table(), self.columns)

    def encode(self, tables: Iterable[Any]) -> Iterator[bytes]:
        return encode_parquet(tables, self._compression)

    @contextmanager
    def _open(self, **options: Any) -> Iterator[Any]:
        # Arrow would take a name such as s3://… for an address, so the file is opened here.
        with reading(str(self._path)), pa.OSFile(os.fsencode(self._path)) as stream:
            try:
                yield pyarrow.parquet.ParquetFile(stream, **options)
            except (pa.ArrowException, OSError) as error:
                raise DataError(
                    f"{self._path} is damaged or truncated, or is not Parquet ({error}). "
                    "Export or copy it again."
                ) from None


def encode_parquet(tables: Iterable[Any], compression: str = "SNAPPY") -> Iterator[bytes]:
    """One file of at least one table, handed on as each table is written."""
    rest, written = iter(tables), io.BytesIO()
    first = next(rest)

    def take_written() -> bytes:
        content = written.getvalue()
        written.seek(0)
        written.truncate()
        return content

    with pyarrow.parquet.ParquetWriter(written, first.schema, compression=compression) as writer:
        for table in chain([first], rest):
            if table.num_rows:
                writer.write_table(table)
                yield take_written()
    yield take_written()
