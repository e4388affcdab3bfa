"""Data frames of any library that narwhals knows. They are read as tables are."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cpb.data.keys import FullImageKey, ImageKey
from cpb.io.edits import ApplyCounts, Editor
from cpb.io.formats.memory.format import MemoryFormat, memory_label
from cpb.io.formats.tables.columns import find_columns
from cpb.io.formats.tables.format import CSV_SUFFIXES, PARQUET_SUFFIXES, require_table_libraries
from cpb.io.listing import BoxFile, Request
from cpb.io.sources import has_suffix
from cpb.settings.reading import ReadingSettings
from cpb.support import files
from cpb.support.errors import DataError, UsageError

if TYPE_CHECKING:
    from cpb.io.formats.tables.cells import Rows


class DataFrames(MemoryFormat):
    suffix = ".parquet"

    def recognises(self, data: Any) -> bool:
        return hasattr(type(data), "columns")

    def read(self, data: Any, request: Request, settings: ReadingSettings) -> BoxFile:
        rows = _needed_rows(_open_frame(data), request, settings)
        from cpb.io.formats.tables.reader import read_table

        return read_table([rows], request, settings)

    def edit(self, data: Any, editor: Editor, counts: ApplyCounts) -> Any:
        frame = _open_frame(data)
        from cpb.io.formats.tables.editing import changed_columns

        rows = _needed_rows(frame, editor.request, editor.settings)
        changes, is_written = changed_columns(rows, editor, counts)
        new = {name: column for name, column in changes.items() if column is not None}
        frame = frame.drop([name for name in changes if name not in new]).with_columns(
            _as_series(frame, name, column.to_numpy(zero_copy_only=False))
            for name, column in new.items()
        )
        return frame.filter(_as_series(frame, "", is_written)).to_native()

    def save(self, detections: Any, output: Path) -> None:
        _write_table(_open_frame(detections), output)

    def write_subset(
        self,
        data: Any,
        output: Path,
        images: Mapping[ImageKey, FullImageKey],
        is_truth: bool,
        settings: ReadingSettings,
    ) -> None:
        frame = _open_frame(data)
        from cpb.io.formats.tables.editing import is_on_images

        rows = _needed_rows(frame, Request(None if is_truth else 0), settings)
        chosen = is_on_images(rows, set(images), is_truth)
        _write_table(frame.filter(_as_series(frame, "", chosen)), output)


def _open_frame(data: Any) -> Any:
    require_table_libraries("a data frame")
    import narwhals

    try:
        frame = narwhals.from_native(data)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"Cannot read the {type(data).__name__} as a data frame ({error}). Give one of pandas, "
            "Polars or PyArrow, with a name of its own for each column."
        ) from None
    return frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame


def _as_series(frame: Any, name: str, values: Any) -> Any:
    import narwhals

    return narwhals.new_series(name, values, backend=frame.implementation)


def _needed_rows(frame: Any, request: Request, settings: ReadingSettings) -> "Rows":
    from cpb.io.formats.tables.cells import Rows

    label = memory_label(request.is_truth)
    columns = find_columns([str(name) for name in frame.columns], settings, label)
    return Rows(label, _as_arrow(frame.select(columns.needed(request))), columns)


def _as_arrow(frame: Any) -> Any:
    import pyarrow

    try:
        return frame.to_arrow()
    except pyarrow.ArrowException as error:
        raise DataError(
            f"A column of the data frame mixes types ({error}). Convert it to text or to numbers."
        ) from None


def _write_table(frame: Any, output: Path) -> None:
    from cpb.io.formats.tables.csv_file import encode_csv
    from cpb.io.formats.tables.parquet_file import encode_parquet

    if output.suffix.lower() in PARQUET_SUFFIXES:
        files.write(output, encode_parquet([_as_arrow(frame)]))
    elif has_suffix(output.name, CSV_SUFFIXES):
        delimiter = "\t" if has_suffix(output.name, (".tsv",)) else ","
        files.write(output, encode_csv([_as_arrow(frame)], delimiter))
    else:
        raise UsageError("A data frame is written as a table. Name the output .parquet or .csv.")
