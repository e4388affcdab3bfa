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
_HEAD_BYTES = 4096


@dataclass(frozen=True)
class Source:
    """One text: a file, or a member of a zip."""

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
        with reading(str(path)):
            return Source(str(path), name, partial(path.open, "rb"), path.stat().st_size)

    def text(self) -> Text:
        """The content as UTF-8. Large content is mapped from disk, not held in memory."""
        with reading(self.label), self.open() as stream:
            if stream.peek(2)[:2] == b"PK":
                raise DataError(
                    f"{self.label} is a zip. Unpack it, or save it as a .zip file for --gt or --dt."
                )
            if stream.peek(2)[:2] == b"\x1f\x8b" and not self.in_zip:
                return self._gather(
                    self._limit_expansion(_utf8_blocks(gzip.GzipFile(fileobj=stream)))
                )
            plain = not self.in_zip and json.detect_encoding(stream.peek(4)[:4]) == "utf-8"
            if plain and self.size > _BLOCK:
                return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            return self._gather(_utf8_blocks(stream))

    def _gather(self, blocks: Iterator[bytes]) -> Text:
        held, size = [], 0
        for block in blocks:
            held.append(block)
            size += len(block)
            if size > _BLOCK:
                return _spool_to_disk(self.label, chain(held, blocks))
        return b"".join(held)

    def _limit_expansion(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        total = 0
        for block in blocks:
            total += len(block)
            _check_expansion(self.label, self.size, total)
            yield block


class HeldText(Source):
    """UTF-8 text that is in memory, or mapped, already."""

    @classmethod
    def of(cls, label: str, text: Text) -> "HeldText":
        return cls(label, "", lambda: text, len(text))

    def text(self) -> Text:
        held: Text = self.open()
        return held


def sources(path: Path, suffixes: tuple[str, ...], names: list[str] | None = None) -> list[Source]:
    """A file itself, or the files with these suffixes in a folder or zip, in order of their names.

    `names` is `file_names(path)`, if the caller has that already.
    """
    if str(path) == "-":
        raise UsageError("Only `cpb apply` takes - for standard input. Name a file, or /dev/stdin.")
    with reading(str(path)):
        is_folder = path.is_dir()
    if is_folder:
        found = _folder_members(path, names or file_names(path), suffixes)
    elif is_zip(path):
        found = _zip_members(path, suffixes)
    else:
        return [Source.file(path)]
    if not found:
        raise DataError(f"{path} holds no {' or '.join(suffixes[:2])} file. Check the path.")
    return found


def file_names(path: Path) -> list[str]:
    """The files below a folder, as sorted relative paths. Hidden ones are skipped."""
    found = []
    with reading(str(path)):
        for parent, names in walk(path) if path.is_dir() else ():
            prefix = "" if parent == path else f"{parent.relative_to(path).as_posix()}/"
            found += [prefix + name for name in names]
    return sorted(name for name in found if not _is_hidden(name))


def first_bytes(path: Path) -> bytes:
    """The start of a regular file, and nothing for any other path."""
    with reading(str(path)):
        if not path.is_file():
            return b""
        with path.open("rb") as stream:
            return stream.read(_HEAD_BYTES)


def refuse_stream(path: Path) -> None:
    """Among many files, a pipe that nobody writes to would be waited on for ever."""
    if is_stream(path):
        raise DataError(f"{path} is a pipe or a device, not a file. Move it out of the folder.")


def _folder_members(folder: Path, names: list[str], suffixes: tuple[str, ...]) -> list[Source]:
    found = []
    for name in names:
        if not has_suffix(name, (*suffixes, ".zip")):
            continue
        path = folder / name
        if name.lower().endswith(".zip") and is_zip(path):
            found += _zip_members(path, suffixes, name)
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
    return first_bytes(path).startswith(b"PK")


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
    with reading("standard input"):
        yield from _utf8_blocks(sys.stdin.buffer)


def release(text: Text) -> None:
    """Hand back the pages read so far, so that memory does not grow with the file."""
    if isinstance(text, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        text.madvise(mmap.MADV_DONTNEED)


def has_suffix(name: str, suffixes: tuple[str, ...]) -> bool:
    """In any letter case, and also before .gz."""
    return name.lower().removesuffix(".gz").endswith(suffixes)


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) and part.strip(".") for part in name.split("/"))


def _zip_members(path: Path, suffixes: tuple[str, ...], zip_name: str = "") -> list[Source]:
    from zipfile import BadZipFile, ZipFile

    try:
        with ZipFile(path) as listing:
            _refuse_inner_zips(path, listing, suffixes)
            members = _entries(listing, suffixes)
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
    files = (entry for entry in archive.infolist() if not _is_hidden(entry.filename))
    return [entry for entry in files if has_suffix(entry.filename, suffixes)]


def _refuse_inner_zips(path: Path, archive: "ZipFile", suffixes: tuple[str, ...]) -> None:
    """Skipping a zip of label files inside a zip would lose their boxes without a word."""
    from zipfile import ZipFile

    for entry in _entries(archive, (".zip",)):
        label = f"{path}/{entry.filename}"
        _check_expansion(label, entry.compress_size, entry.file_size)
        with reading(label), archive.open(entry) as stream, ZipFile(stream) as inner:
            if _entries(inner, suffixes):
                raise DataError(
                    f"{label} is a zip inside a zip. Unpack {path} and give the folder."
                )


def _check_expansion(label: str, packed: int, unpacked: int) -> None:
    if packed and unpacked > max(FREE_EXPANSION, MOST_EXPANSION * packed):
        raise DataError(
            f"{label} expands to more than {MOST_EXPANSION} times its size, which label files do "
            "not. If you trust it, unpack it yourself and give the unpacked file."
        )


def _spool_to_disk(label: str, blocks: Iterator[bytes]) -> mmap.mmap:
    """`blocks`, mapped from a temporary file."""
    import tempfile

    def read_blocks() -> Iterator[bytes]:
        with reading(label):  # so that a fault of the input is not blamed on the folder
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
def reading(label: str) -> Iterator[None]:
    """Turns a failure to read or unpack a file into an error with a remedy."""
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
