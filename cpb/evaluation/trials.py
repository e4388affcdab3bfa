"""One choice of settings, calibrated on one part of the data and tested on the other."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cpb.conformal.coverage import Coverage
from cpb.conformal.levels import LEVELS
from cpb.conformal.levels.level import Calibration
from cpb.conformal.quantile import target_of
from cpb.conformal.rule import band_names, size_band
from cpb.data.units import Units
from cpb.evaluation.claim import promised_estimate
from cpb.evaluation.runs import Spread
from cpb.matching.labelled import Labelled
from cpb.settings.combined import Settings
from cpb.settings.commands import why_meaningless
from cpb.settings.guarantee import Correction, LevelName, MethodName
from cpb.support.arrays import Floats
from cpb.support.errors import UnsupportedError


class Trial(Struct, kw_only=True):
    """One choice of detector and settings. Means are over the splits that could support it."""

    name: str
    level: LevelName
    method: MethodName
    correction: Correction | None
    alpha: float
    refused: int
    refusal: str | None  # the message of the first split that was refused
    by_image: bool = False  # the videos were too few, so calibration took their images as units
    coverage: Spread | None = None  # of what the level promises; for sides, their mean
    coverages: list[float] = []  # the same, in each split
    under_target: float | None = None
    detected: float | None = None  # the share of all objects that pair with a detection
    worst_band: str | None = None
    worst_band_coverage: float | None = None
    means: dict[str, float] = {}  # each measure of coverage, and the cost


class Outcome(NamedTuple):
    promised: float
    target: float
    score_threshold: float
    by_image: bool
    figures: dict[str, float]
    objects: int
    bands: Floats  # two rows: how many of each size band are covered, and how many there are


def try_settings(
    calibration_part: Labelled,
    test: Labelled,
    units: Units,
    settings: Settings,
    with_all_objects: bool,
    may_use_images: bool,
) -> Outcome | str:
    """The outcome, or why there is none. `may_use_images` as units, if the videos are too few."""
    refusals = []
    for calibration_units in (units, units.chosen("image")) if may_use_images else (units,):
        try:
            calibration = LEVELS[settings.level].calibrate(
                calibration_part, calibration_units, settings
            )
        except UnsupportedError as refusal:
            refusals.append(str(refusal))
        else:
            return _test(calibration, test, units, settings, with_all_objects, bool(refusals))
    return refusals[-1]


def _test(
    calibration: Calibration,
    test: Labelled,
    units: Units,
    settings: Settings,
    with_all_objects: bool,
    by_image: bool,
) -> Outcome | str:
    level, threshold = LEVELS[settings.level], calibration.score_threshold
    coverage = Coverage(test.above(threshold), calibration.rule, settings.beta)
    promised = [level.measure(coverage, name) for name in level.promised(settings)]
    estimates = [promised_estimate(one, coverage, units, units, settings) for one in promised]
    if not estimates[0].n:
        return "A split leaves nothing to test on. Label more data, or use --unit image."
    if level.item == "pair":
        names = [*coverage.pairs, "detected", *(["objects"] if with_all_objects else [])]
        held, sized = np.mean([one.values for one in promised], axis=0), coverage.matches.found
    else:
        names = [*level.promised(settings), "image", "recall", "objects", "detected"]
        held, sized = coverage.objects, coverage.matches.data.objects
    figures = {name: float(level.measure(coverage, name).values.mean()) for name in names}
    if coverage.label_set_size is not None:
        figures["label_set_size"] = coverage.label_set_size
    if (cost := level.cost(coverage, threshold)) is None:
        figures["excess_area"] = coverage.excess_area or 0
    else:
        figures |= {"score_threshold": threshold, "boxes_per_image": cost.boxes_per_image}
        if cost.flagged_share is not None:
            figures["flagged_share"] = cost.flagged_share
    band, bands = size_band(sized.corners, settings.size_bands), len(settings.size_bands) + 1
    return Outcome(
        float(np.mean([one.mean for one in estimates])),
        float(calibration.chance or target_of(settings.alpha)),
        threshold,
        by_image,
        figures,
        len(test.data.objects),
        np.array([np.bincount(band, weights, bands) for weights in (held, None)], float),
    )


def summarise_trial(name: str, settings: Settings, outcomes: list[Outcome | str]) -> Trial:
    refusals = [outcome for outcome in outcomes if isinstance(outcome, str)]
    done = [outcome for outcome in outcomes if isinstance(outcome, Outcome)]
    trial = Trial(
        name=name,
        level=settings.level,
        method=settings.method,
        correction=None if why_meaningless(settings, "correction") else settings.correction,
        alpha=settings.alpha,
        refused=len(refusals),
        refusal=refusals[0] if refusals else None,
    )
    if not done:
        return trial
    trial.by_image = any(outcome.by_image for outcome in done)
    trial.coverages = [outcome.promised for outcome in done]
    trial.coverage = Spread.of(trial.coverages)
    trial.under_target = float(np.mean([one.promised < one.target for one in done]))
    for key in done[0].figures:
        some = [outcome for outcome in done if key in outcome.figures]
        # A share of all objects must not give a short video the weight of a long one.
        weights = [one.objects for one in some] if key in ("objects", "detected") else None
        trial.means[key] = float(np.average([one.figures[key] for one in some], weights=weights))
    trial.detected = trial.means["detected"]
    hits, counts = np.sum([outcome.bands for outcome in done], axis=0)
    bands = np.where(counts > 0, hits / np.maximum(counts, 1), np.inf)
    trial.worst_band = band_names(settings.size_bands)[int(bands.argmin())]
    trial.worst_band_coverage = float(bands.min())
    return trial
