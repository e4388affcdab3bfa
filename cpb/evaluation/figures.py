"""The statistics behind the report's charts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cpb.conformal.coverage import Coverage
from cpb.conformal.levels import LEVELS
from cpb.conformal.margins import Margins
from cpb.data.boxes import SIDES
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.evaluation.claim import Claim, independent_units
from cpb.evaluation.comparison import compare_settings
from cpb.evaluation.shares import Share
from cpb.evaluation.trials import Trial
from cpb.settings.combined import Settings
from cpb.support.arrays import Floats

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


def residual_histograms(coverage: Coverage, margins: Margins) -> Residuals | None:
    """Each side's score on the test pairs. The outermost bins take in the tails."""
    found, rule = coverage.matches.found, margins.rule
    if not len(found):
        return None
    scores, sides = rule.shape.nonconformity(found, coverage.matches.true.corners), {}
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
    return Residuals(rule.shape.t_unit, sides)


def coverage_curve(coverage: Coverage, margins: Margins, units: Units) -> list[CurvePoint]:
    """The test coverage of the margins that calibration found for other alphas."""
    if margins.settings.per_unit:  # its promise is a chance, which alpha does not change
        return []
    curve, independent = [], independent_units(units, margins)
    for point in margins.summary.curve:
        other = Coverage(
            coverage.labelled, margins.rule.with_quantiles(point.groups), coverage.beta
        )
        estimates = Claim(other, units, independent, margins).promised.values()
        weakest = min(estimates, key=lambda estimate: estimate.mean)
        if weakest.n:
            curve.append(CurvePoint(1 - point.alpha, Share.of(weakest)))
    return curve


def resample_calibration(data: Dataset, units: Units, settings: Settings) -> Trial:
    """Calibrate on one half of `data` and test on the other, again and again."""
    affordable = _PAIRS_IN_ALL_SPLITS // max(len(data.objects), 1)
    repeated = replace(settings, splits=min(max(affordable, 10), LEVELS[settings.level].splits))
    kept = {"": data.above(settings.threshold)}
    return compare_settings(kept, units, repeated, [repeated], may_leave_one_out=False).trials[0]
