"""Choosing the score threshold and the shape that flag the least of each picture.

Any choice gives a valid guarantee, as the final quantile comes from other images. So the search
is free to be approximate.
"""

import math
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from cpb.conformal.cost import flagged_shares
from cpb.conformal.levels.losses import (
    EstimateNeeded,
    ImagesWithObjects,
    RankImages,
    needed_at_best,
)
from cpb.conformal.methods import METHODS, AnyShape
from cpb.conformal.methods.paper import Multiplicative
from cpb.conformal.methods.powers import Powers
from cpb.conformal.quantile import Ranking, Risk, Sample
from cpb.data.boxes import OUTWARD, Sides, extents, residuals
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.matching.matches import match
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Floats
from cpb.support.curve import Curve

_BOXES_PER_OBJECT = 0.5 * 1.15 ** np.arange(23)  # the thresholds tried keep this many
_SHAPE_OPTIONS = {
    "across_power": (0, 0.35, 0.7, 1),
    "height_weight": (0.25, 0.5, 1, 2),
    "score_slope": (-1, 0, 1),
}
_ALONG_POWER = -0.2
_LEAST_GAIN = 1.02  # a smaller gain over the usual shape is most likely noise
_EXTRA_BOXES_POWER = 0.05  # twice the boxes must save 3.5% of the area
_ROOM = 3  # standard errors between the loss that no margin removes and the allowed one
_LEAST_PAIRS_FOR_BIAS = 100
_LINES = 32


class _Choice(NamedTuple):
    threshold: float
    across_power: float = 0.35
    height_weight: float = 1
    score_slope: float = 0


def lowest_threshold(data: Dataset, settings: GuaranteeSettings) -> float:
    """The given threshold, or else one that every detection passes."""
    if settings.score_threshold is not None:
        return settings.score_threshold
    return float(math.floor(data.detections.scores.min(initial=0)))


def fixed_shape(settings: GuaranteeSettings) -> AnyShape:
    """The method's shape; for one that fits, what it uses without the data for a search."""
    method = METHODS[settings.method]
    assert isinstance(method.shape, AnyShape)
    return Multiplicative() if method.fit else method.shape


class Search:
    def __init__(
        self,
        data: Dataset,
        units: Units,
        final: Sample,
        estimate_needed: EstimateNeeded,
        rank: RankImages,
        settings: GuaranteeSettings,
    ) -> None:
        """`data` is the fitting images. Of the `final` sample, only the counts are known here."""
        self._data, self._settings, self._above = data, settings, cache(data.above)
        self._images, self._rank = ImagesWithObjects(data, units), rank
        self._estimate_needed = estimate_needed
        self._learns_shape = METHODS[settings.method].fit is not None
        ranks = Ranking(np.arange(float(final.units)), Sample(np.arange(final.units)))
        self._allowed_loss = 1 - (ranks.threshold(Risk.of(settings)) + 1) / final.units
        self._relative_variance = 1 / self._images.sample.units + 1 / final.units

    def cheapest(self, lowest: float) -> tuple[float, AnyShape]:
        """A threshold from `lowest` up, and a shape."""
        cost, thresholds = cache(self._cost), self._thresholds(lowest)

        def best_among(some: list[float], choice: _Choice) -> _Choice:
            return min((choice._replace(threshold=threshold) for threshold in some), key=cost)

        def best_near(choice: _Choice) -> _Choice:
            at = thresholds.index(choice.threshold)
            return best_among(thresholds[max(at - 2, 0) : at + 3], choice)

        best = best_near(best_among(thresholds[::3], _Choice(lowest)))
        if self._learns_shape:
            for name, values in _SHAPE_OPTIONS.items():
                rival = min((best._replace(**{name: value}) for value in values), key=cost)
                best = rival if _LEAST_GAIN * cost(rival) < cost(best) else best
            best = best_near(best)
        return best.threshold, self._shape(best)

    def _thresholds(self, lowest: float) -> list[float]:
        if self._settings.score_threshold is not None:
            return [lowest]
        scores = np.sort(self._data.detections.scores)[::-1]
        kept = (_BOXES_PER_OBJECT * len(self._data.objects)).astype(int)
        return sorted({lowest, *map(_short, scores[kept[kept < len(scores)]].tolist())})

    def _shape(self, choice: _Choice) -> AnyShape:
        scores = self._above(choice.threshold).detections.scores
        if not self._learns_shape or not len(scores):
            return fixed_shape(self._settings)
        knots = np.unique(np.quantile(scores, np.linspace(0, 1, 9), method="lower"))
        weights = np.exp(choice.score_slope * np.linspace(-1, 0, len(knots))).round(4)
        return Powers(
            self._bias,
            choice.across_power,
            _ALONG_POWER,
            (1, choice.height_weight, 1, choice.height_weight),
            Curve(knots.tolist(), weights.tolist()),
        )

    def _cost(self, choice: _Choice) -> float:
        """The area flagged, over the margins that the final sample is likely to give."""
        data, images, allowed = self._above(choice.threshold), self._images, self._allowed_loss
        uncoverable = self._rank(images, needed_at_best(data)).uncoverable_share
        if uncoverable + _ROOM * self._error(max(uncoverable, 1 / images.sample.n)) > allowed:
            return math.inf
        shape, found = self._shape(choice), data.detections
        ranking = self._rank(images, self._estimate_needed(data, shape))
        shift, scale = shape.shift_and_scale(found)
        area = 0.0
        for errors in (-1, 0, 1):
            t = ranking.at_mean_loss(max(allowed + errors * self._error(allowed), uncoverable))
            boxes = found.corners + (shift + t * scale) * OUTWARD
            area += flagged_shares(boxes, found.image, self._sizes, data.images.ranks, _LINES).sum()
        return float(area * max(len(found) / len(data.objects), 1) ** _EXTRA_BOXES_POWER)

    def _error(self, share: float) -> float:
        """The standard error of a share's difference between the fitting and the final images."""
        return math.sqrt(share * (1 - share) * self._relative_variance)

    @cached_property
    def _sizes(self) -> Floats:
        """Where an image's size is unknown, the extent of all the objects stands in."""
        sizes = self._data.images.sizes
        return np.where(np.isnan(sizes), self._data.objects.corners[:, 2:].max(0).clip(1e-9), sizes)

    @cached_property
    def _bias(self) -> Sides:
        """How much more each side falls short than the others do, as a share of the box."""
        matches = match(self._data, self._settings.iou, "greedy")
        found = matches.found.corners
        if len(found) < _LEAST_PAIRS_FOR_BIAS:
            return (0, 0, 0, 0)
        short = np.quantile(residuals(found, matches.true.corners) / extents(found), 0.75, axis=0)
        return tuple((short - short.mean()).round(4).tolist())


def _short(score: float) -> float:
    """A threshold of few digits, just under `score`, that also tells scores near 1 apart."""
    gap = min(abs(score), abs(1 - score))
    digits = min(2 - math.floor(math.log10(gap)), 12) if gap else 0
    return round(math.floor(score * 10.0**digits + 1e-6) / 10.0**digits, 12)
