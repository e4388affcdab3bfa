import math
from collections.abc import Iterator, Sequence
from os import PathLike as OsPath
from typing import Any, NamedTuple

from cpb.config import resolve
from cpb.conformal.margins import Margins
from cpb.dataset import Dataset
from cpb.errors import UsageError
from cpb.evaluation.judgement import Judgement
from cpb.evaluation.result import Evaluation, evaluation, judge
from cpb.evaluation.runs import Run, Runs
from cpb.files import PathLike
from cpb.inputs.loading import dataset, join, open_truth
from cpb.operations.stored import with_margins
from cpb.settings import Settings

# One path, or (name, path) pairs. Detections files that share a name are runs of one model.
Named = PathLike | Sequence[tuple[str, PathLike]]


class Evaluated(NamedTuple):
    run: Run
    data: Dataset
    judgement: Judgement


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
    known = margins.classes if margins else None
    truth = truth_path = None
    for name, gt, dt in named:
        if truth is None or gt != truth_path:
            truth, truth_path = open_truth(gt, settings), gt
        data = dataset(join(truth, dt, settings, floor), settings, known)
        if margins is None and data.detections.shipped is not None:
            raise UsageError(
                f"{dt} was written by `cpb apply`. Give the margin file that made it with "
                "--margins, so that its threshold and target are known."
            )
        judgement = judge(data, settings, margins)
        result = evaluation(data, judgement, settings, margins, len(named))
        yield Evaluated(Run(name, str(dt), result), data, judgement)
