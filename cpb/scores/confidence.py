"""The confidence section of `evaluate`."""

from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.scores import metrics
from cpb.scores.calibrators import Calibrator, are_probabilities
from cpb.scores.comparability import kuzucu_notes, netcal_notes
from cpb.scores.outcomes import Outcomes, outcomes
from cpb.settings.combined import Settings
from cpb.settings.commands import CONFIDENCE
from cpb.settings.confidence import ConfidenceSettings
from cpb.support.arrays import Floats, Ints, map_rows, rows_by_value


class ClassScores(Struct):
    n: int
    d_ece: float
    d_uce: float


class Confidence(Struct, omit_defaults=True, kw_only=True):
    n: int
    d_ece: float
    d_ece_interval: tuple[float, float] | None
    d_uce: float
    d_uce_interval: tuple[float, float] | None
    uncertainty: str  # "entropy", or "field" for the detections' own
    d_uce_if_calibrated: float | None  # entropy does not give a perfect detector 0
    bins: list[metrics.Bin]
    classes: dict[str, ClassScores] | None = None
    d_ece_position: float | None = None
    laece: float | None = None
    laace: float | None = None
    lrp: float | None = None
    notes: list[str] = []  # how to read these figures, and where other tools give others
    settings: dict[str, Any] | None = None
    recalibrated: "Confidence | None" = None


def confidence(
    data: Dataset, units: Units, settings: Settings, calibrator: Calibrator | None
) -> Confidence | str:
    """The metrics, or the reason why there are none."""
    scores = data.detections.scores
    if not are_probabilities(scores):
        return "the scores are not all from 0 to 1, so they cannot be read as probabilities"
    outcome = outcomes(data, settings, settings.confidence_floor)
    found = outcome.found
    if not len(found):
        return f"no detection scores {settings.confidence_floor:g} or more"
    if "position" in settings.confidence:
        data.images.require_sizes("--confidence position")
    unit = units.in_fixed_order()[found.image]
    result = _compute_metrics(found.scores, outcome, data, unit, settings, settings.seed)
    result.settings = settings.only(CONFIDENCE)
    new_scores = found.shipped_score
    if new_scores is None or np.isnan(new_scores).any():
        new_scores = None if calibrator is None else calibrator.apply(found.scores, found.label)
    if new_scores is not None:
        result.recalibrated = _compute_metrics(
            new_scores, outcome, data, unit, settings, settings.seed
        )
    return result


def _compute_metrics(
    scores: Floats,
    outcome: Outcomes,
    data: Dataset,
    unit: Ints,
    settings: ConfidenceSettings,
    seed: int,
) -> Confidence:
    found, right, bins = outcome.found, outcome.right, settings.confidence_bins
    own = found.uncertainty
    has_own = own is not None and are_probabilities(own)  # false too if any is missing
    uncertainty = own if own is not None and has_own else map_rows(metrics.entropy, scores)
    least_count = settings.confidence_least_count
    right_in_large_bins = metrics.drop_small_cells(
        metrics.bin_of(scores, bins), scores, right, least_count
    )
    result = Confidence(
        n=len(found),
        d_ece=metrics.d_ece(scores, right, bins, least_count),
        d_ece_interval=metrics.error_interval(scores, right_in_large_bins, unit, bins, seed),
        d_uce=metrics.calibration_error(uncertainty, 1 - right, bins),
        d_uce_interval=metrics.error_interval(uncertainty, 1 - right, unit, bins, seed),
        uncertainty="field" if has_own else "entropy",
        d_uce_if_calibrated=None
        if has_own
        else metrics.calibration_error(uncertainty, 1 - scores, bins),
        bins=metrics.reliability(scores, right, bins),
    )
    if len(scores) > 1 and scores.min() == scores.max():
        result.notes.append(
            f"Every score is {scores[0]:g}, so D-ECE only compares that number with the share of "
            f"right detections, {right.mean():.1%}. It says nothing about which ones to trust."
        )
    in_netcal = metrics.d_ece(scores, right, bins, least_count, metrics.netcal_bin_of)
    result.notes += netcal_notes("D-ECE", result.d_ece, in_netcal)
    if "position" in settings.confidence:
        position_error = partial(
            metrics.position_aware_d_ece,
            *(scores, right, found.corners, data.images.sizes[found.image]),
            *(settings.position_bins, settings.position_least_count),
        )
        result.d_ece_position, in_netcal = position_error(), position_error(metrics.netcal_bin_of)
        result.notes += netcal_notes("the position-aware D-ECE", result.d_ece_position, in_netcal)
    if "classes" in settings.confidence:
        result.classes = {
            data.classes.names[label]: ClassScores(
                len(rows),
                metrics.d_ece(scores[rows], right[rows], bins, least_count),
                metrics.calibration_error(uncertainty[rows], 1 - right[rows], bins),
            )
            for label, rows in rows_by_value(found.label).items()
        }
    if "localisation" in settings.confidence:
        _add_localisation(result, scores, outcome, data, settings)
    return result


def _add_localisation(
    result: Confidence,
    scores: Floats,
    outcome: Outcomes,
    data: Dataset,
    settings: ConfidenceSettings,
) -> None:
    """Means over the classes that have objects; for LaECE and LaACE, detections as well."""
    iou, by_class = outcome.iou, rows_by_value(outcome.found.label)
    laece, laace, lrp = [], [], []
    for label in np.flatnonzero(outcome.objects_per_class).tolist():
        rows, objects = by_class.get(label, np.arange(0)), outcome.objects_per_class[label]
        lrp.append(metrics.lrp(iou[rows], outcome.right[rows], objects, settings.confidence_iou))
        if len(rows):
            cell = metrics.laece_bin_of(scores[rows], settings.laece_bins)
            laece.append(metrics.error_over_cells(cell, scores[rows] - iou[rows]))
            laace.append(float(np.abs(scores[rows] - iou[rows]).mean()))
    result.laece, result.laace, result.lrp = (
        float(np.mean(values)) if values else None for values in (laece, laace, lrp)
    )
    result.notes += kuzucu_notes(data, settings, outcome, np.array(laece))
