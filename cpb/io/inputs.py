"""What a command can be given as truth or detections."""

import hashlib
import os
from pathlib import Path
from typing import Any

from cpb.io.formats.format import Location
from cpb.io.formats.registry import format_of
from cpb.support import files

Input = Any  # a path, or data in memory of a kind in `formats.registry.MEMORY_FORMATS`


def path_of(given: Input) -> Path | None:
    """None for data in memory."""
    return Path(given) if isinstance(given, str | os.PathLike) else None


def name_of(given: Input, role: str) -> str:
    """What messages and results call an input. `role` is "ground truth" or "detections"."""
    return f"the {role} in memory" if path_of(given) is None else str(given)


def can_read_again(given: Input) -> bool:
    """False for a pipe."""
    path = path_of(given)
    return path is None or path.is_file() or path.is_dir()


def digest_of(given: Input) -> str | None:
    """The SHA-256 of a file; None for a pipe or data in memory.

    For a folder, it is the digest of the lines that `sha256sum` prints for its files, by name.
    """
    path = path_of(given)
    if path is None or not can_read_again(path):
        return None
    if path.is_file():
        return files.digest(path)
    folder = Location(path)
    names = format_of(folder).files_in(folder)
    lines = "".join(f"{files.digest(path / name)}  {name}\n" for name in names)
    return hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()
