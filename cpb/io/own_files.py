"""What margin and matches files share: a name for their kind, and a version."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from cpb.io.sources import Source
from cpb.support.errors import DataError, UsageError
from cpb.support.paths import PathLike

Stored = TypeVar("Stored")


class _Header(msgspec.Struct):
    format: str
    version: int


@contextmanager
def open_versioned(
    path: PathLike, kind: str, version: int, type: type[Stored], strict: bool = True
) -> Iterator[Stored]:
    """The content of a margin or matches file. A `ValueError` in the block means it is damaged.

    Unless `strict`, 1.0 and "1" may stand for 1, and the caller must look out for "nan".
    """
    command = {"cpb-margins": "calibrate", "cpb-matches": "match"}[kind]
    remedy = f"Give a file that `cpb {command} -o` wrote."
    text = Source.file(Path(path)).text()
    if not len(text):
        raise DataError(f"{path} is empty. Run `cpb {command}` again.")
    try:
        header = msgspec.json.decode(text, type=_Header, strict=False)
    except (ValueError, RecursionError) as error:
        if text.find(f'"{kind}"'.encode(), 0) >= 0:
            raise DataError(f"{path} is damaged ({error}). Run `cpb {command}` again.") from None
        raise DataError(f"{path} is not a {kind} file ({error}). {remedy}") from None
    if header.format != kind:
        raise DataError(f"{path} is a {header.format} file, not a {kind} file. {remedy}")
    if header.version > version:
        raise DataError(
            f"{path} is from a newer cpb (format version {header.version}; this one reads up to "
            f"{version}). Upgrade cpb, or run `cpb {command}` again with this version."
        )
    try:
        yield msgspec.json.decode(text, type=type, strict=strict)
    except (ValueError, OverflowError, UsageError) as error:
        raise DataError(f"{path} is damaged ({error}). Run `cpb {command}` again.") from None
