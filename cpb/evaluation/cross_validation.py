"""How well a calibration works, from its own data: no box is judged by margins that saw it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from cpb.conformal.calibration import fit_score_calibrator
from cpb.conformal.coverage import Coverage
from cpb.conformal.levels import LEVELS
from cpb.conformal.levels.refusal import Refusal
from cpb.conformal.margins import Margins
from cpb.conformal.rule import Enlarged
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.evaluation.claim import Claim
from cpb.evaluation.result import Evaluation, summarise_coverage
from cpb.matching.labelled import Labelled
from cpb.settings.combined import Settings
from cpb.support.arrays import Floats, Ints, Mask, rows_by_value
from cpb.support.errors import UnsupportedError
from cpb.support.parallel import in_processes
from cpb.support.progress import with_progress_if_slow

FOLDS = 10
MOST_VIDEOS_LEFT_OUT_SINGLY = 30
_LEAST_OBJECTS_FOR_PROCESSES = 20_000


class LeftOutVideo(Struct):
    name: str
    observed: float | None  # the promised coverage; at level coordinate, of the weakest side
    n: int
    detected: float


class CrossValidation(Evaluation, kw_only=True):
    folds: int
    videos: list[LeftOutVideo]  # if each was left out in turn
    # A fold has less data. Where that is too little for alpha, the largest that a fold had to use.
    fold_alpha: float | None


class HeldOut(NamedTuple):
    result: CrossValidation
    coverage: Coverage


class _Fold(NamedTuple):
    """What margins from the other folds make of one fold's detections."""

    rows: Ints
    kept: Mask
    boxes: Enlarged
    scores: Floats | None  # recalibrated
    alpha: float


def are_few_videos(units: Units) -> bool:
    return not units.are_small and 2 <= units.count <= MOST_VIDEOS_LEFT_OUT_SINGLY


def cross_validate(data: Dataset, units: Units, settings: Settings, margins: Margins) -> HeldOut:
    """Repeat the whole calibration without each fold. `settings` are those that were asked for."""
    independent = units.independent
    by_video = are_few_videos(independent)
    if not by_video and (independent.count < 2 or not independent.are_small):
        independent = units  # one video, or many whose images were asked to count singly
    fold_of_image = _assign_folds(independent, by_video, settings.seed)
    labelled = Labelled(data.above(settings.threshold), settings)
    if LEVELS[settings.level].item == "pair":
        labelled.pair_now()

    def hold_out(fold: int) -> _Fold:
        return _calibrate_without(fold_of_image == fold, data, labelled, units, settings)

    numbers = range(int(fold_of_image.max()) + 1)
    is_large = len(data.objects) >= _LEAST_OBJECTS_FOR_PROCESSES
    each = in_processes(hold_out, numbers) if is_large else map(hold_out, numbers)
    folds = list(with_progress_if_slow(each, len(numbers), "Cross-validating"))
    data, coverage = _join_folds(folds, data, margins)
    claim = Claim(coverage, units, independent, margins)
    judging = replace(margins.settings, slice=settings.slice)
    result = summarise_coverage(data, claim, judging, margins)
    loosest = max(fold.alpha for fold in folds)
    return HeldOut(
        CrossValidation(
            **asdict(result),
            folds=len(folds),
            videos=_videos(claim, independent) if by_video else [],
            fold_alpha=loosest if loosest > settings.alpha else None,
        ),
        coverage,
    )


def _assign_folds(units: Units, one_each: bool, seed: int) -> Ints:
    unit = np.unique(units.in_fixed_order(), return_inverse=True)[1]
    if one_each:
        return unit
    folds: Ints = np.random.default_rng([seed, 3]).permutation(units.count)[unit] % FOLDS
    return folds


def _calibrate_without(
    held_out: Mask, data: Dataset, labelled: Labelled, units: Units, settings: Settings
) -> _Fold:
    level, rest = LEVELS[settings.level], labelled.on_images(~held_out)
    try:
        calibration = level.calibrate(rest, units, settings)
    except UnsupportedError as refusal:
        if not isinstance(refusal, Refusal) or refusal.least_alpha is None:
            raise UnsupportedError(
                "The margins cannot be cross-validated, as too little data is left when a part "
                f"is held out. Leave --report out, or label more. Without one part: {refusal}"
            ) from None
        looser = replace(settings, alpha=refusal.least_alpha)
        return _calibrate_without(held_out, data, labelled, units, looser)
    rows = np.flatnonzero(held_out[data.detections.image])
    found = data.detections[rows]
    kept = found.scores >= calibration.score_threshold
    boxes = calibration.rule.enlarge(found[kept], data.images.sizes[found.image[kept]])
    chosen = replace(settings, score_threshold=calibration.score_threshold)
    calibrator = fit_score_calibrator(data.on_images(~held_out), chosen)
    scores = None if calibrator is None else calibrator.apply(found.scores, found.label)
    return _Fold(rows, kept, boxes, scores, settings.alpha)


def _join_folds(folds: list[_Fold], data: Dataset, margins: Margins) -> tuple[Dataset, Coverage]:
    """The data with its held-out scores, and what the held-out boxes cover."""
    order = np.argsort(np.concatenate([fold.rows for fold in folds]))
    kept = np.concatenate([fold.kept for fold in folds])[order]
    found = data.detections
    scores = [fold.scores for fold in folds if fold.scores is not None]
    found = replace(
        found, shipped=None, shipped_score=np.concatenate(scores)[order] if scores else None
    )
    left_out = data.above(margins.settings.threshold).left_out
    judged = replace(data, detections=found[kept], left_out=left_out)
    kept_order = np.argsort(np.concatenate([fold.rows[fold.kept] for fold in folds]))
    boxes = Enlarged.join([fold.boxes for fold in folds]).take(kept_order)
    settings = margins.settings
    coverage = Coverage(Labelled(judged, settings), margins.rule, settings.beta, boxes, True)
    return replace(data, detections=found), coverage


def _videos(claim: Claim, videos: Units) -> list[LeftOutVideo]:
    def means_by_video(name: str) -> dict[int, tuple[float, int]]:
        values, image = claim.measure(name)
        by_video = rows_by_value(videos.of_image[image])
        return {video: (float(values[rows].mean()), len(rows)) for video, rows in by_video.items()}

    promised = [means_by_video(name) for name in claim.measures]
    rows = []
    for video, (detected, _) in means_by_video("detected").items():
        observed, n = min((means[video] for means in promised if video in means), default=(None, 0))
        rows.append(LeftOutVideo(videos.label_of(video), observed, n, detected))
    return rows
