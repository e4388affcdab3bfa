import logging
import math
from collections.abc import Iterator, Sequence
from os import PathLike as OsPath
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from cpb.config import resolve
from cpb.conformal.coverage import Coverage
from cpb.conformal.margins import Margins
from cpb.dataset import Dataset
from cpb.errors import UsageError
from cpb.evaluation.claim import units_of_test_set
from cpb.evaluation.result import Evaluation, find_coverage, summarise_coverage
from cpb.evaluation.runs import Run, Runs
from cpb.files import PathLike
from cpb.inputs.loading import dataset, join, open_truth
from cpb.inputs.truth import Truth
from cpb.operations.stored import with_margins
from cpb.settings import Settings
from cpb.units import Units

log = logging.getLogger("cpb")

# One path, or (name, path) pairs. Detections files that share a name are runs of one model.
Named = PathLike | Sequence[tuple[str, PathLike]]


class Evaluated(NamedTuple):
    run: Run
    data: Dataset
    coverage: Coverage
    units: Units


def evaluate(
    gt: PathLike,
    dt: PathLike,
    margins: Margins | PathLike | None = None,
    *,
    config: PathLike | None = None,
    **options: Any,
) -> Evaluation:
    """Measure coverage, excess area and confidence. Without `margins`, of the raw detections."""
    return evaluate_runs(gt, dt, margins, config=config, **options).runs[0].evaluation


def evaluate_runs(
    gt: Named,
    dt: Named,
    margins: Margins | PathLike | None = None,
    *,
    config: PathLike | None = None,
    **options: Any,
) -> Runs:
    """Evaluate several detections files, against one truth or against one for each name."""
    if margins is None:
        loaded, settings = None, resolve("evaluate", options, config)[0]
    else:
        loaded, settings = with_margins("evaluate", margins, options, config)
    return Runs.of([one.run for one in evaluated(paired_files(gt, dt), settings, loaded)])


def paired_files(gt: Named, dt: Named) -> list[tuple[str, PathLike, PathLike]]:
    """Each detections file with its name and its truth."""
    found = [(str(dt), dt)] if isinstance(dt, str | OsPath) else list(dt)
    if isinstance(gt, str | OsPath):
        return [(name, gt, path) for name, path in found]
    truths = dict(gt)
    if len(truths) < len(gt) or truths.keys() != {name for name, _ in found}:
        raise UsageError(
            "Give one --gt for all detections, or one --gt name=path for each name of --dt. "
            f"--gt has {[name for name, _ in gt]} and --dt has {[name for name, _ in found]}."
        )
    return [(name, truths[name], path) for name, path in found]


def evaluated(
    named: list[tuple[str, PathLike, PathLike]], settings: Settings, margins: Margins | None
) -> Iterator[Evaluated]:
    floor = -math.inf if settings.ap else min(settings.threshold, settings.confidence_floor)
    truth = truth_path = None
    for name, gt, dt in named:
        if truth is None or gt != truth_path:
            truth, truth_path = open_truth(gt, settings), gt
        data = _dataset(truth, dt, settings, floor, margins)
        if margins is None and data.detections.shipped is not None:
            raise UsageError(
                f"{dt} was written by `cpb apply`. Give the margin file that made it with "
                "--margins, so that its threshold and target are known."
            )
        coverage = find_coverage(data, settings, margins)
        units = units_of_test_set(data, settings, margins)
        result = summarise_coverage(data, coverage, units, settings, margins, len(named))
        yield Evaluated(Run(name, str(dt), result), data, coverage, units)


def _dataset(
    truth: Truth, dt: PathLike, settings: Settings, floor: float, margins: Margins | None
) -> Dataset:
    """With `margins`, under the margin file's labels."""
    if margins is None:
        joined = join(truth, dt, settings, floor)
        joined.file.convention.check_box_format(settings.box_format, joined.file.label)
        return dataset(joined, settings, truth.classes().chosen(settings))
    known, index = margins.classes, margins.settings.dt_index
    classes = truth.classes().aligned_to(known, bool(settings.classes))
    if index or not classes.ids:
        classes = replace(classes, ids=known.ids)
    # Without ids in the truth, the calibration's index is all there is. It joins by name, so one
    # that is out of date finds no image.
    if index and truth.file.is_bdd and settings.dt_index is None and Path(index).is_file():
        settings = replace(settings, dt_index=index)
    joined = join(truth, dt, settings, floor, margins.settings.image_size)
    if settings.box_format != margins.settings.box_format:
        joined.file.convention.check_box_format(settings.box_format, joined.file.label)
    data, keys = dataset(joined, settings, classes), joined.file.listing.class_keys
    here, in_apply = (
        t.labels_of(keys, settings) for t in (data.classes, joined.index.classes(known))
    )
    if ((here != in_apply) & (here >= 0) & (here < len(known.names))).any():
        log.warning(
            f"The class ids of {dt} mean other classes here than in the calibration. `cpb apply` "
            f"will misread them unless it is given --dt-index {truth.file.label}."
        )
    return data
