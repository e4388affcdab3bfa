"""Detections with their truth, as calibration and evaluation both see them."""

from functools import cached_property

import numpy as np

from cpb.data.dataset import Dataset
from cpb.matching.matches import Matches, clip_objects, match, match_any_class
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Mask


class Labelled:
    """The one place where boxes are paired and then, under --clip, cut at the picture's border.

    Pairing comes first, so --clip never changes which objects count as detected. It is done only
    when somebody asks for the pairs.
    """

    def __init__(
        self,
        data: Dataset,
        settings: GuaranteeSettings,
        matches: Matches | None = None,
        pictures: Mask | None = None,
    ) -> None:
        """`matches` are those of `data`, if they are known already."""
        self._unclipped, self._settings, self._known_matches = data, settings, matches
        # A part keeps the whole table of images, and this says which of them it has.
        self.pictures = np.ones(len(data.images), bool) if pictures is None else pictures

    @cached_property
    def data(self) -> Dataset:
        return clip_objects(self._unclipped)[0] if self._settings.clip else self._unclipped

    @cached_property
    def matches(self) -> Matches:
        settings = self._settings
        if self._known_matches is None:
            pair = match if settings.label_alpha is None else match_any_class
            self._known_matches = pair(self._unclipped, settings.iou, settings.matcher)
        return self._known_matches.clipped() if settings.clip else self._known_matches

    def pair_now(self) -> None:
        """Pair the boxes once, for all the parts that are taken later."""
        _ = self.matches

    def above(self, threshold: float) -> "Labelled":
        if (self._unclipped.detections.scores >= threshold).all():
            return self
        return Labelled(self._unclipped.above(threshold), self._settings, None, self.pictures)

    def on_images(self, chosen: Mask) -> "Labelled":
        whole, known = self._unclipped, self._known_matches
        part = whole.on_images(chosen)
        if known is None:
            return Labelled(part, self._settings, None, chosen)
        kept = chosen[whole.detections.image]
        new_row = np.append(np.cumsum(chosen[whole.objects.image]) - 1, -1)
        matches = Matches(part, new_row[known.partner[kept]], known.ignored[kept])
        return Labelled(part, self._settings, matches, chosen)
