import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cpb.render.evaluation  # noqa: F401 (says how the result is shown)
from cpb.api.margins import Margins
from cpb.api.stored import with_margins
from cpb.conformal.coverage import Coverage
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.evaluation.claim import units_of_test_set
from cpb.evaluation.result import Evaluation, evaluate_coverage, find_coverage
from cpb.evaluation.runs import Run, Runs
from cpb.io.inputs import Input, name_of
from cpb.io.joining.evaluated import load_for_evaluation
from cpb.io.joining.loading import open_truth
from cpb.settings.combined import Settings
from cpb.settings.config import resolve
from cpb.support.errors import UsageError
from cpb.support.paths import PathLike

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
        data = load_for_evaluation(truth, dt, settings, floor, margins)
        if margins is None and data.detections.shipped is not None:
            raise UsageError(
                f"{name_of(dt, 'detections')} was written by `cpb apply`. Give the margin file "
                "that made it with --margins, so that its threshold and target are known."
            )
        coverage = find_coverage(data, settings, margins)
        units = units_of_test_set(data, settings, margins)
        result = evaluate_coverage(data, coverage, units, settings, margins, len(named))
        yield RunDetails(Run(name, name_of(dt, "detections"), result), data, coverage, units)
