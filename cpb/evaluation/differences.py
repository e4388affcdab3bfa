"""Paired differences between two detectors, with 95% intervals over units."""

import math

import numpy as np
from msgspec import Struct

from cpb.support.arrays import Floats, Ints, Mask


class Interval(Struct):
    mean: float
    low: float | None  # None with a single unit or split
    high: float | None

    @classmethod
    def around(cls, mean: float, variance: float, count: float) -> "Interval":
        """Student's interval, for a variance that rests on `count` values."""
        from scipy.special import stdtrit

        if count <= 1:
            return cls(mean, None, None)
        reach = float(stdtrit(max(count - 1, 1), 0.975)) * math.sqrt(variance)
        return cls(mean, mean - reach, mean + reach)


class Difference(Struct):
    """The second detector's figure less the first one's."""

    names: tuple[str, str]
    method: str
    alpha: float
    detected: Interval
    excess_area: Interval | None = None
    flagged_share: Interval | None = None  # in its place, at the levels that count misses


def difference_in_share(first: Mask, second: Mask, unit: Ints) -> Interval:
    """Both say something of the same objects, and `unit` is each object's."""
    sizes, sums = np.bincount(unit), np.bincount(unit, second.astype(float) - first)
    mean, count = float(sums.sum() / len(unit)), len(unit) ** 2 / float(sizes @ sizes)
    if count <= 1:
        return Interval(mean, None, None)
    variance = ((sums - mean * sizes) ** 2 / (1 - sizes / len(unit))).sum() / len(unit) ** 2
    return Interval.around(mean, float(variance), count)


def difference_over_splits(differences: Floats, calibration_share: float | None) -> Interval:
    """From one difference for each split; without a share, each split left out one unit.

    A figure varies between random halves of the units about as much as that of all units would
    between data sets. This includes the luck of the calibration, which is most of it. An uneven
    split makes its larger part vary less, so the variance is scaled up for that part.
    """
    count = len(differences)
    variance = float(differences.var(ddof=1)) if count > 1 else 0
    if calibration_share is None:
        return Interval.around(float(differences.mean()), variance / count, count)
    odds = calibration_share / (1 - calibration_share)
    scale = max(odds, 1 / odds) + 1 / count
    return Interval.around(float(differences.mean()), scale * variance, count)
