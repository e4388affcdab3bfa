import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import cpb.render.files  # noqa: F401 (says how the result is shown)
from cpb.api.margins import Margins
from cpb.api.stored import with_margins
from cpb.batch.enlarger import Enlarger
from cpb.batch.planning import is_pattern, plan
from cpb.batch.result import ApplyResult
from cpb.batch.runs import Batch, FileOutcome
from cpb.io.edits import ApplyCounts
from cpb.io.formats.format import Location
from cpb.io.formats.registry import edit_standard_input, format_of
from cpb.io.joining.index import Index
from cpb.io.sources import standard_input
from cpb.support import files
from cpb.support.errors import DataError
from cpb.support.overwrites import refuse_overwrites
from cpb.support.paths import PathLike
from cpb.support.text import listed

log = logging.getLogger("cpb")


def apply(
    margins: Margins | PathLike,
    dt: PathLike | Sequence[PathLike],
    output: PathLike,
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
    """
    loaded, settings = with_margins("apply", margins, options, config)
    names = [str(dt)] if isinstance(dt, str) or not isinstance(dt, Sequence) else [*map(str, dt)]
    others = [None if isinstance(margins, Margins) else margins, config, settings.dt_index]
    enlarger, target = Enlarger(loaded, settings, Index.of(settings)), Path(output)
    into_folder = target.is_dir() or str(output).endswith("/") or scheduler is not None
    if len(names) != 1 or is_pattern(names[0]) or Path(names[0]).is_dir() or into_folder:
        jobs = plan(names, target, others)
        batch = Batch.of(enlarger, target.absolute())
        done = list(progress(batch.run(jobs, scheduler), len(jobs)))
    else:
        refuse_overwrites([*others, *names], [output])
        done = [FileOutcome(Path(names[0]), _apply_to_file(enlarger, names[0], str(output)))]
    counts = ApplyCounts().add(*(one.counts for one in done))
    rest = counts.not_enlarged
    if not counts.enlarged and rest.get("of_unselected_classes"):
        log.warning(f"No detection is of the selected classes: {listed(loaded.classes.names)}.")
    return ApplyResult(
        str(output),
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
    if output != "-":
        files.write(output, pieces)
    elif sys.stdout is None:
        raise DataError("Standard output is closed. Name a file with -o.")
    else:
        files.write_promptly(sys.stdout.buffer, pieces)
    return counts
