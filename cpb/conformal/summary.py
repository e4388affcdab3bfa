"""What the margin file remembers of the calibration data, in bounded space."""

import numpy as np
from msgspec import Struct

from cpb.boxes import Boxes, Sides, box_hashes, residuals
from cpb.conformal.calibration import Calibration
from cpb.conformal.fingerprints import Fingerprints
from cpb.conformal.price import Price, price
from cpb.conformal.profile import Profile, profile
from cpb.conformal.rule import Quantiles, Rule
from cpb.dataset import Dataset
from cpb.settings import Settings
from cpb.units import Units

_CURVE_ALPHAS = (0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
_MOST_SAMPLED = 2000


class CurvePoint(Struct):
    alpha: float
    groups: list[Quantiles]
    median_margins: Sides  # in pixels, over a sample of the calibration's detections


class Summary(Struct):
    curve: list[CurvePoint]
    price: Price | None
    image_size: tuple[float, float] | None  # if all images had the same
    highest_score: float
    left_out: dict[str, int]
    profile: Profile
    fingerprints: Fingerprints


def summary(calibration: Calibration, data: Dataset, units: Units, settings: Settings) -> Summary:
    """`data` holds the detections at or above the calibration's threshold."""
    found, rule, sizes = data.detections, calibration.rule, data.images.sizes
    hashes = box_hashes(found.corners)
    share = min(_MOST_SAMPLED / len(found), 1)
    sample = found[hashes <= max(int(share * (2**64 - 2**12)), int(hashes.min()))]
    curve = [
        CurvePoint(alpha, quantiles, _median_margins(rule.with_quantiles(quantiles), sample))
        for alpha in sorted({*_CURVE_ALPHAS, settings.alpha})
        if (quantiles := calibration.at_alpha(alpha))
    ]
    cost = None
    if settings.counts_misses:
        cost = price(rule.enlarge(found).outer, found.image, data.images, settings.threshold)
    return Summary(
        curve,
        cost,
        tuple(sizes[0].tolist()) if (sizes == sizes[0]).all() else None,
        float(found.scores.max()),
        dict(sorted(data.left_out.items())),
        profile(found, units.of_image, len(data.classes.names)),
        Fingerprints.of(data, units),
    )


def _median_margins(rule: Rule, found: Boxes) -> Sides:
    margins = residuals(found.corners, rule.enlarge(found).outer)
    return tuple(float(f"{margin:.4g}") for margin in np.median(margins, axis=0))  # type: ignore[return-value]
