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
    Likewise for a file that points to others, as data.yaml does: for it, and then for those.
    """
    path = path_of(given)
    if path is None or not can_read_again(path):
        return None
    location = Location(path)
    if path.is_dir():
        roles = (location, Location(path, is_truth=True))  # they may read different files
        names = {name for folder in roles for name in format_of(folder).files_in(folder)}
        members = [(path / name, name) for name in sorted(names)]
    elif others := format_of(location).files_named_by(location):
        members = [(member, member.name) for member in (path, *others)]
    else:
        return files.digest(path)
    lines = "".join(f"{files.digest(member)}  {name}\n" for member, name in members)
    return hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()
