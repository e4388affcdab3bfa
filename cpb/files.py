"""Writing files whole or not at all, and the envelope of cpb's own versioned files."""

import gzip
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from cpb.errors import DataError, UsageError

PathLike = str | os.PathLike[str]
Stored = TypeVar("Stored")


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete."""
    try:
        if path.exists() and not path.is_file():  # /dev/null, a pipe: nothing to replace
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.part")
        try:
            with draft.open("xb") as stream:
                yield stream
                stream.flush()
                if durable:
                    os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(
            f"Cannot write {path}: {error.strerror}. Mend that, or choose another place with -o."
        ) from None


def write(path: PathLike, pieces: Iterable[bytes], durable: bool = True) -> None:
    """Write atomically, compressed if the name ends in .gz."""
    with replacing(Path(path), durable) as stream:
        if Path(path).suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                packed.writelines(pieces)
        else:
            stream.writelines(pieces)


def remove_drafts(folder: Path) -> None:
    """Delete what killed runs left of their unfinished files."""
    for draft in folder.rglob(".*." + "[0-9a-f]" * 8 + ".part"):
        draft.unlink(missing_ok=True)


def digest(path: Path) -> str:
    """The SHA-256 of a file."""
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def protect(inputs: Iterable[PathLike | None], output: PathLike | None) -> None:
    """Refuse an output that is one of the inputs, or lies in a folder that is."""
    if output is None:
        return
    if str(output) == "-":
        raise UsageError("Only `cpb apply` writes to standard output. Name a file with -o.")
    target = Path(output).resolve()
    for source in (Path(name) for name in inputs if name is not None):
        same = target.exists() and source.exists() and target.samefile(source)
        if same or target.is_relative_to(source.resolve()):
            raise UsageError(
                f"The output {output} would overwrite the input {source}. Choose another with -o."
            )


class _Header(msgspec.Struct):
    format: str
    version: int


@contextmanager
def opening(path: PathLike, kind: str, version: int, type: type[Stored]) -> Iterator[Stored]:
    """The content of a margin or matches file. A `ValueError` in the block means it is damaged."""
    from cpb.formats.sources import Source

    command = {"cpb-margins": "calibrate", "cpb-matches": "match"}[kind]
    remedy = f"Give a file that `cpb {command} -o` wrote."
    text = Source.file(Path(path)).text()
    try:
        header = msgspec.json.decode(text, type=_Header)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not a {kind} file ({error}). {remedy}") from None
    if header.format != kind:
        raise DataError(f"{path} is a {header.format} file, not a {kind} file. {remedy}")
    if header.version > version:
        raise DataError(
            f"{path} is from a newer cpb (format version {header.version}; this one reads up to "
            f"{version}). Upgrade cpb, or run `cpb {command}` again with this version."
        )
    try:
        yield msgspec.json.decode(text, type=type)
    except (ValueError, OverflowError, UsageError) as error:
        raise DataError(f"{path} is damaged ({error}). Run `cpb {command}` again.") from None
