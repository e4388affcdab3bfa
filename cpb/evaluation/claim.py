"""What a margin file promises for a test set, and the shares that bear on it."""

import logging
from functools import cached_property

import numpy as np

from cpb.conformal.coverage import Coverage, Measure
from cpb.conformal.estimates import Estimate
from cpb.conformal.levels import LEVELS
from cpb.conformal.margins import Margins
from cpb.conformal.quantile import target_of
from cpb.conformal.tracking import recent_pairs
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.evaluation.shares import FALSE_ALARMS, Share
from cpb.matching.scenes import find_units
from cpb.settings.combined import Settings
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Floats, Ints

log = logging.getLogger("cpb")


def units_of_test_set(data: Dataset, settings: Settings, margins: Margins | None) -> Units:
    """The same kind of unit as in calibration, as far as the test set has it."""
    if margins is None:
        return find_units(data.images, data.objects, settings.unit)
    unit = margins.guarantee.unit
    if margins.guarantee.units_were_found:
        return find_units(data.images, data.objects, None)
    if unit in ("box", "image") or data.images.field(unit) is not None:
        return find_units(data.images, data.objects, unit)
    units = find_units(data.images, data.objects, None)
    log.warning(f"The truth has no field {unit}, so its {units.noun}s are taken as independent.")
    return units


def independent_units(units: Units, margins: Margins | None) -> Units:
    """What intervals are over: images at least, and videos unless the claim stays within them."""
    stays_within = margins is None or margins.guarantee.within_videos
    if units.name in ("box", "image") and (stays_within or units.overridden is None):
        return Units.of_images(units.images)
    return units.independent


def promised_estimate(
    measure: Measure,
    coverage: Coverage,
    units: Units,
    independent: Units,
    settings: GuaranteeSettings,
) -> Estimate:
    """The mean that the theorem is about: each unit counts once, however many items it has.

    Under --by it counts once for each group, and pairs with no group of their own take no part.
    Under --per-unit it counts as 1 if it reaches the target, and else as 0.
    """
    (values, image), rule = measure, coverage.rule
    cell = units.of_boxes(image)
    if rule is not None and rule.by is not None:
        found = coverage.matches.found
        own = ~rule.lacks_own_group(found)
        cell = np.unique(
            (cell * len(rule.groups) + rule.group_of(found))[own], return_inverse=True
        )[1]
        values, image = values[own], image[own]
    sizes = np.bincount(cell)[cell]
    if not settings.per_unit:
        return Estimate.of(values, independent.of_image[image], 1 / sizes)
    first = np.unique(cell, return_index=True)[1]
    reaches = np.bincount(cell, values)[cell] / sizes >= target_of(settings.alpha) - 1e-9
    return Estimate.of(reaches[first], independent.of_image[image[first]])


class Claim:
    """Without `margins` nothing is promised, and shares have no target."""

    def __init__(
        self, coverage: Coverage, units: Units, independent: Units, margins: Margins | None
    ) -> None:
        self.coverage, self._units, self._margins = coverage, units, margins
        self.independent = independent
        self._level = LEVELS[margins.settings.level if margins else "box"]
        self.measures = self._level.promised(margins.settings) if margins else ()
        self.target = target_of(margins.settings.alpha if margins else 0)
        self._label_sets = margins.rule.label_sets if margins else None
        self.gated = (*self.measures, "label") if self._label_sets else self.measures

    def target_of(self, name: str) -> float:
        label_alpha = self._margins and self._margins.settings.label_alpha
        return target_of(label_alpha) if name == "label" and label_alpha else self.target

    def promised_target(self, name: str) -> float:
        """What a figure of `promised` is held against."""
        return (self._margins and self._margins.guarantee.chance) or self.target_of(name)

    def measure(self, name: str) -> Measure:
        return self._level.measure(self.coverage, name)

    def estimate(self, name: str, rows: Ints | None = None) -> Estimate:
        """The mean over the items `rows`, each counting once."""
        values, image = self.measure(name)
        chosen = slice(None) if rows is None else rows
        return Estimate.of(values[chosen], self.independent.of_image[image[chosen]])

    def share(self, name: str, rows: Ints | None = None, tests: int = 1) -> Share:
        """`estimate`, held against the target as one of `tests` that are judged together."""
        found = self.estimate(name, rows)
        if name not in self.measures:
            return Share.of(found)
        size, risk = self.calibration_size(rows), FALSE_ALARMS / tests / len(self.measures)
        return Share.of(found, self.target, found.is_below(self.target, size, risk))

    @cached_property
    def promised(self) -> dict[str, Estimate]:
        """Each promised measure, weighed as the guarantee says."""
        if self._margins is None:
            return {}
        units, settings = self._units, self._margins.settings
        if not self._margins.guarantee.weighs_units_equally:
            units = Units.of_images(units.images).chosen("box")
        return {
            name: promised_estimate(
                self.measure(name), self.coverage, units, self.independent, settings
            )
            for name in self.gated
        }

    def promised_calibration_size(self, name: str) -> float:
        """The effective size of the calibration data behind the figures of `promised`."""
        assert self._margins is not None
        if name == "label" and self._label_sets:
            return self._label_sets.units
        guarantee = self._margins.guarantee
        return guarantee.units if guarantee.chance else self.calibration_size()

    def calibration_size(self, rows: Ints | None = None) -> float:
        """The effective size of the calibration data behind the margins of the items `rows`."""
        sizes = self._group_sizes
        if len(sizes) == 1 or not len(self._groups):
            return float(sizes[0])
        groups = self._groups if rows is None else self._groups[rows]
        mix = np.bincount(groups, minlength=len(sizes)) / len(groups)
        return 1 / float((mix**2 / sizes).sum())

    @cached_property
    def _groups(self) -> Ints:
        assert self._margins is not None
        return self._margins.rule.group_of(self.coverage.matches.found)

    @cached_property
    def _group_sizes(self) -> Floats:
        """A unit is taken to be worth as many independent items in calibration as it is here."""
        assert self._margins is not None
        overall = self.estimate(self.measures[0])
        if self._margins.tracking:
            # Updated margins rest on their last few batches, however large the calibration was.
            share = overall.effective_size / overall.n if overall.n else 1
            return np.array([max(share * recent_pairs(self._margins.settings.alpha), 1)])
        per_unit = overall.effective_size / overall.effective_units if overall.n else 1
        return np.array([min(g.effective_units * per_unit, g.n) for g in self._margins.rule.groups])
