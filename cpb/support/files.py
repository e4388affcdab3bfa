"""Writing files whole or not at all."""

import errno
import gzip
import hashlib
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

from cpb.support.drafts import draft_of
from cpb.support.errors import DataError, UsageError
from cpb.support.overwrites import refuse_overwrites
from cpb.support.paths import PathLike, is_stream, named_descriptor, real_path


class _ForwardOnly(io.FileIO):
    """A descriptor that may have been opened to append, where going back would garble a zip."""

    def seekable(self) -> bool:
        return False


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete.

    A pipe, a device or a name such as /dev/stdout is written to directly.
    """
    try:
        with _open_output(path, durable) as stream:
            yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = "it is not open for writing" if error.errno == errno.EBADF else error.strerror
        raise DataError(
            f"Cannot write {path}: {cause}. Mend that, or choose another place with -o."
        ) from None


def _open_output(path: Path, durable: bool) -> AbstractContextManager[IO[bytes]]:
    if (descriptor := named_descriptor(path)) is not None:
        # Opening the name again would empty the file that the shell opened with >>.
        return io.BufferedWriter(_ForwardOnly(descriptor, "w", closefd=False))
    target = real_path(path)
    if is_stream(path) or path.is_dir() or target.is_symlink():  # the last two fail, and say why
        return path.open("wb")
    if not os.path.lexists(target.parent):
        target.parent.mkdir(parents=True, exist_ok=True)
    return draft_of(target, durable)


def write(path: PathLike, pieces: Iterable[bytes], durable: bool = True) -> None:
    """Write atomically, compressed if the name ends in .gz."""
    with replacing(Path(path), durable) as stream:
        if Path(path).suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                packed.writelines(pieces)
        else:
            write_promptly(stream, pieces)


def write_promptly(stream: IO[bytes], pieces: Iterable[bytes]) -> None:
    """Pass each piece on at once: the reader of a pipe may be waiting for it."""
    for piece in pieces:
        stream.write(piece)
        stream.flush()


def digest(path: Path) -> str:
    """The SHA-256 of a file."""
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def protect(inputs: Iterable[PathLike | None], output: PathLike | None) -> None:
    """`protect_all` for a command with one output."""
    protect_all(inputs, [output])


def protect_all(inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None]) -> None:
    """Refuse outputs that would overwrite an input or each other, or that lie in an input folder.

    For the commands that do not take "-" for standard output. None is skipped.
    """
    outputs = list(outputs)
    if "-" in map(str, outputs):
        raise UsageError("Only `cpb apply` writes to standard output. Name a file with -o.")
    refuse_overwrites(inputs, outputs)
