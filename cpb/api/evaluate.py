import dataclasses
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

import cpb.render.evaluation  # noqa: F401 (says how the result is shown)
from cpb.api.margins import Margins
from cpb.api.stored import with_margins
from cpb.conformal.coverage import Coverage
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.evaluation.claim import units_of_test_set
from cpb.evaluation.result import Evaluation, find_coverage, summarise_coverage
from cpb.evaluation.runs import Run, Runs
from cpb.io.inputs import Input, name_of
from cpb.io.joining.loading import dataset, join, open_truth
from cpb.io.joining.truth import Truth
from cpb.settings.combined import Settings
from cpb.settings.config import resolve
from cpb.support.errors import UsageError
from cpb.support.paths import PathLike

log = logging.getLogger("cpb")

# One input, or (name, input) pairs. Detections files that share a name are runs of one model.
Named = Input | Sequence[tuple[str, Input]]


class RunDetails(NamedTuple):
    run: Run
    data: Dataset
    coverage: Coverage
    units: Units


def evaluate(
    gt: Input,
    dt: Input,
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
    return Runs.of([one.run for one in evaluate_each(paired_files(gt, dt), settings, loaded)])


def named_inputs(dt: Named) -> list[tuple[str, Input]]:
    return list(dt) if _is_named(dt) else [(name_of(dt, "detections"), dt)]


def _is_named(given: Named) -> bool:
    """Whether this is a list of (name, input) pairs, and not a list of records or images."""
    return isinstance(given, list | tuple) and bool(given) and isinstance(given[0], tuple)


def paired_files(gt: Named, dt: Named) -> list[tuple[str, Input, Input]]:
    """Each detections file with its name and its truth."""
    found = named_inputs(dt)
    if not _is_named(gt):
        return [(name, gt, path) for name, path in found]
    truths = dict(gt)
    if len(truths) < len(gt) or truths.keys() != {name for name, _ in found}:
        raise UsageError(
            "Give one --gt for all detections, or one --gt name=path for each name of --dt. "
            f"--gt has {[name for name, _ in gt]} and --dt has {[name for name, _ in found]}."
        )
    return [(name, truths[name], path) for name, path in found]


def evaluate_each(
    named: list[tuple[str, Input, Input]], settings: Settings, margins: Margins | None
) -> Iterator[RunDetails]:
    floor = -math.inf if settings.ap else min(settings.threshold, settings.confidence_floor)
    truth = truth_path = None
    for name, gt, dt in named:
        if truth is None or gt is not truth_path:
            truth, truth_path = open_truth(gt, settings), gt
        data = _dataset(truth, dt, settings, floor, margins)
        if margins is None and data.detections.shipped is not None:
            raise UsageError(
                f"{name_of(dt, 'detections')} was written by `cpb apply`. Give the margin file "
                "that made it with --margins, so that its threshold and target are known."
            )
        coverage = find_coverage(data, settings, margins)
        units = units_of_test_set(data, settings, margins)
        result = summarise_coverage(data, coverage, units, settings, margins, len(named))
        yield RunDetails(Run(name, name_of(dt, "detections"), result), data, coverage, units)


def _dataset(
    truth: Truth, dt: Input, settings: Settings, floor: float, margins: Margins | None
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
        settings = dataclasses.replace(settings, dt_index=index)
    joined = join(truth, dt, settings, floor, margins.settings.image_size)
    if settings.box_format != margins.settings.box_format:
        joined.file.convention.check_box_format(settings.box_format, joined.file.label)
    data, keys = dataset(joined, settings, classes), joined.file.listing.class_keys
    here, in_apply = (
        t.labels_of(keys, settings) for t in (data.classes, joined.index.classes(known))
    )
    if ((here != in_apply) & (here >= 0) & (here < len(known.names))).any():
        log.warning(
            f"The class ids of {joined.file.label} mean other classes here than in the "
            "calibration. `cpb apply` will misread them unless it is given --dt-index "
            f"{truth.file.label}."
        )
    return data
