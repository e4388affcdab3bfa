"""From a path (a file, a pipe, gzip, a zip or a folder) to UTF-8 bytes."""

import codecs
import gzip
import io
import json
import mmap
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import Any

from cpb.errors import DataError, UsageError

Text = bytes | mmap.mmap

# Real label files shrink 5 to 30 times. Input that expands past both limits is refused.
MOST_EXPANSION = 200
FREE_EXPANSION = 64 << 20
_BLOCK = 4 << 20
_SUFFIXES = (".json", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class Source:
    """One JSON text: a file, or a member of a zip."""

    label: str  # for messages
    name: str  # its path within the folder or zip; empty for a file on its own
    open: Callable[[], Any]
    size: int
    in_zip: bool = False

    @staticmethod
    def file(path: Path, name: str = "") -> "Source":
        with _reading(str(path)):
            return Source(str(path), name, partial(path.open, "rb"), path.stat().st_size)

    def text(self) -> Text:
        """The content as UTF-8. Large content is mapped from disk, not held in memory."""
        with _reading(self.label), self.open() as stream:
            if stream.peek(2)[:2] == b"\x1f\x8b" and not self.in_zip:
                return _gathered(self._limited(_utf8_blocks(gzip.GzipFile(fileobj=stream))))
            plain = not self.in_zip and json.detect_encoding(stream.peek(4)[:4]) == "utf-8"
            if plain and self.size > _BLOCK:
                return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            return _gathered(_utf8_blocks(stream))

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
    if path.is_dir():
        found = [Source.file(path / name, name) for name in json_files(path)]
    elif is_zip(path):
        found = _zip_members(path)
    else:
        return [Source.file(path)]
    if not found:
        raise DataError(f"{path} holds no .json or .jsonl file. Check the path.")
    return found


def json_files(folder: Path, with_zips: bool = False) -> list[str]:
    """The names of the JSON files below `folder`. Links are followed, to each folder once."""
    names, seen = [], set()
    with _reading(str(folder)):
        for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
            if (real := Path(parent).resolve()) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            here = Path(parent).relative_to(folder)
            names += [here / name for name in files]
    return sorted(name.as_posix() for name in names if _is_json(name, with_zips))


def _raise(error: OSError) -> None:
    raise error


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
    with _reading("standard input"):
        yield from _utf8_blocks(sys.stdin.buffer)


def release(text: Text) -> None:
    """Hand back the pages read so far, so that memory does not grow with the file."""
    if isinstance(text, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        text.madvise(mmap.MADV_DONTNEED)


def _is_json(name: PurePath, with_zips: bool = False) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) and part != ".." for part in name.parts)
    return not hidden and name.name.lower().removesuffix(".gz").endswith(
        (*_SUFFIXES, *[".zip"] * with_zips)
    )


def _zip_members(path: Path) -> list[Source]:
    import zipfile

    try:
        # In memory, because forked readers would share a file's position.
        archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise DataError(f"{path} is a damaged or truncated zip ({error}). Copy it again.") from None
    members = [m for m in archive.infolist() if _is_json(PurePath(m.filename)) and not m.is_dir()]
    _check_expansion(str(path), path.stat().st_size, sum(m.file_size for m in members))
    return [
        Source(f"{path}/{m.filename}", m.filename, partial(archive.open, m), m.file_size, True)
        for m in sorted(members, key=lambda member: member.filename)
    ]


def _check_expansion(label: str, packed: int, unpacked: int) -> None:
    if packed and unpacked > max(FREE_EXPANSION, MOST_EXPANSION * packed):
        raise DataError(
            f"{label} expands to more than {MOST_EXPANSION} times its size, which label files do "
            "not. If you trust it, unpack it yourself and give the unpacked file."
        )


def _gathered(blocks: Iterator[bytes]) -> Text:
    held, size = [], 0
    for block in blocks:
        held.append(block)
        size += len(block)
        if size > _BLOCK:
            import tempfile

            with tempfile.TemporaryFile() as spool:
                spool.writelines(chain(held, blocks))
                spool.flush()
                return mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ)
    return b"".join(held)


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
