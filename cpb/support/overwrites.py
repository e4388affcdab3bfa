"""Refusing, before any work is done, outputs that would destroy an input or each other."""

import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from cpb.support.errors import UsageError
from cpb.support.paths import PathLike, is_stream, real_path, status, walk

_STANDARD_INPUT, _STANDARD_OUTPUT = 0, 1


def refuse_overwrites(
    inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None]
) -> None:
    """Check all of a command's outputs against all of its inputs, and against each other.

    An input may be a folder: no output may lie in it, or in a folder that it links to. Files are
    compared by what they are, not by their names. "-" is standard input or output, and None, for
    an option that was not given, is skipped.
    """
    sources = [source for source in inputs if source is not None]
    targets = [target for target in outputs if target is not None]
    if not targets:
        return
    places = _distinct_places(targets)
    existing = {_file_identity(target, _STANDARD_OUTPUT): target for target in targets}
    existing.pop(None, None)

    def refuse_if_overwritten(source: PathLike) -> None:
        if existing and (identity := _file_identity(source, _STANDARD_INPUT)) in existing:
            name = "on standard input" if str(source) == "-" else source
            raise UsageError(
                f"The output {existing[identity]} would overwrite the input {name}. "
                "Choose another place for it."
            )

    input_folders: dict[Path, Path] = {}
    for source in sources:
        refuse_if_overwritten(source)
        for folder, names in _folders_of(source):
            input_folders[real_path(folder)] = folder
            for name in names if existing else ():
                refuse_if_overwritten(folder / name)
    for place, target in places.items() if input_folders else ():
        for enclosing in filter(input_folders.__contains__, (place, *place.parents)):
            raise UsageError(
                f"The output {target} lies in the input folder {input_folders[enclosing]}, where "
                "it could overwrite an input or be read as one. Choose a place outside it."
            )


def _distinct_places(outputs: list[PathLike]) -> dict[Path, PathLike]:
    """Each output that is a file or a folder, under its real path."""
    places: dict[Path, PathLike] = {}
    for output in outputs:
        if str(output) == "-" or is_stream(output):
            continue
        if (place := real_path(output)) in places:
            raise UsageError(
                f"The outputs {places[place]} and {output} are the same file, so one would "
                "overwrite the other. Choose another place for one of them."
            )
        places[place] = output
    return places


def _file_identity(path: PathLike, standard_stream: int) -> tuple[int, int] | None:
    """The device and inode of a regular file. Pipes and terminals hold nothing to overwrite."""
    found = status(standard_stream if str(path) == "-" else path)
    return (found.st_dev, found.st_ino) if found and stat.S_ISREG(found.st_mode) else None


def _folders_of(source: PathLike) -> Iterator[tuple[Path, list[str]]]:
    with suppress(OSError):  # what cannot be listed is reported when it is read
        if str(source) != "-" and Path(source).is_dir():
            yield from walk(Path(source))
