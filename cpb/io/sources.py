"""From a path (a file, a pipe, gzip, a zip or a folder) to UTF-8 bytes."""

import codecs
import gzip
import io
import json
import mmap
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from cpb.support.errors import DataError, UsageError
from cpb.support.paths import is_stream, named_descriptor, walk

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

Text = bytes | mmap.mmap

# Real label files shrink 5 to 30 times. Input that expands past both limits is refused.
MOST_EXPANSION = 200
FREE_EXPANSION = 64 << 20
_BLOCK = 4 << 20
_CLOSED_INPUT = "Standard input is closed. Pipe the data in, or name a file."
_SUFFIXES = (".json", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class Source:
    """One JSON text: a file, or a member of a zip."""

    label: str  # for messages
    name: str  # its path within the folder or zip; empty for a file on its own
    open: Callable[[], Any]
    size: int
    zip_checksum: int | None = None  # the CRC-32 of a member of a zip
    zip_name: str = ""  # for a member of a zip that lies in a folder: the zip's path within it

    @property
    def in_zip(self) -> bool:
        return self.zip_checksum is not None

    @staticmethod
    def file(path: Path, name: str = "") -> "Source":
        if sys.stdin is None and named_descriptor(path) == 0:
            raise DataError(_CLOSED_INPUT)
        with _reading(str(path)):
            return Source(str(path), name, partial(path.open, "rb"), path.stat().st_size)

    def text(self) -> Text:
        """The content as UTF-8. Large content is mapped from disk, not held in memory."""
        with _reading(self.label), self.open() as stream:
            if stream.peek(2)[:2] == b"PK":
                raise DataError(
                    f"{self.label} is a zip. Unpack it, or save it as a .zip file for --gt or --dt."
                )
            if stream.peek(2)[:2] == b"\x1f\x8b" and not self.in_zip:
                return self._gathered(self._limited(_utf8_blocks(gzip.GzipFile(fileobj=stream))))
            plain = not self.in_zip and json.detect_encoding(stream.peek(4)[:4]) == "utf-8"
            if plain and self.size > _BLOCK:
                return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            return self._gathered(_utf8_blocks(stream))

    def _gathered(self, blocks: Iterator[bytes]) -> Text:
        held, size = [], 0
        for block in blocks:
            held.append(block)
            size += len(block)
            if size > _BLOCK:
                return _spooled(self.label, chain(held, blocks))
        return b"".join(held)

    def _limited(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        total = 0
        for block in blocks:
            total += len(block)
            _check_expansion(self.label, self.size, total)
            yield block


def sources(path: Path) -> list[Source]:
    """The JSON texts under `path`, in the order of their names."""
    if str(path) == "-":
        raise UsageError("Only `cpb apply` takes - for standard input. Name a file, or /dev/stdin.")
    with _reading(str(path)):
        is_folder = path.is_dir()
    if is_folder:
        found = _folder_members(path)
    elif is_zip(path):
        found = _zip_members(path)
    else:
        return [Source.file(path)]
    if not found:
        raise DataError(f"{path} holds no .json or .jsonl file. Check the path.")
    return found


def json_files(folder: Path) -> list[str]:
    """The names of the JSON files and zips below `folder`."""
    with _reading(str(folder)):
        listed = [(parent.relative_to(folder), names) for parent, names in walk(folder)]
    paths = (parent / name for parent, names in listed for name in names)
    return sorted(path.as_posix() for path in paths if _has_suffix(path, (*_SUFFIXES, ".zip")))


def refuse_stream(path: Path) -> None:
    """Among many files, a pipe that nobody writes to would be waited on for ever."""
    if is_stream(path):
        raise DataError(f"{path} is a pipe or a device, not a file. Move it out of the folder.")


def _folder_members(folder: Path) -> list[Source]:
    found = []
    for name in json_files(folder):
        path = folder / name
        if name.lower().endswith(".zip") and is_zip(path):
            found += _zip_members(path, name)
        else:
            found.append(Source.file(path, name))
            if not found[-1].size:
                refuse_stream(path)
    return _without_unpacked_members(found)


def _without_unpacked_members(found: list[Source]) -> list[Source]:
    """A zip often stays beside the files that were unpacked from it. Those are read only once."""
    members = [source for source in found if source.in_zip]
    if not members:
        return found

    def name_and_size(source: Source) -> tuple[str, int]:
        return PurePath(source.name).name, source.size

    packed = set(map(name_and_size, members))
    unpacked = {
        (name_and_size(source), zlib.crc32(source.text()))
        for source in found
        if not source.in_zip and name_and_size(source) in packed
    }
    return [one for one in found if (name_and_size(one), one.zip_checksum) not in unpacked]


def is_zip(path: Path) -> bool:
    if not path.is_file():
        return False
    with _reading(str(path)), path.open("rb") as stream:
        return stream.read(2) == b"PK"


def _utf8_blocks(stream: Any) -> Iterator[bytes]:
    """What a buffered binary stream holds, as UTF-8, in blocks as they become available."""
    encoding = json.detect_encoding(stream.peek(4)[:4])
    blocks = iter(partial(stream.read1, _BLOCK // 16), b"")
    if encoding == "utf-8":
        return blocks
    return codecs.iterencode(codecs.iterdecode(blocks, encoding), "utf-8")


def standard_input() -> Iterator[bytes]:
    if sys.stdin is None:
        raise DataError(_CLOSED_INPUT)
    with _reading("standard input"):
        yield from _utf8_blocks(sys.stdin.buffer)


def release(text: Text) -> None:
    """Hand back the pages read so far, so that memory does not grow with the file."""
    if isinstance(text, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        text.madvise(mmap.MADV_DONTNEED)


def _has_suffix(name: PurePath, suffixes: tuple[str, ...]) -> bool:
    """Also true of a gzipped file of that kind, and never of a hidden one."""
    hidden = any(part.startswith((".", "__MACOSX")) and part != ".." for part in name.parts)
    return not hidden and name.name.lower().removesuffix(".gz").endswith(suffixes)


def _zip_members(path: Path, zip_name: str = "") -> list[Source]:
    from zipfile import BadZipFile, ZipFile

    try:
        with ZipFile(path) as listing:
            _refuse_inner_zips(path, listing)
            members = _entries(listing, _SUFFIXES)
        if not members:  # such as a large zip of pictures
            return []
        # In memory, because forked readers would share a file's position.
        archive = ZipFile(io.BytesIO(path.read_bytes()))
    except (BadZipFile, ValueError, NotImplementedError, OSError) as error:
        raise DataError(f"{path} is a damaged or truncated zip ({error}). Copy it again.") from None
    _check_expansion(str(path), path.stat().st_size, sum(m.file_size for m in members))
    return [
        Source(
            *(f"{path}/{m.filename}", m.filename, partial(archive.open, m), m.file_size),
            zip_checksum=m.CRC,
            zip_name=zip_name,
        )
        for m in sorted(members, key=lambda member: member.filename)
    ]


def _entries(archive: "ZipFile", suffixes: tuple[str, ...]) -> list["ZipInfo"]:
    files = (entry for entry in archive.infolist() if not entry.is_dir())
    return [entry for entry in files if _has_suffix(PurePath(entry.filename), suffixes)]


def _refuse_inner_zips(path: Path, archive: "ZipFile") -> None:
    """Skipping a zip of JSON files inside a zip would lose their boxes without a word."""
    from zipfile import ZipFile

    for entry in _entries(archive, (".zip",)):
        label = f"{path}/{entry.filename}"
        _check_expansion(label, entry.compress_size, entry.file_size)
        with _reading(label), archive.open(entry) as stream, ZipFile(stream) as inner:
            if _entries(inner, _SUFFIXES):
                raise DataError(
                    f"{label} is a zip inside a zip. Unpack {path} and give the folder."
                )


def _check_expansion(label: str, packed: int, unpacked: int) -> None:
    if packed and unpacked > max(FREE_EXPANSION, MOST_EXPANSION * packed):
        raise DataError(
            f"{label} expands to more than {MOST_EXPANSION} times its size, which label files do "
            "not. If you trust it, unpack it yourself and give the unpacked file."
        )


def _spooled(label: str, blocks: Iterator[bytes]) -> mmap.mmap:
    """`blocks`, mapped from a temporary file."""
    import tempfile

    def read_blocks() -> Iterator[bytes]:
        with _reading(label):  # so that a fault of the input is not blamed on the folder
            yield from blocks

    try:
        with tempfile.TemporaryFile() as spool:
            spool.writelines(read_blocks())
            spool.flush()
            return mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise DataError(
            f"Cannot unpack {label} into the temporary folder: {error.strerror}. Free some space "
            f"in {tempfile.tempdir or 'it'}, or set TMPDIR to another folder."
        ) from None


@contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise DataError(f"{label} is truncated or is not Unicode text. Save it as UTF-8.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{label} is damaged or truncated ({error}). Copy it again.") from None
    except OSError as error:
        raise DataError(
            f"Cannot read {label}: {error.strerror or error}. Check the path."
        ) from None
    except Exception as error:
        from zipfile import BadZipFile

        # A zip member that is damaged, encrypted or packed by a method that Python lacks.
        if isinstance(error, BadZipFile | RuntimeError | ValueError):
            raise DataError(f"Cannot unpack {label} ({error}). Unpack the zip first.") from None
        raise
