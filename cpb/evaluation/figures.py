"""The statistics behind the report's charts."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cpb.boxes import SIDES, Floats
from cpb.conformal.margins import Margins
from cpb.conformal.shapes import Additive, Multiplicative
from cpb.dataset import Dataset
from cpb.evaluation.comparison import Trial, comparison
from cpb.evaluation.judgement import Judgement, enlarged, promised
from cpb.evaluation.shares import Share, estimate
from cpb.settings import Settings
from cpb.units import Units

_BINS = 40
_PAIRS_IN_ALL_SPLITS = 3_000_000


class Histogram(NamedTuple):
    edges: Floats
    counts: Floats
    marks: list[float]  # the quantile of each group


class Residuals(NamedTuple):
    unit: str
    sides: dict[str, Histogram]


class CurvePoint(NamedTuple):
    requested: float
    observed: Share


def residual_histograms(judgement: Judgement, margins: Margins) -> Residuals | None:
    """Each side's score on the test pairs. The outermost bins take in the tails."""
    found, rule = judgement.matches.found, margins.rule
    if not len(found):
        return None
    scores, sides = rule.shape.scores(found, judgement.matches.true.corners), {}
    for at, side in enumerate(SIDES):
        marks = sorted({group.t.outer[at] for group in rule.groups[1:] or rule.groups})
        low, high = np.quantile(scores[:, at], [0.01, 0.995])
        high = max(high, marks[-1] + 0.1 * abs(marks[-1]))
        middle = np.median(scores[:, at])
        low = min(max(low, middle - 1.5 * (high - middle)), marks[0])
        values = scores[:, at].clip(low, high)
        edges = np.histogram_bin_edges(values, _BINS, (low, high))
        if (values == np.rint(values)).mean() > 0.9:  # whole pixels: no bin between two of them
            step = np.ceil((high - low + 1) / _BINS)
            edges = np.arange(np.floor(low) - 0.5, high + step + 0.5, step)
        sides[side] = Histogram(edges, np.histogram(values, edges)[0].astype(float), marks)
    units = {Additive: "pixels", Multiplicative: "shares of the box's size"}
    return Residuals(units.get(type(rule.shape), "units of each box's own scale"), sides)


def coverage_curve(judgement: Judgement, margins: Margins, units: Units) -> list[CurvePoint]:
    """The test coverage of the margins that calibration found for other alphas."""
    data, settings, curve = judgement.matches.data, margins.settings, []
    for point in margins.summary.curve:
        rule = margins.rule.with_quantiles(point.groups)
        boxes = enlarged(rule, data.detections, data.images.sizes, settings)
        other = Judgement(judgement.matches, boxes, judgement.beta)
        measures = map(other.measure, promised(settings))
        weakest = min(estimate(values, units.of_image[image]) for values, image in measures)
        if weakest.n:
            curve.append(CurvePoint(1 - point.alpha, weakest.share()))
    return curve


def resampled(data: Dataset, units: Units, settings: Settings) -> Trial:
    """Calibrate on one half of `data` and test on the other, again and again."""
    splits = (
        _PAIRS_IN_ALL_SPLITS // max(len(data.objects), 1) // (10 if settings.counts_misses else 1)
    )
    repeated = replace(settings, splits=min(max(splits, 10), 30 if settings.counts_misses else 100))
    return comparison(data.above(settings.threshold), units, repeated, [repeated]).trials[0]
