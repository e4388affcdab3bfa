"""A calibration, and the one function that enlarges detections, from files and arrays alike."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from cpb.conformal import guards
from cpb.conformal.guarantee import Guarantee
from cpb.conformal.methods.informed import Informed
from cpb.conformal.provenance import Provenance
from cpb.conformal.rule import Enlarged, Rule
from cpb.conformal.summary import Summary
from cpb.conformal.tracking import Tracking
from cpb.data.boxes import Boxes, Sides, is_empty
from cpb.data.classes import UNLISTED, ClassTable
from cpb.data.keys import ClassKey
from cpb.data.stated import CLASS_SCORES, count_stated
from cpb.scores.calibrators import Calibrator
from cpb.settings.combined import Settings
from cpb.settings.commands import STORED
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Floats, Ints, Mask, drop_by_reason, map_rows
from cpb.support.errors import DataError
from cpb.support.results import Result

FORMAT, VERSION = "cpb-margins", 2
_OTHER_RESOLUTION = 1.25  # in a set of mixed sizes, a new picture is often a little out of range


class Enlargement(NamedTuple):
    """What the margins make of some detections. All but the first two are about those kept."""

    kept: Mask
    dropped: dict[str, Ints]  # the other rows, by reason
    boxes: Enlarged
    without_own_guarantee: Mask
    rescaled: Mask


class Margins(Result, dict=True):
    """A calibration: everything that is needed to enlarge new detections."""

    format: str
    version: int
    guarantee: Guarantee
    settings: Settings
    classes: ClassTable
    rule: Rule
    calibrator: Calibrator | None
    summary: Summary
    provenance: Provenance | None = None  # version 1 did not record it
    tracking: Tracking | None = None  # once `cpb update` has moved the margins

    def __post_init__(self) -> None:
        settings, groups, curve = self.settings, self.rule.groups, self.summary.curve
        has_inner = groups[0].t.inner is not None
        if settings.score_threshold is None or settings.inner != has_inner:
            raise ValueError("the settings do not fit the rule")
        if (settings.clip, settings.by) != (self.rule.clip, self.rule.by):
            raise ValueError("the settings do not fit the rule")
        shape, sets = self.rule.shape, self.rule.label_sets
        if (sets is None) != (settings.label_alpha is None) or (
            isinstance(shape, Informed) and shape.count != len(settings.features)
        ):
            raise ValueError("the settings do not fit the rule")
        if any(len(point.groups) != len(groups) for point in curve):
            raise ValueError("the summary does not fit the rule")
        if settings.alpha not in (point.alpha for point in curve):
            raise ValueError("it has no margins for its alpha")

    @property
    def median_margins(self) -> Sides:
        """In pixels, over the calibration's detections."""
        if self.tracking:
            return self.tracking.history[-1].median_margins
        curve = self.summary.curve
        return next(point for point in curve if point.alpha == self.settings.alpha).median_margins

    def stored_settings(self) -> dict[str, Any]:
        """The index goes by its name alone, since a margin file gives away no folder."""
        index = self.settings.dt_index
        return self.settings.only(STORED) | {"dt_index": index and PurePath(index).name}

    def labels_of(
        self,
        keys: Sequence[ClassKey],
        settings: ReadingSettings,
        source: str,
        table: ClassTable | None = None,
        synonyms: bool = False,
    ) -> Ints:
        """The label of each of a detector's classes. `table` may number them anew."""
        table = table or self.classes_for(settings)
        table.check_ids_have_names(keys, settings, source)
        labels = table.labels_of(keys, settings, synonyms)
        if (settings.dt_classes, settings.class_offset) == (
            self.settings.dt_classes,
            self.settings.class_offset,
        ):
            guards.check_carried_numbering(keys, table, settings, self.summary, source)
        guards.check_classes(
            keys, labels, table, settings, self.summary, source, bool(self.settings.classes)
        )
        return labels

    def classes_for(self, settings: ReadingSettings) -> ClassTable:
        """With a YOLO truth, a stated --class-offset always leads to the project's own ids."""
        table = self.classes
        if table.yolo_ids and self.is_offset_stated(settings) and not self.settings.dt_index:
            return replace(table, ids=table.yolo_ids)
        return table

    def is_offset_stated(self, settings: ReadingSettings) -> bool:
        """Whether --class-offset was given for new detections, and is not the calibration's."""
        return settings.class_offset not in (None, self.settings.class_offset)

    def refuse_unstated_numbering(self, keys: Sequence[ClassKey], source: str) -> None:
        """For ids that may be a YOLO model's own, where the user has not said how they count."""
        table, offset = self.classes, self.settings.class_offset or 0
        counted_from_zero = table.ids == table.yolo_ids and not offset
        if not table.yolo_ids or counted_from_zero or self.settings.dt_classes:
            return
        if table.has_bare_ids(keys):
            raise guards.unstated_yolo_numbering(source)

    def enlarge(self, found: Boxes, sizes: Floats, source: str, if_normalised: str) -> Enlargement:
        """`sizes` has each detection's picture, or NaN. The two texts are for error messages."""
        rule, is_low = self.rule, found.scores < self.settings.threshold
        guards.check_boxes(found[~is_low], self.summary, source, if_normalised)
        kept, dropped = drop_by_reason(
            below_threshold=is_low,
            # Without --classes every class is enlarged, also one that calibration never saw.
            of_unselected_classes=found.label < (0 if self.settings.classes else UNLISTED),
            empty=is_empty(found.corners),
        )
        found, sizes = found[kept], sizes[kept]
        if rule.clip:
            sizes = guards.sizes_for_clipping(
                found.corners, sizes, self.settings.image_size, source
            )
        with np.errstate(all="ignore"):
            boxes = rule.enlarge(found, sizes)
        if not np.abs(boxes.outer).max(initial=0) < 1e15:
            raise DataError("The margin file gives boxes that are not finite. Calibrate again.")
        rescaled = self.is_rescaled(found, sizes)
        unsure = (found.label == UNLISTED) | rule.lacks_own_group(found) | rescaled
        return Enlargement(kept, dropped, boxes, unsure, rescaled)

    @property
    def needed_fields(self) -> list[str]:
        """The fields of the detections that the margins and label sets read."""
        shape, sets = self.rule.shape, self.rule.label_sets
        used = shape.used if isinstance(shape, Informed) else []
        fields = [self.settings.features[field] for field in used]
        return [*fields, CLASS_SCORES] if sets and sets.informed else fields

    def count_needed_fields(
        self, found: Boxes, among: Mask | slice = slice(None)
    ) -> dict[str, int]:
        """How many of these detections have each of the `needed_fields`."""
        if not (needed := self.needed_fields):
            return {}
        counts = count_stated(found[among], self.settings.features)
        return {name: counts[name] for name in needed}

    def is_rescaled(self, found: Boxes, sizes: Floats) -> Mask:
        """Which detections are on pictures of another resolution than the calibration's."""
        zoom = map_rows(self.rule.zoom, found, sizes)
        return (zoom > _OTHER_RESOLUTION) | (zoom < 1 / _OTHER_RESOLUTION)
