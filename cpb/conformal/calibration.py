"""From labelled data to `Margins`."""

import math
from dataclasses import replace

from cpb.conformal.guarantee import state_guarantee
from cpb.conformal.guards import refuse_absent_features
from cpb.conformal.levels import LEVELS
from cpb.conformal.margins import FORMAT, VERSION, Margins
from cpb.conformal.summary import summarise
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.matching.labelled import Labelled
from cpb.matching.matches import Matches
from cpb.matching.scenes import find_units
from cpb.scores.calibrators import Calibrator
from cpb.scores.outcomes import outcomes
from cpb.settings.combined import Settings


def calibrate_margins(
    data: Dataset, settings: Settings, units: Units | None = None, matches: Matches | None = None
) -> Margins:
    """`matches` are those of `data` at the settings' threshold, if they are known already."""
    level = LEVELS[settings.level]
    units = units or find_units(data.images, data.objects, settings.unit)
    labelled = Labelled(
        matches.data if matches else data.above(settings.threshold), settings, matches
    )
    refuse_absent_features(labelled.data.detections, settings.features)
    calibration = level.calibrate(labelled, units, settings)
    settings = replace(settings, score_threshold=calibration.score_threshold, unit=units.name)
    return Margins(
        FORMAT,
        VERSION,
        state_guarantee(level, calibration, units, settings),
        settings,
        data.classes,
        calibration.rule,
        fit_score_calibrator(data, settings),
        summarise(level, calibration, labelled.above(settings.threshold), units, settings),
    )


def fit_score_calibrator(data: Dataset, settings: Settings) -> Calibrator | None:
    if settings.scores is None:
        return None
    judged = outcomes(data, settings, -math.inf)
    floor = min(settings.threshold, settings.confidence_floor)
    found = judged.found
    return Calibrator.fit(settings.scores, found.scores, judged.right, found.label, floor)
