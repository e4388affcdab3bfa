"""CSV and Parquet files, or folders of them, as a format. pyarrow is imported only to read one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from cpb.data.keys import ImageKey
from cpb.io.edits import ApplyCounts, Editor
from cpb.io.formats.format import Format, Location, named_as_other_format
from cpb.io.formats.json.document import SUFFIXES as JSON_SUFFIXES
from cpb.io.formats.tables.columns import has_box_columns
from cpb.io.formats.tables.csv_header import find_header
from cpb.io.listing import BoxFile, Request
from cpb.io.sources import first_bytes, has_suffix, refuse_stream
from cpb.settings.reading import ReadingSettings
from cpb.support import files
from cpb.support.errors import DataError, UsageError
from cpb.support.text import listed

if TYPE_CHECKING:
    from cpb.io.formats.tables.csv_file import CsvFile
    from cpb.io.formats.tables.parquet_file import ParquetFile

CSV_SUFFIXES, PARQUET_SUFFIXES = (".csv", ".tsv"), (".parquet", ".pq")
_PARQUET_START = b"PAR1"
_OTHER_LABEL_SUFFIXES = (*JSON_SUFFIXES, ".zip", ".txt", ".xml")


class Tables(Format):
    suffixes = (*CSV_SUFFIXES, *PARQUET_SUFFIXES)

    def recognises(self, location: Location) -> bool:
        if location.names:
            if not _json_stems(location):
                return bool(self.files_in(location))
            # Reading only the JSON would lose these detections, so `read` refuses the folder.
            return not location.is_truth and bool(self._tables_beside_json(location))
        head = location.head
        if head.lstrip().startswith((b"{", b"[", b"PK")) or location.path.is_dir():
            return False
        is_named = has_suffix(location.path.name, self.suffixes)
        return is_named or head.startswith(_PARQUET_START) or _has_usual_header(head)

    def files_in(self, folder: Location) -> list[str]:
        """Among files of another format, a CSV that shows no boxes is a log or the like."""
        names = super().files_in(folder)
        if not names or not any(has_suffix(n, _OTHER_LABEL_SUFFIXES) for n in folder.names):
            return names
        return [name for name in names if _may_hold_boxes(folder.path / name)]

    def read(self, location: Location, request: Request, settings: ReadingSettings) -> BoxFile:
        if tables := self._tables_beside_json(location):
            raise DataError(
                f"{location.path} holds detections as JSON and as tables ({listed(tables, 3)}). "
                "Keep one format in the folder."
            )
        require_table_libraries(str(location.path))
        from cpb.io.formats.tables.reader import read_table

        opened = (_open_table(path, settings) for path in self._members(location))
        parts = (rows for table in opened for rows in table.read(request))
        return replace(read_table(parts, request, settings), label=str(location.path))

    def edited_bytes(
        self, location: Location, editor: Editor, counts: ApplyCounts
    ) -> Iterator[bytes]:
        file = _open_table(location.path, editor.settings)
        from cpb.io.formats.tables.editing import edit_rows

        return file.encode(edit_rows(rows, editor, counts) for rows in file.batches())

    def write_edited(self, location: Location, output: Path, editor: Editor) -> ApplyCounts:
        is_parquet = _is_parquet(location.path)
        kind, others = ("Parquet", CSV_SUFFIXES) if is_parquet else ("CSV", PARQUET_SUFFIXES)
        is_renamed = output.suffix.lower() != location.path.suffix.lower()
        if is_renamed and has_suffix(output.name, (*others, *JSON_SUFFIXES, ".zip")):
            raise named_as_other_format(location.path, kind, f".{kind.lower()}")
        return super().write_edited(location, output, editor)

    def subset_name(self, location: Location, stem: str) -> str:
        name = super().subset_name(location, stem)
        return f"{stem}.csv.gz" if name.endswith(".gz") else name

    def write_subset(
        self, location: Location, output: Path, images: set[ImageKey], settings: ReadingSettings
    ) -> Path:
        from cpb.io.formats.tables.editing import is_on_images

        for path in self._members(location):
            file = _open_table(path, settings)
            tables = (
                rows.table.filter(is_on_images(rows, images, location.is_truth))
                for rows in file.batches()
            )
            files.write(output / path.relative_to(location.path), file.encode(tables))
        return output

    def _tables_beside_json(self, folder: Location) -> list[str]:
        """In a folder with JSON files: its tables, but for those named as a copy of one."""
        stems = _json_stems(folder)
        return [name for name in self.files_in(folder) if _stem(name) not in stems] if stems else []

    def _members(self, location: Location) -> list[Path]:
        if not location.names:
            return [location.path]
        paths = [location.path / name for name in self.files_in(location)]
        for path in paths:
            refuse_stream(path)
        return paths


def require_table_libraries(label: str) -> None:
    if not (find_spec("pyarrow") and find_spec("narwhals")):
        raise UsageError(
            f"Reading {label} needs cpb's extra for tables: pip install 'conformal-boxes[tables]'"
        )


def _json_stems(folder: Location) -> set[str]:
    return {_stem(name) for name in folder.names if has_suffix(name, JSON_SUFFIXES)}


def _stem(name: str) -> str:
    return name.removesuffix(".gz").rpartition(".")[0]


def _open_table(path: Path, settings: ReadingSettings) -> "CsvFile | ParquetFile":
    require_table_libraries(str(path))
    if _is_parquet(path):
        from cpb.io.formats.tables.parquet_file import ParquetFile

        return ParquetFile(path, settings)
    from cpb.io.formats.tables.csv_file import CsvFile

    return CsvFile(path, settings)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_SUFFIXES or first_bytes(path).startswith(_PARQUET_START)


def _has_usual_header(head: bytes) -> bool:
    usual = ReadingSettings()
    return has_box_columns(find_header(head, usual).names, usual)


def _may_hold_boxes(path: Path) -> bool:
    with suppress(DataError):  # it is reported when the file is read
        return path.suffix.lower() not in CSV_SUFFIXES or _has_usual_header(first_bytes(path))
    return True
