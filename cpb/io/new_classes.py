"""What the class ids of new detections mean, where no truth can show it.

YOLO's text files and its models count classes from 0. Its predictions.json may count from 1.
"""

from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from cpb.conformal.guards import unstated_yolo_numbering
from cpb.conformal.margins import Margins
from cpb.data.classes import ClassTable
from cpb.io.joining.index import Index
from cpb.io.listing import BoxFile
from cpb.settings.combined import Settings
from cpb.support.errors import DataError


@dataclass(frozen=True)
class NewClasses:
    margins: Margins
    settings: Settings
    index: Index

    def table_for(self, read: BoxFile) -> ClassTable:
        """The table to read this file's classes by. Refuses ids that could mean two things."""
        known, index = self.margins.classes, self.index
        has_bare_ids = known.has_bare_ids(read.listing.class_keys)
        if not has_bare_ids or self.margins.is_offset_stated(self.settings):
            return self._as_stated
        if read.traits.counts_classes_from_zero:
            return self._for_yolo_text(read.label)
        if index.class_ids and not index.counts_classes_from_zero:
            return self._as_stated
        if index.class_ids and not self.settings.dt_classes:
            # A YOLO data file names the classes, but does not say how the detections count them.
            if self.settings.class_offset is not None:
                return self._as_stated
            if index.class_ids != known.yolo_ids:
                raise unstated_yolo_numbering(read.label)
        self._refuse_numbering_in_doubt(read)
        return known

    @cached_property
    def _as_stated(self) -> ClassTable:
        return self.index.classes(self.margins.classes_for(self.settings))

    def _refuse_numbering_in_doubt(self, read: BoxFile) -> None:
        margins, names, keys = self.margins, self.settings.dt_classes, read.listing.class_keys
        known = margins.classes
        if read.traits.is_joined_by_position:  # arrays, which may come straight from the model
            if not names:
                margins.refuse_unstated_numbering(keys, read.label)
        elif self.settings.class_offset is not None:
            return
        elif not names and known.yolo_ids and not known.has_numbering_of_predictions:
            raise unstated_yolo_numbering(read.label)
        elif names not in (margins.settings.dt_classes, ("coco",)):
            # New names count from 0, and the file may count as the calibration's did.
            margins.refuse_unstated_numbering(keys, read.label)

    def _for_yolo_text(self, file: str) -> ClassTable:
        """Any --class-offset here is the calibration's."""
        classes, names, offset = (
            self._as_stated,
            self.settings.dt_classes,
            self.settings.class_offset,
        )
        if classes.has_ids_of_yolo_text:
            return classes
        if names and offset:
            raise unstated_yolo_numbering(file)
        if names or self.index.class_ids not in ({}, classes.yolo_ids):
            return classes
        if classes.yolo_ids:  # the offset will be added, and was not meant for text
            ids = {str(int(id) + (offset or 0)): name for id, name in classes.yolo_ids.items()}
            return replace(classes, ids=ids)
        if offset is None or offset < 0:
            raise DataError(
                f"{file} is YOLO text, whose classes count from 0, and the margins were calibrated "
                "on other ids. Name the classes with --dt-index data.yaml or --dt-classes a,b,c, "
                "or give --class-offset N, the number that makes them the calibration's ids."
            )
        return classes
