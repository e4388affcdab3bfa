"""Finding what a path means when it was written on another machine, or for another folder."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from cpb.support.errors import DataError
from cpb.support.paths import absolute_path
from cpb.support.text import listed

_FOLDERS_UP = 3
_FOLDERS_DOWN = 5
SPLIT_NAME = re.compile(r"(?i)train|val|test")
# Outside the project, an ending as short as valid/images could be any other project's.
_LEAST_PARTS_OUTSIDE = 3


def join_written(root: str, entry: str) -> str:
    """`entry` under `root` unless it is absolute, for paths of any system, with forward slashes."""
    is_alone = not root or PureWindowsPath(entry).anchor
    return (entry if is_alone else f"{root}/{entry}").replace("\\", "/")


def find_near(written: str, folder: Path, is_wanted: Callable[[Path], bool]) -> Path | None:
    """The place that `written` names from `folder`, or else the nearest that ends as it does."""
    folder = absolute_path(folder)
    endings = _endings(written)
    places = [
        absolute_path(folder / os.path.expanduser(written)),  # noqa: PTH111 (never raises)
        *(folder.joinpath(*ending) for ending in endings),
        *(above.joinpath(*ending) for ending in endings for above in folder.parents[:_FOLDERS_UP]),
        absolute_path(written),
    ]
    if place := next(filter(is_wanted, places), None):
        return place
    long_endings = [ending for ending in endings if len(ending) >= _LEAST_PARTS_OUTSIDE]
    return _search_below(folder, endings, is_wanted) or _search_below(
        folder.parent, long_endings, is_wanted
    )


def _endings(written: str) -> list[tuple[str, ...]]:
    """The path without more and more of its first folders, as long as it still names its split."""
    parts = [part for part in written.split("/") if part not in ("", ".", "..")]
    endings = [tuple(parts[start:]) for start in range(len(parts))]
    if len(parts) > 1 and parts[-1].lower() == "images" and SPLIT_NAME.match(parts[-2]):
        endings.pop()
    return endings


def _search_below(
    top: Path, endings: list[tuple[str, ...]], is_wanted: Callable[[Path], bool]
) -> Path | None:
    """Letter case makes no difference here, as on the system that may have written the path."""
    if not endings:
        return None
    last = endings[0][-1]
    places = [place for place in _entries_below(top) if place.name.lower() == last.lower()]
    for ending in endings:
        suffix = "/" + "/".join(ending).lower()
        found = [p for p in places if p.as_posix().lower().endswith(suffix) and is_wanted(p)]
        if len(found) > 1:
            raise DataError(
                f"The project's path that ends in {'/'.join(ending)} could be "
                f"{listed(map(shown, found), 4)}. Correct the path, or give the folder of labels "
                "as --gt."
            )
        if found:
            return found[0]
    return None


def _entries_below(top: Path, depth: int = _FOLDERS_DOWN) -> Iterator[Path]:
    """The folders and text files below `top`, without hidden ones and without following links."""
    with suppress(OSError), os.scandir(top) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            is_folder = entry.is_dir(follow_symlinks=False) and not entry.name.startswith(".")
            if is_folder or entry.name.endswith(".txt"):
                yield Path(entry)
            if is_folder and depth > 1:
                yield from _entries_below(Path(entry), depth - 1)


def shown(path: Path) -> str:
    """A path for a message: from the current folder, if it is below that."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
