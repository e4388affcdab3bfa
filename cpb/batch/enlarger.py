"""Deciding what `apply` changes in some records. Their format then writes it."""

import math
from dataclasses import dataclass
from pathlib import Path

from cpb.conformal.guards import refuse_missing_fields
from cpb.data.stated import CLASS_SCORES, with_class_chances
from cpb.io.edits import ApplyCounts, Edits
from cpb.io.formats.format import Location
from cpb.io.formats.registry import format_of
from cpb.io.listing import BoxFile, Request
from cpb.io.unlabelled import Unlabelled
from cpb.support.arrays import count_by_reason


@dataclass(frozen=True)
class Enlarger(Unlabelled):
    """The `Editor` that `apply` gives to a format's writer."""

    @property
    def request(self) -> Request:
        floor = -math.inf if self.settings.keep_rest else self.settings.threshold
        reads_class_scores = CLASS_SCORES in self.margins.needed_fields
        request = Request.of_detections(floor, self.settings)
        return request._replace(needs_images=False, class_scores=reads_class_scores)

    def write(self, source: Path, output: Path) -> ApplyCounts:
        location = Location(source)
        return format_of(location).write_edited(location, output, self)

    def edit(self, records: BoxFile) -> Edits:
        margins, listing, file = self.margins, records.listing, records.label
        classes = self.classes.table_for(records)
        label = margins.labels_of(
            listing.class_keys, self.settings, file, classes, records.traits.has_synonyms
        )
        key_of_box = listing.boxes.label
        found, sizes = self.detections(records, label)
        found = with_class_chances(found, classes, self.settings, file, records.traits.has_synonyms)
        result = margins.enlarge(found, sizes, file, "To read it that way: --normalised")
        (outer, inner, members), sizes = result.boxes, sizes[result.kept]
        counts = ApplyCounts(
            enlarged=len(outer),
            without_own_guarantee=int(result.without_own_guarantee.sum()),
            rescaled=int(result.rescaled.sum()),
            not_enlarged=count_by_reason(result.dropped) + listing.detections_left_out,
            with_field=margins.count_needed_fields(found, result.kept),
        )
        sets = None
        if members is not None:
            own = [listing.class_keys[key] for key in key_of_box[result.kept].tolist()]
            sets = classes.sets_as_keys(members, own, label[key_of_box[result.kept]], self.settings)
        calibrator = margins.calibrator
        assert listing.rows is not None
        return Edits(
            total=listing.total,
            keeps_rest=self.settings.keep_rest,
            counts=counts,
            rows=listing.rows,
            is_enlarged=result.kept,
            own_corners=found.corners,
            scores=None if calibrator is None else calibrator.apply(found.scores, found.label),
            outer_corners=outer,
            outer=records.convention.from_corners(outer, sizes),
            inner=None if inner is None else records.convention.from_corners(inner, sizes),
            label_sets=sets,
        )

    def check_whole(self, counts: ApplyCounts, label: str) -> None:
        if counts.enlarged:
            refuse_missing_fields(counts.with_field, label)
