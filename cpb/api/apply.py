import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

import cpb.render.files  # noqa: F401 (says how the result is shown)
from cpb.api.margins import Margins
from cpb.api.stored import with_margins
from cpb.batch.enlarger import Enlarger
from cpb.batch.planning import is_pattern, plan
from cpb.batch.result import AppliedInMemory, ApplyResult
from cpb.batch.runs import Batch, FileOutcome
from cpb.io.edits import ApplyCounts, checked_at_end
from cpb.io.formats.format import Location
from cpb.io.formats.registry import edit_standard_input, format_of, memory_format_of
from cpb.io.inputs import Input, path_of
from cpb.io.joining.index import Index
from cpb.io.sources import standard_input
from cpb.support import files
from cpb.support.errors import DataError, UsageError
from cpb.support.overwrites import refuse_overwrites
from cpb.support.paths import PathLike
from cpb.support.text import listed

log = logging.getLogger("cpb")


def apply(
    margins: Margins | PathLike,
    dt: Input | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    scheduler: str | None = None,
    progress: Callable[[Iterable[FileOutcome], int], Iterable[FileOutcome]] = lambda done, total: (
        done
    ),
    config: PathLike | None = None,
    **options: Any,
) -> ApplyResult:
    """Write conformalized detections in the input's own format.

    Several files, a folder or a glob are mirrored into the folder `output`. There a bad file does
    not raise: it is listed under `failed`. "-" stands for standard input or output.

    Detections in memory come back under the result's `detections`, and need no `output`.
    """
    loaded, settings = with_margins("apply", margins, options, config)
    others = [path_of(margins), config, settings.dt_index]
    enlarger, names = Enlarger(loaded, settings, Index.of(settings)), _as_paths(dt, output)
    if names is None:
        if scheduler is not None:
            raise UsageError("A cluster takes files. Leave out scheduler= for data in memory.")
        files.protect(others, output)
        return _apply_in_memory(enlarger, dt, output)
    if output is None:
        raise UsageError("Say where to write: `apply` needs an output for files.")
    target = Path(output)
    into_folder = target.is_dir() or str(output).endswith("/") or scheduler is not None
    if len(names) != 1 or is_pattern(names[0]) or Path(names[0]).is_dir() or into_folder:
        jobs = plan(names, target, others)
        batch = Batch.of(enlarger, target.absolute())
        done = list(progress(batch.run(jobs, scheduler), len(jobs)))
    else:
        refuse_overwrites([*others, *names], [output])
        done = [FileOutcome(Path(names[0]), _apply_to_file(enlarger, names[0], str(output)))]
    return _summarise(enlarger, done, str(output))


def _as_paths(dt: Input, output: PathLike | None) -> list[str] | None:
    """None for detections in memory."""
    items = dt if isinstance(dt, list | tuple) else [dt]
    if not items:  # no detections; or, if the output is a folder, a search that found no file
        return None if output is None or Path(output).suffix else []
    return [*map(str, items)] if all(map(path_of, items)) else None


def _apply_in_memory(enlarger: Enlarger, data: Input, output: PathLike | None) -> AppliedInMemory:
    format, counts = memory_format_of(data), ApplyCounts()
    detections = format.edit(data, enlarger, counts)
    enlarger.check_whole(counts, "The input")
    if output is not None:
        format.save(detections, Path(output))
    result = _summarise(enlarger, [FileOutcome(Path(), counts)], str(output or "memory"))
    return AppliedInMemory(**asdict(result), detections=detections)


def _summarise(enlarger: Enlarger, done: list[FileOutcome], output: str) -> ApplyResult:
    settings, classes = enlarger.settings, enlarger.margins.classes
    counts = ApplyCounts().add(*(one.counts for one in done))
    rest = counts.not_enlarged
    if not counts.enlarged and rest.get("of_unselected_classes"):
        log.warning(f"No detection is of the selected classes: {listed(classes.names)}.")
    return ApplyResult(
        output,
        counts.enlarged,
        counts.without_own_guarantee,
        counts.rescaled,
        {} if settings.keep_rest else rest,
        rest if settings.keep_rest else {},
        len(done),
        sum(one.was_up_to_date for one in done),
        dict(sorted((str(one.source), one.error) for one in done if one.error)),
    )


def _apply_to_file(enlarger: Enlarger, name: str, output: str) -> ApplyCounts:
    if "-" not in (name, output):
        return enlarger.write(Path(name), Path(output))
    counts = ApplyCounts()
    if name == "-":
        pieces = edit_standard_input(standard_input(), enlarger, counts)
    else:
        location = Location(Path(name))
        pieces = format_of(location).edited_bytes(location, enlarger, counts)
    pieces = checked_at_end(pieces, enlarger, counts, "Standard input" if name == "-" else name)
    if output != "-":
        files.write(output, pieces)
    elif sys.stdout is None:
        raise DataError("Standard output is closed. Name a file with -o.")
    else:
        files.write_promptly(sys.stdout.buffer, pieces)
    return counts
