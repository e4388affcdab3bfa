"""One margin from whole images, missed objects included; and levels `image` and `recall`."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np

from cpb.conformal.cost import BoxCost, box_cost
from cpb.conformal.coverage import Coverage, objects_required
from cpb.conformal.levels import search
from cpb.conformal.levels.level import Calibration, Level, Wording
from cpb.conformal.levels.losses import (
    FindThreshold,
    ImagesWithObjects,
    needed_at_best,
    needed_per_object,
)
from cpb.conformal.levels.luck import threshold_beyond_luck, units_to_rule_out_luck
from cpb.conformal.levels.refusal import Works, refusal, too_few_units
from cpb.conformal.methods import METHODS
from cpb.conformal.methods.shape import Shape
from cpb.conformal.pictures import PictureSizes
from cpb.conformal.quantile import Ranking, Risk, Sample, least_that_works
from cpb.conformal.rule import Group, Quantiles, Rule
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.matching.labelled import Labelled
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Floats, Mask
from cpb.support.errors import UnsupportedError
from cpb.support.text import percent

_FIT_SHARE = 1 / 3
# The search gains nothing from more than all three of these.
_AMPLE_OBJECTS, _AMPLE_IMAGES, _AMPLE_UNITS = 5000, 400, 30
_LEAST_FIT_IMAGES, _LEAST_FIT_UNITS = 40, 10


class WholeImageLevel(Level):
    item, splits = "image", 10

    @abstractmethod
    def rank(
        self, settings: GuaranteeSettings, images: ImagesWithObjects, needed: Floats
    ) -> Ranking:
        """The images' losses, given the t that covers each object."""

    @abstractmethod
    def describe_uncoverable(self, share: str) -> str:
        """What it means that this much loss is left at any margin."""

    def other_options(self, units: Units, settings: GuaranteeSettings, works: Works) -> list[str]:
        """Remedies for a refusal that only this level has."""
        return []

    def units_needed(self, settings: GuaranteeSettings) -> int:
        return units_to_rule_out_luck(Risk.of(settings))

    def estimate_needed(self, data: Dataset, shape: Shape) -> Floats:
        """What `rank` takes, quickly and roughly: for choosing a threshold and a shape."""
        return needed_per_object(data, shape, exact=False)

    def rank_for_margin(
        self, settings: GuaranteeSettings, images: ImagesWithObjects, data: Dataset, shape: Shape
    ) -> tuple[Ranking, FindThreshold]:
        """The images' losses, which may be estimates, and how to find the t that is issued."""
        ranking = self.rank(settings, images, needed_per_object(data, shape))
        return ranking, partial(threshold_beyond_luck, ranking)

    def calibrate(
        self, labelled: Labelled, units: Units, settings: GuaranteeSettings
    ) -> Calibration:
        data = labelled.data
        whole, works = ImagesWithObjects(data, units), partial(self._works, data)
        if whole.sample.units < (needed := self.units_needed(settings)):
            noun = f"{self.unit_noun(units)} with an object"
            raise too_few_units(whole.sample.units, needed, noun, units, settings, works)
        threshold, shape = search.lowest_threshold(data, settings), search.fixed_shape(settings)
        held_out, images = data, whole
        if (fitting := _fitting_images(data, whole, units, settings)) is not None:
            held_out = data.on_images(~fitting)
            images = ImagesWithObjects(held_out, units)
            chooser = search.Search(
                data.on_images(fitting),
                units,
                images.sample,
                self.estimate_needed,
                partial(self.rank, settings),
                settings,
            )
            threshold, shape = chooser.cheapest(threshold)
        ranking, find_t = self.rank_for_margin(settings, images, held_out.above(threshold), shape)
        issued = find_t(Risk.of(settings))

        def at_alpha(alpha: float) -> list[Quantiles] | None:
            risk = Risk.of(replace(settings, alpha=alpha))
            t = issued if alpha == settings.alpha else threshold_beyond_luck(ranking, risk)
            return [Quantiles((t, t, t, t))] if math.isfinite(t) else None

        quantiles, sample = at_alpha(settings.alpha), images.sample
        if quantiles is None:
            raise self._too_many_misses(ranking, threshold, data, units, settings)
        rule = Rule(
            shape,
            [Group("all", [], quantiles[0], sample.n, sample.effective_units)],
            picture_sizes=PictureSizes.of(data.images.sizes[whole.images]),
            clip=settings.clip,
        )
        fitted_on = whole.sample.n - sample.n
        chance = Risk.of(settings).chance(sample.units)
        return Calibration(rule, sample, sample.n, fitted_on, threshold, at_alpha, None, chance)

    def image_nonconformity(self, coverage: Coverage) -> Floats:
        data, rule = coverage.labelled.data, coverage.rule
        assert rule is not None
        images = ImagesWithObjects(data, Units.of_images(data.images))
        scores = _enough_covered_at(images, needed_per_object(data, rule.shape), coverage.beta)
        return scores - rule.groups[0].t.outer[0]

    def cost(self, coverage: Coverage, threshold: float) -> BoxCost:
        data, pictures = coverage.labelled.data, coverage.labelled.pictures
        return box_cost(
            coverage.boxes.outer, data.detections.image, data.images, pictures, threshold
        )

    def _works(self, data: Dataset, units: Units, asked: GuaranteeSettings) -> bool:
        """Whether calibrating with every detection of `data` would succeed."""
        images, needed = ImagesWithObjects(data, units), needed_at_best(data)
        if not images.sample.n:
            return False
        rankings = [self.rank(asked, images, needed)]
        if (fitting := _fitting_images(data, images, units, asked)) is not None:
            rest = ImagesWithObjects(data.on_images(~fitting), units)
            rankings.append(self.rank(asked, rest, needed[~fitting[data.objects.image]]))
        return all(math.isfinite(threshold_beyond_luck(one, Risk.of(asked))) for one in rankings)

    def _too_many_misses(
        self,
        ranking: Ranking,
        threshold: float,
        data: Dataset,
        units: Units,
        settings: GuaranteeSettings,
    ) -> UnsupportedError:
        share, works = ranking.uncoverable_share, partial(self._works, data)
        cause = (
            f"No margin is enough at alpha {settings.alpha:g}: at a score threshold of "
            f"{threshold:g}, {self.describe_uncoverable(f'{share:.1%}')}."
        )
        if share < settings.alpha and settings.per_unit:
            cause += f" In some {self.unit_noun(units)}s, that is near alpha or above it."
        elif share < settings.alpha:
            cause += (
                f" From {ranking.sample.units:,} {self.unit_noun(units)}s, that is too near alpha "
                "to rule out luck, and more of them may do."
            )
        options, lowest = [], search.lowest_threshold(data, settings)
        if data.left_out["below_threshold"]:
            cause += " Try a lower --score-threshold, or leave it out to have it chosen."
        elif works(units, replace(settings, score_threshold=lowest, method="multiplicative")):
            options.append(f"--score-threshold {lowest:g} --method multiplicative: every detection")
        else:
            cause += " Export detections with lower scores: no threshold of this file is enough."
        options += self.other_options(units, settings, works)
        return refusal(cause, options, ranking.sample.units, units, settings, works)


class ImageLevel(WholeImageLevel):
    def rank(
        self, settings: GuaranteeSettings, images: ImagesWithObjects, needed: Floats
    ) -> Ranking:
        return Ranking(_enough_covered_at(images, needed, settings.beta), images.sample)

    def promised(self, settings: GuaranteeSettings) -> tuple[str, ...]:
        return ("image",)

    def wording(self, settings: GuaranteeSettings, share: str, unit: str | None) -> Wording:
        most = f"at least {percent(1 - settings.beta)}" if settings.beta else "all"
        images = f"a new {unit}'s images" if unit else "the images"
        return Wording(
            f"in at least {share} of {images} with objects, {most} of the objects, missed ones "
            f"included, lie {inside_the_union(settings)}",
            "no single object or image is sure to be covered",
        )

    def describe_uncoverable(self, share: str) -> str:
        return f"{share} of the images have too many objects with no detection of their class"

    def other_options(self, units: Units, settings: GuaranteeSettings, works: Works) -> list[str]:
        beta = least_that_works(
            lambda beta: beta > settings.beta and works(units, replace(settings, beta=beta))
        )
        return [f"--beta {beta:g}: more of an image's objects may stay uncovered"] if beta else []


class RecallLevel(WholeImageLevel):
    def rank(
        self, settings: GuaranteeSettings, images: ImagesWithObjects, needed: Floats
    ) -> Ranking:
        return Ranking(needed, images.sample, images.of_object)

    def promised(self, settings: GuaranteeSettings) -> tuple[str, ...]:
        return ("recall",)

    def wording(self, settings: GuaranteeSettings, share: str, unit: str | None) -> Wording:
        image = f"a new {unit}'s images, on average" if unit else "a new image"
        return Wording(
            f"at least {share} of the objects in {image}, missed ones included, lie "
            f"{inside_the_union(settings)}",
            "a single image may fall far short",
        )

    def describe_uncoverable(self, share: str) -> str:
        return f"on average {share} of an image's objects have no detection of their class in it"


def inside_the_union(settings: GuaranteeSettings) -> str:
    return (
        "inside the union of the conformal boxes of their class "
        f"(raw score {settings.threshold:g} or more)"
    )


def _enough_covered_at(images: ImagesWithObjects, needed: Floats, beta: float) -> Floats:
    """The smallest t at which a share 1 - beta of each image's objects is covered."""
    order = np.argsort(needed)
    order = order[np.argsort(images.of_object[order], kind="stable")]
    starts = np.cumsum(images.counts) - images.counts
    scores: Floats = needed[order[starts + objects_required(images.counts, beta) - 1]]
    return scores


def _fitting_images(
    data: Dataset, whole: ImagesWithObjects, units: Units, settings: GuaranteeSettings
) -> Mask | None:
    """The images that choose the threshold and the shape, or None. This looks at counts only."""
    if settings.score_threshold is not None and METHODS[settings.method].fit is None:
        return None
    if settings.per_unit and whole.sample.units < _LEAST_FIT_UNITS:  # each one raises the chance
        return None
    ample = (_AMPLE_OBJECTS / len(whole.of_object), _AMPLE_IMAGES / whole.sample.n)
    share = min(_FIT_SHARE, max(*ample, _AMPLE_UNITS / whole.sample.units))
    # Images without objects are drawn too: the boxes on them are part of the cost.
    among = np.concatenate([whole.images, data.detections.image])
    fitting = units.draw(among, share, np.random.default_rng(settings.seed))
    rest = Sample(units.of_image[whole.images[~fitting[whole.images]]])
    # The rest must have room for the images that no margin can cover.
    roomy = rest.units >= units_to_rule_out_luck(
        Risk.of(replace(settings, alpha=settings.alpha / 2))
    )
    return fitting if roomy and whole.sample.n - rest.n >= _LEAST_FIT_IMAGES else None
