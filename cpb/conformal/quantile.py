"""The conformal quantile, for scores that come in units."""

import math
from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property

import numpy as np

from cpb.boxes import Floats, Ints


def exact(share: float) -> Fraction:
    """The decimal that the user typed. In floats, 0.55 * 100 is above 55."""
    return Fraction(repr(float(share)))


class Sample:
    """Who is in a calibration sample: n items (pairs or images), each in one unit."""

    def __init__(self, unit: Ints) -> None:
        counts = np.bincount(unit)
        self.n = len(unit)
        self.units = int(np.count_nonzero(counts))
        self.equal_units = self.n == self.units * int(counts.max(initial=0))
        # The size of the unseen unit, which takes the place of the usual "+ 1".
        self.unseen = Fraction(int(counts @ counts), self.n) if self.n else Fraction(1)
        self._unit, self._counts = unit, counts

    @property
    def effective_units(self) -> float:
        return float(self.n / self.unseen)

    @cached_property
    def weights(self) -> Floats:
        """Each item's share when all units weigh the same."""
        return 1 / (self.units * self._counts[self._unit])

    def allowed_loss(self, alpha: Fraction) -> Fraction:
        """How many items may stay uncovered. Negative if the sample is too small."""
        return alpha * (self.n + self.unseen) - self.unseen

    def supports(self, alpha: Fraction, delta: float | None) -> bool:
        sure_enough = delta is None or (1 - float(alpha)) ** self.units <= delta
        return self.allowed_loss(alpha) >= 0 and sure_enough


class Ranking:
    """The sorted scores of a sample. An item is covered at any t at or above its score.

    With `item`, an item has several scores, and loses the share of them that is above t.
    """

    def __init__(self, scores: Floats, sample: Sample, item: Ints | None = None) -> None:
        self._scores, self._sample, self._item = scores, sample, item
        self._sorted = np.sort(scores)

    def threshold(self, alpha: Fraction, delta: float | None = None) -> float:
        """The smallest t that has the guarantee; infinite if there is none."""
        sample = self._sample
        if not sample.supports(alpha, delta):
            return math.inf
        t = self.at_loss(sample.allowed_loss(alpha))
        if delta is None:
            return t
        return max(t, self._leaving(self._uncovered_with_confidence(float(alpha), delta)))

    def at_loss(self, allowed: Fraction | float) -> float:
        """The smallest t at which the items' losses add up to no more than `allowed`."""
        if self._item is None:
            return self._leaving(math.floor(allowed))
        limit = float(allowed) * (1 + 1e-12)
        return self._leaving(int(np.searchsorted(self._item_losses, limit, side="right")))

    def _leaving(self, uncovered: int) -> float:
        return float(self._sorted[-1 - min(uncovered, len(self._sorted) - 1)])

    def _uncovered_with_confidence(self, alpha: float, delta: float) -> int:
        from scipy.special import bdtr

        n, units = self._sample.n, self._sample.units
        if self._item is None and n == units:  # independent scores: coverage has a Beta law
            return max(
                bisect_left(range(n), True, key=lambda j: float(bdtr(j, n, alpha)) > delta) - 1, 0
            )
        losses = self._unit_losses
        too_many = bisect_left(
            losses, True, key=lambda r: _hoeffding_bentkus(r, units, alpha) > delta
        )
        return min(too_many, len(losses))

    @cached_property
    def _worst_first(self) -> Ints:
        return np.argsort(-self._scores)

    @cached_property
    def _shares(self) -> Floats:
        if self._item is None:
            return np.ones(len(self._scores))
        return 1 / np.bincount(self._item)[self._item]

    @cached_property
    def _item_losses(self) -> Floats:
        """The summed loss of the items when the worst 1, 2, ... scores are uncovered."""
        return np.cumsum(self._shares[self._worst_first])

    @cached_property
    def _unit_losses(self) -> Floats:
        """Likewise, the mean loss of the units."""
        weights = self._sample.weights if self._item is None else self._sample.weights[self._item]
        return np.cumsum((self._shares * weights)[self._worst_first])


def _hoeffding_bentkus(loss: float, units: int, alpha: float) -> float:
    """A bound on the chance of a mean loss this low, if the true one were above alpha."""
    from scipy.special import bdtr, rel_entr

    if loss >= alpha:
        return 1.0
    hoeffding = math.exp(-units * (rel_entr(loss, alpha) + rel_entr(1 - loss, 1 - alpha)))
    return min(hoeffding, math.e * float(bdtr(math.ceil(units * loss - 1e-9), units, alpha)))


def units_needed(alpha: Fraction, delta: float | None) -> int:
    """The fewest units of equal size that give a finite margin."""
    needed = math.ceil((1 - alpha) / alpha)
    if delta is None:
        return needed
    return max(needed, math.ceil(math.log(delta) / math.log1p(-float(alpha))))


def least_that_works(works: Callable[[float], bool]) -> float | None:
    """The smallest share of two digits that `works`, for advice in a refusal."""
    shares = [digits / scale for scale in (10_000, 1000, 100) for digits in range(10, 100)]
    at = bisect_left(shares, True, key=works)
    return shares[at] if at < len(shares) else None
