"""Observed shares, with intervals and tests that allow for the items of a unit erring together."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cpb.support.arrays import Floats, Ints, Mask


class Estimate(Struct, frozen=True):
    """A mean of values from 0 to 1, and its variance over whole units."""

    mean: float
    n: int
    effective_units: float
    variance: float

    def __post_init__(self) -> None:
        if self.n and not (0 <= self.mean <= 1 and self.effective_units > 0 <= self.variance):
            raise ValueError("a share is out of range")

    @classmethod
    def of(cls, values: Floats | Mask, unit: Ints, weights: Floats | None = None) -> "Estimate":
        if not len(values):
            return cls(math.nan, 0, 0, 0)
        sizes = np.bincount(unit, weights).astype(float)
        sums = np.bincount(unit, values if weights is None else values * weights)
        total = float(sizes.sum())
        mean, variance = min(float(sums.sum()) / total, 1), 0.0
        if np.count_nonzero(sizes) > 1:  # each unit's part is raised for its own pull on the mean
            variance = float(((sums - mean * sizes) ** 2 / (1 - sizes / total)).sum()) / total**2
        return cls(mean, len(values), total**2 / float(sizes @ sizes), variance)

    def lower_bound(self, risk: float) -> float:
        """A value that the true mean is under with a chance of `risk` at most.

        A few units that agree do not show that no rare one fails wholly, so such a unit is added.
        The bound is a quantile of the mean under random weights (Gaffke's bound), from the Beta law
        with the same two moments. For independent items it is exactly Clopper and Pearson's.
        """
        from scipy.special import betaincinv

        if not self.mean:
            return 0.0
        units = self.effective_units
        mean = self.mean * units / (units + 1)
        squares = self.variance * units * (units - 1) + units * (self.mean - mean) ** 2 + mean**2
        size = max(mean * (1 - mean) * (units + 1) * (units + 2) / squares - 1, units + 1)
        return float(betaincinv(mean * size, (1 - mean) * size, risk))

    def upper_bound(self, risk: float) -> float:
        return 1 - replace(self, mean=1 - self.mean).lower_bound(risk)

    @property
    def effective_size(self) -> float:
        """How many independent items would give the same precision (after Korn and Graubard)."""
        from scipy.special import ndtri, stdtrit

        units = self.effective_units  # the least that it can be: a unit's items all go one way
        if units <= 1 or not 0 < self.mean < 1:
            return units
        # With few units the variance is itself unsure.
        variance = self.variance * (stdtrit(max(units - 1, 0.5), 0.975) / ndtri(0.975)) ** 2
        size = self.mean * (1 - self.mean) / max(float(variance), 1e-300)
        return min(max(size, units), max(self.n, units))

    def is_below(self, target: float, calibration_size: float, risk: float) -> bool:
        """Whether neither this sample's luck nor the calibration's explains a mean this low.

        `calibration_size` is the effective size of the sample that `target` rests on.
        """
        from scipy.special import betainc

        if not self.n or self.mean >= target:
            return False
        size = 1 / (1 / self.effective_size + 1 / calibration_size)
        return bool(betainc((1 - self.mean) * size, self.mean * size + 1, 1 - target) < risk)
