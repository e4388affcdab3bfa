"""Observed shares, with intervals and tests that allow for boxes that err together."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cpb.boxes import Floats, Ints, Mask

FALSE_ALARMS = 0.05


class Share(Struct):
    observed: float | None  # None if there is nothing to count
    low: float | None
    high: float | None
    n: int
    target: float | None = None
    below_target: bool = False  # on evidence, not on the observed value alone


class Estimate(NamedTuple):
    mean: float
    n: int
    effective_units: float
    worth: float  # how many independent items would give the same precision

    def share(self) -> Share:
        """With a 95% Clopper-Pearson interval for `worth` items (Korn and Graubard's method)."""
        from scipy.special import betaincinv

        if not self.n:
            return Share(None, None, None, 0)
        hits, misses = self.mean * self.worth, (1 - self.mean) * self.worth
        low = betaincinv(hits, misses + 1, 0.025) if hits else 0
        high = betaincinv(hits + 1, misses, 0.975) if misses else 1
        return Share(self.mean, float(low), float(high), self.n)

    def judged(self, target: float, calibration_worth: float, tests: int) -> Share:
        """The share, marked if neither the test set's luck nor the calibration's explains it."""
        share = self.share()
        share.target = target
        share.below_target = self.is_below(target, calibration_worth, tests)
        return share

    def is_below(self, target: float, calibration_worth: float, tests: int) -> bool:
        from scipy.special import betainc

        if not self.n or self.mean >= target:
            return False
        worth = 1 / (1 / self.worth + 1 / calibration_worth)
        chance = betainc((1 - self.mean) * worth, self.mean * worth + 1, 1 - target)
        return bool(chance < FALSE_ALARMS / tests)


def estimate(values: Floats | Mask, unit: Ints) -> Estimate:
    """The mean of `values`, which are from 0 to 1, with its precision over whole units."""
    from scipy.special import ndtri, stdtrit

    n = len(values)
    if not n:
        return Estimate(np.nan, 0, 0, 0)
    sizes, sums = np.bincount(unit).astype(float), np.bincount(unit, values)
    mean, units = min(float(sums.sum() / n), 1), float(n**2 / (sizes @ sizes))
    worth = units  # the least that it can be: all the items of a unit go the same way
    if units > 1 and 0 < mean < 1:
        variance = ((sums - mean * sizes) ** 2 / (1 - sizes / n)).sum() / n**2
        # With few units the variance is itself unsure.
        variance *= (stdtrit(max(units - 1, 0.5), 0.975) / ndtri(0.975)) ** 2
        worth = float(np.clip(mean * (1 - mean) / max(variance, 1e-300), units, max(n, units)))
    return Estimate(mean, n, units, worth)
