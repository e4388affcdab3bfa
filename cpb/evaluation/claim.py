"""Holding observed coverage against a margin file's target."""

import numpy as np

from cpb.boxes import Ints
from cpb.conformal.margins import Margins
from cpb.conformal.quantile import exact
from cpb.evaluation.judgement import Judgement, promised
from cpb.evaluation.shares import Share, estimate
from cpb.units import Units


class Claim:
    """What is promised for these boxes. Without `margins` nothing is, and shares have no target."""

    def __init__(self, judgement: Judgement, units: Units, margins: Margins | None) -> None:
        self._judgement, self._units, self._margins = judgement, units, margins
        self.measures = promised(margins.settings) if margins else ()
        if margins is None:
            return
        values, image = judgement.measure(self.measures[0])
        overall = estimate(values, units.of_image[image])
        # A unit is taken to be worth as many independent items in calibration as it is here.
        per_unit = overall.worth / overall.effective_units if overall.n else 1
        self._overall, self._target = overall, float(1 - exact(margins.settings.alpha))
        groups = margins.rule.groups
        self._worth = np.array([min(g.effective_units * per_unit, g.n) for g in groups])
        self._group = margins.rule.group_of(judgement.matches.found) if len(groups) > 1 else None

    def could_fail(self, tests: int) -> bool:
        """Whether the test set is large enough for even a coverage of 0 to be evidence."""
        nothing = self._overall._replace(mean=0)
        return nothing.is_below(self._target, self._worth[0], tests * len(self.measures))

    def share(self, measure: str, rows: Ints | None = None, tests: int = 1) -> Share:
        """The share over the items `rows`, as one of `tests` that are judged together."""
        values, image = self._judgement.measure(measure)
        chosen = slice(None) if rows is None else rows
        found = estimate(values[chosen], self._units.of_image[image[chosen]])
        if self._margins is None or measure not in self.measures:
            return found.share()
        mix = np.ones(1)
        if self._group is not None and found.n:
            mix = np.bincount(self._group[chosen], minlength=len(self._worth)) / found.n
        worth = 1 / float((mix**2 / self._worth).sum())
        return found.judged(self._target, worth, tests * len(self.measures))
