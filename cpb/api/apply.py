import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import cpb.render.files  # noqa: F401 (says how the result is shown)
from cpb.api.margins import Margins
from cpb.api.stored import with_margins
from cpb.batch.enlarger import Enlarger
from cpb.batch.planning import is_pattern, plan
from cpb.batch.result import ApplyResult
from cpb.batch.runs import Batch, Done
from cpb.io.joining.index import Index
from cpb.io.sources import Source, is_zip, standard_input
from cpb.support import files
from cpb.support.errors import DataError, UsageError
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
    progress: Callable[[Iterable[Done], int], Iterable[Done]] = lambda done, total: done,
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
        done = [Done(Path(names[0]), _one_file(enlarger, names[0], str(output)))]
    tally = sum((one.tally for one in done), Counter[str]())
    enlarged, unsure = tally.pop("enlarged", 0), tally.pop("without_own_guarantee", 0)
    rescaled = tally.pop("rescaled", 0)
    if not enlarged and tally["of_unselected_classes"]:
        log.warning(f"No detection is of the selected classes: {listed(loaded.classes.names)}.")
    rest = dict(sorted(tally.items()))
    return ApplyResult(
        str(output),
        enlarged,
        unsure,
        rescaled,
        {} if settings.keep_rest else rest,
        rest if settings.keep_rest else {},
        len(done),
        sum(one.was_up_to_date for one in done),
        dict(sorted((str(one.source), one.error) for one in done if one.error)),
    )


def _one_file(enlarger: Enlarger, name: str, output: str) -> Counter[str]:
    if "-" not in (name, output):
        return enlarger.write(Path(name), Path(output))
    tally: Counter[str] = Counter()
    if name == "-":
        pieces = enlarger.lines(standard_input(), "standard input", tally)
    elif is_zip(Path(name)):
        raise UsageError("A zip cannot go to standard output. Name a file with -o.")
    else:
        pieces = enlarger.pieces(Source.file(Path(name)), tally)
    if output != "-":
        files.write(output, pieces)
    elif sys.stdout is None:
        raise DataError("Standard output is closed. Name a file with -o.")
    else:
        files.write_promptly(sys.stdout.buffer, pieces)
    return tally
