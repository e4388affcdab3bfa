"""Levels `coordinate` and `box`, whose promise is about the objects that were detected."""

import math
from abc import abstractmethod
from dataclasses import replace
from fractions import Fraction

import numpy as np

from cpb.conformal.coverage import Coverage
from cpb.conformal.estimates import Estimate
from cpb.conformal.label_sets import calibrate_label_sets
from cpb.conformal.levels.level import Calibration, Level, Wording
from cpb.conformal.levels.missing_fields import widen_for_either_kind
from cpb.conformal.levels.refusal import too_few_units
from cpb.conformal.methods import METHODS, AnyShape
from cpb.conformal.methods.fitting import MOST_PAIRS
from cpb.conformal.methods.informed import Informed
from cpb.conformal.methods.shape import Pairs
from cpb.conformal.pictures import Border, PictureSizes, choose_border
from cpb.conformal.quantile import Ranking, Risk, Sample, exact
from cpb.conformal.rule import Group, Quantiles, Rule, band_names, members_of
from cpb.data.boxes import SIDES, Boxes, largest_side
from cpb.data.units import Units
from cpb.matching.labelled import Labelled
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Floats, Ints, Mask, mask_of_rows, rows_by_value
from cpb.support.errors import UnsupportedError
from cpb.support.text import percent

# The share of units that fit a shape rises from 0 to its most between these numbers of units.
_MOST_FIT_SHARE, _FIT_FROM_UNITS, _FULL_FIT_UNITS = 0.3, 50, 500
_LEAST_FIT_VIDEOS = 10  # a shape that is fitted on fewer does worse on new ones
_MISSED_ARE_NOT_COVERED = "objects that the detector missed are not covered"


class PairLevel(Level):
    item, splits = "pair", 100

    @abstractmethod
    def takes_largest_side(self, settings: GuaranteeSettings) -> bool:
        """Whether a pair has one score, that of its worst side, and not one for each side."""

    @abstractmethod
    def risk(self, settings: GuaranteeSettings) -> Risk:
        """The risk of each quantile."""

    def units_needed(self, settings: GuaranteeSettings) -> int:
        return self.risk(settings).units_needed

    def calibrate(
        self, labelled: Labelled, units: Units, settings: GuaranteeSettings
    ) -> Calibration:
        matches, data = labelled.matches, labelled.matches.data
        found, true = matches.found, matches.true.corners
        self._require_enough_pairs(found, units, settings)
        method = METHODS[settings.method]
        shape, fitted_on = method.shape, 0
        if method.fit and (fitting := self._fitting_pairs(found, units, settings)) is not None:
            image = found.image[fitting]
            sizes, source = data.images.sizes[image], units.independent.of_image[image]
            shape = method.fit(Pairs(found[fitting], true[fitting], sizes, source), settings)
            found, true, fitted_on = found[~fitting], true[~fitting], len(image)
        assert isinstance(shape, AnyShape)

        unit = units.of_boxes(found.image)
        parts = [([], np.arange(len(found))), *self._groups(found, unit, settings)]
        samples = [Sample(unit[rows], units.are_small) for _, rows in parts]
        risk = self.risk(settings)
        if isinstance(shape, Informed):
            complete = shape.has_fields(found)
            with_fields = [Sample(unit[rows[complete[rows]]]) for _, rows in parts]
            shape = shape if all(one.supports(risk) for one in with_fields) else shape.plain
        border = self._border(true, data.images.sizes.take(found.image, axis=0), samples, settings)
        columns = self._score_columns(shape.nonconformity(found, true), border, settings)
        rankings = [
            [Ranking(column[rows], sample) for column in columns]
            for (_, rows), sample in zip(parts, samples)
        ]

        def at_alpha(alpha: float) -> list[Quantiles] | None:
            risk = self.risk(replace(settings, alpha=alpha))
            values = [[ranking.threshold(risk) for ranking in some] for some in rankings]
            if math.isinf(max(map(max, values))):
                return None
            return [_quantiles(some, settings) for some in values]

        quantiles = at_alpha(settings.alpha)
        assert quantiles is not None
        names = data.classes.names if settings.by == "class" else band_names(settings.size_bands)
        groups = [
            Group(", ".join(names[m] for m in members) or "all", members, t, s.n, s.effective_units)
            for (members, _), t, s in zip(parts, quantiles, samples)
        ]
        rule = Rule(
            shape,
            groups,
            settings.by,
            settings.size_bands if settings.by == "size" else (),
            border.overhang,
            PictureSizes.of(data.images.sizes[mask_of_rows(matches.found.image, len(data.images))]),
            settings.clip,
            calibrate_label_sets(matches, units, settings) if settings.label_alpha else None,
        )
        if isinstance(shape, Informed):

            def quantiles_among(chosen: Mask, scores: list[Floats]) -> list[Quantiles]:
                of_groups = []
                for rows in (rows[chosen[rows]] for _, rows in parts):
                    sample = Sample(unit[rows], units.are_small)
                    of_groups.append([Ranking(one[rows], sample).threshold(risk) for one in scores])
                return [_quantiles(values, settings) for values in of_groups]

            plainly = self._score_columns(shape.plain.nonconformity(found, true), border, settings)
            plain_t = quantiles_among(np.ones(len(found), bool), plainly)
            complete_t = quantiles_among(shape.has_fields(found), columns)
            rule = widen_for_either_kind(rule, plain_t, complete_t, found, true)
        source = units.independent.in_fixed_order()[data.objects.image]
        detected = Estimate.of(~matches.missed, source)
        images = Sample(found.image).units
        fewest = min(s.units for s, group in zip(samples, groups) if not group.is_pool)
        chance = self.risk(settings).chance(fewest)
        return Calibration(
            rule, samples[0], images, fitted_on, settings.threshold, at_alpha, detected, chance
        )

    def image_nonconformity(self, coverage: Coverage) -> Floats:
        """The mean over each image's pairs, or minus infinity if it has none."""
        image, count = coverage.matches.found.image, len(coverage.labelled.data.images)
        totals, pairs = (
            np.bincount(image, weights, count)[coverage.images_with_objects]
            for weights in (largest_side(coverage.side_nonconformity), None)
        )
        return np.where(pairs > 0, totals / np.maximum(pairs, 1), -np.inf)

    def _require_enough_pairs(
        self, found: Boxes, units: Units, settings: GuaranteeSettings
    ) -> None:
        if not len(found):
            raise UnsupportedError(
                f"No detection pairs with an object at a score of {settings.threshold:g} or more "
                f"and an IoU of {settings.iou:g}, so there is nothing to calibrate on. Check the "
                "files with `cpb match`, or lower --score-threshold."
            )

        def works(other_units: Units, asked: GuaranteeSettings) -> bool:
            return Sample(other_units.of_boxes(found.image)).supports(self.risk(asked))

        if not works(units, settings):
            count, needed = (
                Sample(units.of_boxes(found.image)).units,
                self.risk(settings).units_needed,
            )
            noun = f"{units.noun} with a detected object"
            raise too_few_units(count, needed, noun, units, settings, works)

    def _groups(
        self, found: Boxes, unit: Ints, settings: GuaranteeSettings
    ) -> list[tuple[list[int], Ints]]:
        """The members and rows of each group of --by. Those too small to stand alone are pooled."""
        if settings.by is None:
            return []
        member = members_of(found, settings.by, settings.size_bands)
        groups: list[tuple[list[int], Ints]] = []
        small, needed = [], self.risk(settings).units_needed
        if (
            settings.per_unit and not settings.delta
        ):  # the rarest group would set the chance for all
            needed = max(needed, Sample(unit).units // 2)
        for one, rows in rows_by_value(member).items():
            if Sample(unit[rows]).units >= needed:
                groups.append(([one], rows))
            else:
                small.append(one)
        pool = np.flatnonzero(np.isin(member, small))
        return [*groups, (small, pool)] if Sample(unit[pool]).units >= needed else groups

    def _fitting_pairs(
        self, found: Boxes, units: Units, settings: GuaranteeSettings
    ) -> Mask | None:
        """The pairs that a shape is fitted on, or None. This looks at counts, never at errors."""
        count = Sample(units.of_image[found.image]).units
        share = min(
            _MOST_FIT_SHARE  # fields say nothing until they are fitted
            if settings.features
            else np.interp(count, [_FIT_FROM_UNITS, _FULL_FIT_UNITS], [0, _MOST_FIT_SHARE]),
            MOST_PAIRS / len(found),
            1 - 2 * self.risk(settings).units_needed / count,  # leave the quantile twice its need
        )
        if share <= 0 or Sample(units.independent.of_image[found.image]).units < _LEAST_FIT_VIDEOS:
            return None
        fitting = units.draw(found.image, share, np.random.default_rng(settings.seed))[found.image]
        if not fitting.any():
            return None
        # Fitting is not worth it if it costs a third of the groups their own margins.
        unit = units.of_boxes(found.image)
        before = len(self._groups(found, unit, settings))
        after = len(self._groups(found[~fitting], unit[~fitting], settings)) if before else 0
        return fitting if not before or 3 * after > 2 * before else None

    def _border(
        self, true: Floats, sizes: Floats, samples: list[Sample], settings: GuaranteeSettings
    ) -> Border:
        is_average = not (settings.delta or settings.per_unit)  # as `choose_border` needs
        if METHODS[settings.method].fit is None or settings.clip or not is_average:
            return Border(None, None)
        spare = min(sample.allowed_unit_loss(self.risk(settings).alpha) for sample in samples)
        return choose_border(true, sizes, samples[0], float(spare))

    def _score_columns(
        self, scores: Floats, border: Border, settings: GuaranteeSettings
    ) -> list[Floats]:
        """The scores that each get a quantile. An inner side's score is minus the outer side's."""
        outer = scores if border.beyond is None else np.where(border.beyond, np.inf, scores)
        if self.takes_largest_side(settings):
            return [largest_side(np.maximum(outer, -scores) if settings.inner else outer)]
        return [*outer.T, *(-scores.T if settings.inner else ())]


class CoordinateLevel(PairLevel):
    def takes_largest_side(self, settings: GuaranteeSettings) -> bool:
        return False

    def risk(self, settings: GuaranteeSettings) -> Risk:
        return Risk.of(settings)

    def promised(self, settings: GuaranteeSettings) -> tuple[str, ...]:
        return SIDES

    def wording(self, settings: GuaranteeSettings, share: str, unit: str | None) -> Wording:
        return Wording(
            f"that side of the conformal box holds for at least {share} of "
            f"{_detected_objects(settings, unit)}",
            f"whole boxes hold less often, and {_MISSED_ARE_NOT_COVERED}",
            "any one side",
        )


class BoxLevel(PairLevel):
    def takes_largest_side(self, settings: GuaranteeSettings) -> bool:
        return METHODS[settings.method].fit is not None or settings.correction == "max"

    def risk(self, settings: GuaranteeSettings) -> Risk:
        sides = 8 if settings.inner else 4
        return Risk.of(settings, 1 if self.takes_largest_side(settings) else sides)

    def promised(self, settings: GuaranteeSettings) -> tuple[str, ...]:
        return ("both",) if settings.inner else ("box",)

    def wording(self, settings: GuaranteeSettings, share: str, unit: str | None) -> Wording:
        promise = f"at least {share} of {_detected_objects(settings, unit)} lie wholly inside "
        promise += "their conformal box"
        if settings.inner:
            promise += " and wholly contain its inner box"
        if settings.label_alpha is not None:
            label_risk = exact(settings.label_alpha)
            both = max(1 - exact(settings.alpha) - label_risk, Fraction(0))
            promise += (
                f", at least {percent(float(1 - label_risk))} have their true class in its label "
                f"set, and so at least {percent(float(both))} have both"
            )
        return Wording(promise, _MISSED_ARE_NOT_COVERED)


def _detected_objects(settings: GuaranteeSettings, unit: str | None) -> str:
    objects = f"a new {unit}'s detected objects" if unit else "the detected objects"
    limits = f"raw score {settings.threshold:g} or more, IoU {settings.iou:g} or more"
    return f"{objects} ({limits}{', under any class' if settings.label_alpha else ''})"


def _quantiles(values: list[float], settings: GuaranteeSettings) -> Quantiles:
    t = values * 8 if len(values) == 1 else values
    return Quantiles((t[0], t[1], t[2], t[3]), (t[4], t[5], t[6], t[7]) if settings.inner else None)
