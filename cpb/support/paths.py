"""Where a path really leads: through links, `..` and the names of open file descriptors."""

import os
import stat
from collections import deque
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]

_DESCRIPTOR_FOLDERS = ("/dev/fd", "/proc/self/fd", "/proc/thread-self/fd")
_MOST_LINKS = 40  # Linux gives up after as many


def real_path(path: PathLike) -> Path:
    """Like `Path.resolve`, but a link loop is left for whoever opens the path to report."""
    return Path(os.path.realpath(path))


def absolute_path(path: PathLike) -> Path:
    """An absolute path without `..`, in which links keep their own names where they can.

    `link/..` is the folder above the link's target, so the part up to the last `..` is resolved.
    """
    parts = Path(path).absolute().parts
    if ".." not in parts:
        return Path(*parts)
    end = len(parts) - parts[::-1].index("..")
    return real_path(Path(*parts[:end])).joinpath(*parts[end:])


def status(file: PathLike | int) -> os.stat_result | None:
    """`os.stat` of a path or a descriptor, or None if nothing can be reached there."""
    try:
        return os.stat(file)  # noqa: PTH116 (pathlib takes no descriptor)
    except OSError:
        return None


def is_stream(path: PathLike) -> bool:
    """Whether `path` is a pipe or a device, which can be read only once and cannot be replaced."""
    found = status(path)
    return found is not None and not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode))


def named_descriptor(path: PathLike) -> int | None:
    """The file descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    path = Path(path)
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and real_path(path.parent) in map(real_path, _DESCRIPTOR_FOLDERS):
            return int(path.name)
        try:
            path = path.parent / path.readlink()
        except OSError:  # not a link
            break
    return None


def is_standard_output(path: PathLike) -> bool:
    """Whether what is written to `path` would mix with what is printed."""
    if str(path) == "-" or named_descriptor(path) == 1:
        return True
    named, printed = status(path), status(1)
    if named is None or printed is None or stat.S_ISCHR(named.st_mode):  # such as /dev/null
        return False
    return os.path.samestat(named, printed)


def walk(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """`top` and each folder below it that is not hidden, with the names of its files.

    Links are followed, to each folder once. They come last, so a folder that can also be reached
    without a link goes by its own name.
    """
    folders, links, seen = deque([top]), deque[Path](), set()
    while folders or links:
        folder = (folders or links).popleft()
        if (real := real_path(folder)) in seen:
            continue
        seen.add(real)
        names = []
        with os.scandir(folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                # Unlike the entry's own test, this one does not raise on a link loop.
                is_folder = Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()
                if not is_folder:
                    names.append(entry.name)
                elif not entry.name.startswith("."):
                    (links if entry.is_symlink() else folders).append(Path(entry))
        yield folder, names
