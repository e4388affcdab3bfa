"""What the margin file remembers of the calibration data, in bounded space."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cpb.conformal.cost import BoxCost
from cpb.conformal.coverage import Coverage
from cpb.conformal.estimates import Estimate
from cpb.conformal.fingerprints import Fingerprints
from cpb.conformal.levels.level import Calibration, Level
from cpb.conformal.profile import Profile, profile_calibration
from cpb.conformal.rule import Quantiles
from cpb.data.boxes import Sides, areas, box_hashes, residuals
from cpb.data.units import Units
from cpb.matching.labelled import Labelled
from cpb.settings.field import Risk
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Floats, map_rows

_CURVE_ALPHAS = (0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
_MOST_SAMPLED = 2000


class CurvePoint(Struct):
    alpha: Risk
    groups: list[Quantiles]
    median_margins: Sides  # in pixels, over a sample of the calibration's detections


class Summary(Struct):
    curve: list[CurvePoint]
    price: BoxCost | None
    image_size: tuple[float, float] | None  # if all images had the same
    highest_score: float
    left_out: dict[str, int]
    profile: Profile
    fingerprints: Fingerprints
    detected: Estimate | None = None  # the share of objects that paired with a detection
    median_growth: float | None = None  # of a box's area, as a share of it
    group_margins: list[Sides | None] = []  # median pixels for each group of --by


def summarise(
    level: Level,
    calibration: Calibration,
    labelled: Labelled,
    units: Units,
    settings: GuaranteeSettings,
) -> Summary:
    """`labelled` holds the detections at or above the calibration's threshold."""
    data = labelled.data
    found, sizes = data.detections, data.images.sizes
    rule = replace(calibration.rule, label_sets=None)  # slow with many classes, and not needed
    hashes = map_rows(box_hashes, found.corners)
    share = min(_MOST_SAMPLED / len(found), 1)
    sample = found[hashes <= max(int(share * (2**64 - 2**12)), int(hashes.min()))]

    def median_margins(quantiles: list[Quantiles]) -> Sides:
        outer = rule.with_quantiles(quantiles).enlarge(sample, sizes[sample.image]).outer
        medians = _medians(residuals(sample.corners, outer))
        assert medians is not None
        return medians

    curve = [
        CurvePoint(alpha, quantiles, median_margins(quantiles))
        for alpha in sorted({*_CURVE_ALPHAS, settings.alpha})
        if (quantiles := calibration.at_alpha(alpha))
    ]
    outer, group = rule.enlarge(sample, sizes[sample.image]).outer, rule.group_of(sample)
    margins = residuals(sample.corners, outer)
    return Summary(
        curve,
        level.cost(Coverage(labelled, rule, settings.beta), settings.threshold),
        tuple(sizes[0].tolist()) if (sizes == sizes[0]).all() else None,
        float(found.scores.max()),
        dict(sorted(data.left_out.items())),
        profile_calibration(found, units, len(data.classes.names), labelled.pictures),
        Fingerprints.of(data, units),
        calibration.detected,
        _short(np.median(areas(outer) / areas(sample.corners)) - 1),
        [_medians(margins[group == number]) for number in range(1, len(rule.groups))],
    )


def _medians(margins: Floats) -> Sides | None:
    if not len(margins):
        return None
    left, top, right, bottom = map(_short, np.median(margins, axis=0))
    return left, top, right, bottom


def _short(value: float) -> float:
    return float(f"{value:.4g}")
