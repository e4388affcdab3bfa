"""From the paths, folders and globs of a batch to its files and their places in the output."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cpb.io.formats.format import Location
from cpb.io.formats.registry import batch_files
from cpb.support.errors import DataError, UsageError
from cpb.support.overwrites import refuse_overwrites
from cpb.support.paths import PathLike, absolute_path, is_stream, named_descriptor, real_path, walk


class Job(NamedTuple):
    source: Path
    name: str  # its path within the output folder


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[") and not os.path.lexists(name)


def plan(names: Sequence[str], output: Path, other_inputs: Iterable[PathLike | None]) -> list[Job]:
    """The files that `names` stand for, placed as they are below the folder that they share."""
    if not names or "-" in (*names, str(output)) or (output.exists() and not output.is_dir()):
        raise UsageError("A batch takes files, folders or globs, and -o names a folder for it.")
    roots, folders, sources = [], [], []
    for name in names:
        root, hits = _root_and_hits(name)
        found = []
        for hit in hits:
            if hit.is_dir():
                folders.append(hit)
                found += [hit / inner for inner in batch_files(Location(hit))]
            else:
                found.append(hit)
        if not found:
            raise DataError(
                f"{name} matches no .json, .csv or other detections file. Check the path."
            )
        # A glob leaves its own root if it has `..` after a wildcard.
        roots += [root, *(hit.parent for hit in hits if ".." in name and hit != root)]
        sources += found
    root = _shared_folder(roots)
    jobs = [
        Job(source, source.relative_to(root).as_posix()) for source in _drop_duplicates(sources)
    ]
    refuse_overwrites(
        [*other_inputs, *folders, *(job.source for job in jobs)],
        [output, *(output / job.name for job in jobs)],
    )
    return jobs


def _root_and_hits(name: str) -> tuple[Path, list[Path]]:
    """The folder that a name's files are placed from, and the files and folders that it names."""
    if is_pattern(name):
        pattern = Path(name).absolute()
        root = next(parent for parent in pattern.parents if parent.is_dir())
        hits = _expand_glob(root, pattern.relative_to(root).parts)
        return absolute_path(root), sorted(map(absolute_path, hits))
    if is_stream(name) or named_descriptor(name) is not None:
        raise UsageError(
            f"{name} is a pipe or a device, and a batch needs files that it can name and read "
            "again. Save it to a file, or give it alone and name a file with -o."
        )
    path = absolute_path(name)
    return path if path.is_dir() else path.parent, [path]


def _expand_glob(folder: Path, parts: tuple[str, ...]) -> Iterator[Path]:
    """As `glob` does, except that `**` enters each folder once, and so ends on looping links."""
    if not parts:
        yield folder
    elif not folder.is_dir():
        return
    elif parts[0] != "**":
        for name in glob.glob(parts[0], root_dir=folder):  # noqa: PTH207 (skips hidden files)
            yield from _expand_glob(folder / name, parts[1:])
    else:
        for below, _ in walk(folder):
            yield from _expand_glob(below, parts[1:])


def _shared_folder(folders: list[Path]) -> Path:
    try:
        return Path(os.path.commonpath(folders))
    except ValueError:
        raise UsageError(
            "The inputs are on different drives, so they share no folder to mirror. "
            "Run one batch for each drive."
        ) from None


def _drop_duplicates(sources: list[Path]) -> list[Path]:
    """A file that is reached both through a linked folder and directly keeps its direct name."""
    real_folder = cache(real_path)

    def links_above(path: Path) -> int:
        return sum(parent.is_symlink() for parent in path.parents)

    chosen: dict[tuple[Path, str], Path] = {}
    for source in sources:
        key = real_folder(source.parent), source.name
        chosen[key] = min(chosen[key], source, key=links_above) if key in chosen else source
    return list(chosen.values())
