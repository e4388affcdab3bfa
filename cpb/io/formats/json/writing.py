"""Writing a changed copy of a file, in the layout that it came in."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from cpb.io.formats.json.document import SUFFIXES, Document
from cpb.io.sources import Source, is_zip, sources
from cpb.support import files
from cpb.support.errors import UsageError

_encoder = msgspec.json.Encoder()
_ZIP_DATE = (1980, 1, 1, 0, 0, 0)  # equal inputs give equal bytes


class _Rewritten(NamedTuple):
    zip_name: str  # as in `Source`
    name: str
    pieces: Iterable[bytes]


def encode_chunk(records: list[Any], as_lines: bool) -> bytes:
    """One chunk of output, for `assemble_document`."""
    return _encoder.encode_lines(records) if as_lines else _encoder.encode(records)[1:-1]


def join_chunks(chunks: Iterable[bytes], as_lines: bool) -> bytes:
    return (b"" if as_lines else b",").join(filter(None, chunks))


def assemble_document(
    document: Document, chunks: Iterable[bytes], tables: dict[str, Any] | None = None
) -> Iterator[bytes]:
    """The document with `chunks` for its records, and with other `tables` if they are given."""
    if document.records.are_lines:
        yield from chunks
        return
    if document.envelope is None:
        yield from _array(chunks)
        yield b"\n"
        return
    for number, (key, value) in enumerate((document.envelope | (tables or {})).items()):
        yield (b"," if number else b"{") + _encoder.encode(key) + b":"
        yield from _array(chunks) if key == document.records.path else [_encoder.encode(value)]
    yield b"}\n"


def mirror(source: Path, output: Path, rewrite: Callable[[Source], Iterable[bytes] | None]) -> None:
    """Rewrite a file or a zip, or each file and zip of a folder. `None` leaves a member out."""
    members = _rewritten(sources(source, SUFFIXES), rewrite)
    if is_zip(source):
        _write_zip(output, members)
        return
    if output.suffix.lower() == ".zip":
        raise UsageError(f"{source} is not a zip, so neither is the output. Name it .json.")
    for zip_name, group in groupby(members, key=lambda member: member.zip_name):
        if zip_name:
            _write_zip(output / zip_name, group)
        else:
            for member in group:
                files.write(output / member.name, member.pieces)


def _rewritten(
    members: list[Source], rewrite: Callable[[Source], Iterable[bytes] | None]
) -> Iterator[_Rewritten]:
    """There is always at least one: a folder or zip without files could not be read again."""
    is_empty = True
    for member in members:
        if (pieces := rewrite(member)) is not None:
            is_empty = False
            yield _Rewritten(member.zip_name, member.name, pieces)
    if is_empty:
        yield _Rewritten("", "empty.json", [b"[]\n"])


def _write_zip(output: Path, members: Iterable[_Rewritten]) -> None:
    import zipfile

    with files.replacing(output) as stream, zipfile.ZipFile(stream, "w") as archive:
        for member in members:
            entry = zipfile.ZipInfo(member.name, _ZIP_DATE)
            entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w", force_zip64=True) as packed:
                packed.writelines(member.pieces)


def _array(chunks: Iterable[bytes]) -> Iterator[bytes]:
    yield b"["
    for number, chunk in enumerate(filter(None, chunks)):
        if number:
            yield b","
        yield chunk
    yield b"]"
