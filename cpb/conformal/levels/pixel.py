"""Level `pixel`: the share of an object's area that is covered, missed objects included.

A few points of each object stand in for its area wherever an estimate will do. The margin that is
issued comes from the exact area.
"""

import math
from functools import partial

import numpy as np

from cpb.conformal.area import AreaCover
from cpb.conformal.levels.images import RecallLevel, inside_the_union
from cpb.conformal.levels.level import Wording
from cpb.conformal.levels.losses import FindThreshold, ImagesWithObjects, growth_of
from cpb.conformal.levels.luck import threshold_beyond_luck
from cpb.conformal.methods.shape import Shape
from cpb.conformal.quantile import Ranking, Risk
from cpb.data.dataset import Dataset
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Floats

_FIRST_BRACKET = 0.02  # around the estimate of t, as a share of it
_TOLERANCE = 0.002  # how much too high t may be, as a share of it
_MOST_STEPS = 60


class PixelLevel(RecallLevel):
    def estimate_needed(self, data: Dataset, shape: Shape) -> Floats:
        return _area_cover(data, shape).needed_at_points()

    def rank(
        self, settings: GuaranteeSettings, images: ImagesWithObjects, needed: Floats
    ) -> Ranking:
        """`needed` has a row of points for each object, or one value for all of it."""
        points = needed.size // len(needed)
        return Ranking(needed.ravel(), images.sample, np.repeat(images.of_object, points))

    def rank_for_margin(
        self, settings: GuaranteeSettings, images: ImagesWithObjects, data: Dataset, shape: Shape
    ) -> tuple[Ranking, FindThreshold]:
        cover = _area_cover(data, shape)
        ranking = self.rank(settings, images, cover.needed_at_points())
        return ranking, partial(_exact_threshold, cover, images, ranking)

    def promised(self, settings: GuaranteeSettings) -> tuple[str, ...]:
        return ("pixel",)

    def wording(self, settings: GuaranteeSettings, share: str, unit: str | None) -> Wording:
        image = f"a new {unit}'s images" if unit else "a new image"
        return Wording(
            f"at least {share} of the area of an object in {image}, on average and missed objects "
            f"included, lies {inside_the_union(settings)}",
            "a single object may be covered only in part, or not at all",
        )


def _area_cover(data: Dataset, shape: Shape) -> AreaCover:
    return AreaCover(growth_of(data, shape), data.objects.corners, data.groups(data.objects))


def _exact_threshold(
    cover: AreaCover, images: ImagesWithObjects, sampled: Ranking, risk: Risk
) -> float:
    """A t at which the exact losses have the guarantee, and that is hardly above the least one."""
    estimate = threshold_beyond_luck(sampled, risk)
    if math.isinf(estimate):  # the loss that no margin removes is exact in `sampled` too
        return estimate
    highest = float(cover.whole_at.max(initial=0, where=np.isfinite(cover.whole_at)))

    def image_losses(t: float) -> Floats:
        return np.bincount(images.of_object, cover.uncovered_shares(t)) / images.counts

    first = {0.0, estimate * (1 - _FIRST_BRACKET), estimate * (1 + _FIRST_BRACKET), highest}
    losses = {t: image_losses(t) for t in first if t <= highest}
    for _ in range(_MOST_STEPS):
        high = threshold_beyond_luck(_rank_steps(losses, images), risk)
        low = max((t for t in losses if t < high), default=high)
        if math.isinf(high) or high - low <= _TOLERANCE * high:
            break
        middle = min((low + high) / 2, 1.5 * low or math.inf)
        losses[middle] = image_losses(middle)
    return high


def _rank_steps(losses: dict[float, Floats], images: ImagesWithObjects) -> Ranking:
    """Rank losses that are known at some values of t, and taken not to fall in between.

    That never understates a loss. What is left at the highest t is taken to be uncoverable.
    """
    known = sorted(losses)
    left = np.minimum.accumulate([losses[t] for t in known])
    falls = -np.diff(left, axis=0, prepend=1, append=0)
    step, image = np.nonzero(falls)
    return Ranking(np.array([*known, np.inf])[step], images.sample, image, falls[step, image])
