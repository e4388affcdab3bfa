"""The conformal quantile, for scores that come in units.

This is hierarchical conformal prediction (Lee, Barber and Willett, arXiv:2306.06342). Each of K
units loses the share of its items that t leaves uncovered, and an unseen unit is taken to lose all.
t is the smallest value at which the mean loss of those K + 1 units is at most alpha.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Floats, Ints

_SUM_TOLERANCE = 1e-9  # sums of shares such as 1/3 are not exact


def exact(share: float) -> Fraction:
    """The decimal that the user typed. In floats, 0.55 * 100 is above 55."""
    return Fraction(repr(float(share)))


def target_of(risk: float) -> float:
    return float(1 - exact(risk))


class Risk(NamedTuple):
    """What one of several `quantiles` that hold together may get wrong: Bonferroni's share."""

    alpha: Fraction
    delta: float | None = None
    per_unit: bool = False
    quantiles: int = 1

    @classmethod
    def of(cls, settings: GuaranteeSettings, quantiles: int = 1) -> "Risk":
        delta = None if settings.delta is None else settings.delta / quantiles
        return cls(exact(settings.alpha) / quantiles, delta, settings.per_unit, quantiles)

    @property
    def units_needed(self) -> int:
        """The fewest units that give a finite margin."""
        if self.per_unit:  # without a delta, for a chance of more than a half
            return (
                2 * self.quantiles if self.delta is None else math.ceil(1 / exact(self.delta) - 1)
            )
        needed = math.ceil((1 - self.alpha) / self.alpha)
        if self.delta is None:
            return needed
        return max(needed, math.ceil(math.log(self.delta) / math.log1p(-float(self.alpha))))

    def unit_risk(self, units: int) -> Fraction:
        """With `per_unit`: the chance that a new unit falls short, by default the least."""
        return Fraction(1, units + 1) if self.delta is None else exact(self.delta)

    def chance(self, units: int) -> Fraction | None:
        """With `per_unit`: the chance that all the quantiles hold for a new unit."""
        return 1 - self.quantiles * self.unit_risk(units) if self.per_unit else None


class Sample:
    """Who is in a calibration sample: n items (pairs or images), each in one unit.

    With `also_by_item`, a quantile must also do when every item, not every unit, weighs the same.
    """

    def __init__(self, unit: Ints, also_by_item: bool = False) -> None:
        self.unit, self.also_by_item = unit, also_by_item
        self._counts = np.bincount(unit)
        self.n, self.units = len(unit), int(np.count_nonzero(self._counts))

    @property
    def effective_units(self) -> float:
        """How many units of equal size would say as much about the share of all items."""
        return float(self.n / self._unseen_unit_size)

    @cached_property
    def weights(self) -> Floats:
        """Each item's share of its unit."""
        return 1 / self._counts[self.unit]

    def supports(self, risk: Risk) -> bool:
        return self.units >= risk.units_needed

    def allowed_unit_loss(self, alpha: Fraction) -> Fraction:
        return alpha * (self.units + 1) - 1

    def allowed_item_loss(self, alpha: Fraction) -> Fraction:
        """As for units, with an unseen unit of the size that a typical item's has.

        One huge unit would leave nothing, and so no finite margin. The theorem does not need this
        rule, so it gives up no more than half of alpha.
        """
        unseen = self._unseen_unit_size
        return max(alpha * (self.n + unseen) - unseen, alpha * self.n / 2)

    @cached_property
    def _unseen_unit_size(self) -> Fraction:
        return Fraction(int(self._counts @ self._counts), self.n) if self.n else Fraction(1)


class Ranking:
    """The scores of a sample, worst first. An item is covered at any t at or above its score.

    With `item`, an item has several scores, and loses the share of them that is above t. They
    weigh the same, unless `shares` gives each its part of the item; an item's parts add up to 1.
    """

    def __init__(
        self, scores: Floats, sample: Sample, item: Ints | None = None, shares: Floats | None = None
    ) -> None:
        self.sample, self._has_one_score_each = sample, item is None and sample.n == sample.units
        order = np.argsort(-scores)
        self._worst_first = scores[order]
        self._finite_from = int(np.count_nonzero(scores == np.inf))
        if shares is None:
            shares = np.ones(len(order)) if item is None else 1 / np.bincount(item)[item]
        share = shares[order]
        # The summed losses of the items and of the units when the worst 1, 2, ... are uncovered.
        self._item_losses = np.cumsum(share)
        owner = order if item is None else item[order]
        self._unit, self._share_of_unit = sample.unit[owner], share * sample.weights[owner]
        self._unit_losses = np.cumsum(self._share_of_unit)

    @property
    def uncoverable_share(self) -> float:
        """The mean loss of the units that is left at any finite t."""
        if not self._finite_from:
            return 0.0
        return float(self._unit_losses[self._finite_from - 1]) / self.sample.units

    @property
    def uncoverable_share_of_each_unit(self) -> Floats:
        rows, count = slice(self._finite_from), int(self.sample.unit.max()) + 1
        shares = np.bincount(self._unit[rows], self._share_of_unit[rows], count)
        return shares[np.unique(self.sample.unit)].astype(float)

    def threshold(self, risk: Risk) -> float:
        """The smallest t that has the guarantee; infinite if there is none."""
        sample = self.sample
        if not sample.supports(risk):
            return math.inf
        if risk.per_unit:
            failing = math.floor(risk.unit_risk(sample.units) * (sample.units + 1)) - 1
            return float(np.sort(self._threshold_of_each_unit(risk.alpha))[-1 - failing])
        uncovered = _count_within(self._unit_losses, sample.allowed_unit_loss(risk.alpha))
        if sample.also_by_item:
            by_item = _count_within(self._item_losses, sample.allowed_item_loss(risk.alpha))
            uncovered = min(uncovered, max(by_item, self._finite_from))
        if risk.delta is not None:
            uncovered = min(uncovered, self._uncovered_with_confidence(risk.alpha, risk.delta))
        return self._leaving(uncovered)

    def at_mean_loss(self, loss: float) -> float:
        """The smallest t at which the units lose no more than `loss` on average."""
        return self._leaving(_count_within(self._unit_losses, loss * self.sample.units))

    def _threshold_of_each_unit(self, alpha: Fraction) -> Floats:
        """The smallest t at which the unit itself loses no more than alpha."""
        order = np.argsort(self._unit, kind="stable")
        summed = np.cumsum(self._share_of_unit[order])  # each unit adds 1
        limits = np.arange(self.sample.units) + float(alpha) + _SUM_TOLERANCE
        return self._worst_first[order[np.searchsorted(summed, limits, side="right")]]

    def _leaving(self, uncovered: int) -> float:
        return float(self._worst_first[min(uncovered, len(self._worst_first) - 1)])

    def _uncovered_with_confidence(self, alpha: Fraction, delta: float) -> int:
        from scipy.special import bdtr

        units, risk = self.sample.units, float(alpha)
        if self._has_one_score_each:  # then coverage has a Beta law
            too_many = bisect_left(
                range(units), True, key=lambda j: bool(bdtr(j, units, risk) > delta)
            )
            return max(too_many - 1, 0)
        return bisect_left(
            self._unit_losses,
            True,
            key=lambda loss: _hoeffding_bentkus(loss / units, units, risk) > delta,
        )


def _count_within(summed_losses: Floats, allowed: Fraction | float) -> int:
    return int(np.searchsorted(summed_losses, float(allowed) + _SUM_TOLERANCE, side="right"))


def _hoeffding_bentkus(loss: float, units: int, alpha: float) -> float:
    """A bound on the chance of a mean loss this low, if the true one were above alpha."""
    from scipy.special import bdtr, rel_entr

    if loss >= alpha:
        return 1.0
    hoeffding = math.exp(-units * (rel_entr(loss, alpha) + rel_entr(1 - loss, 1 - alpha)))
    return min(hoeffding, math.e * float(bdtr(math.ceil(units * loss - 1e-9), units, alpha)))


def least_that_works(works: Callable[[float], bool]) -> float | None:
    """The smallest share of two digits that `works`, for advice in a refusal."""
    shares = [digits / scale for scale in (10_000, 1000, 100) for digits in range(10, 100)]
    at = bisect_left(shares, True, key=works)
    return shares[at] if at < len(shares) else None
