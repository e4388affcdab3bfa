"""What passes between `apply` and a format's writer. The writer knows nothing of margins."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from msgspec import Struct

from cpb.data.keys import Id
from cpb.io.listing import BoxFile, Request
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Floats, Ints, Mask, mask_of_rows

LABEL_SET = "category_set"  # the field or column that `apply` writes


class ApplyCounts(Struct):
    enlarged: int = 0
    without_own_guarantee: int = 0  # of those enlarged
    rescaled: int = 0  # of those enlarged
    not_enlarged: dict[str, int] = {}  # by reason
    with_field: dict[str, int] = {}  # of those enlarged: how many have each field that is read

    def add(self, *others: "ApplyCounts") -> "ApplyCounts":
        """Adds in place, and returns itself."""
        reasons, fields = Counter(self.not_enlarged), Counter(self.with_field)
        for other in others:
            self.enlarged += other.enlarged
            self.without_own_guarantee += other.without_own_guarantee
            self.rescaled += other.rescaled
            reasons.update(other.not_enlarged)
            fields.update(other.with_field)
        self.with_field = dict(fields)
        self.not_enlarged = dict(sorted(reasons.items()))
        return self


@dataclass(frozen=True)
class Edits:
    """What to change in some records, such as one file or one chunk of a file."""

    total: int  # how many records there are
    keeps_rest: bool  # whether those that are not enlarged are written too
    counts: ApplyCounts
    # One entry for each detection that was read:
    rows: Ints  # its place among the records
    is_enlarged: Mask
    own_corners: Floats  # the detector's box, as corners in pixels
    scores: Floats | None  # recalibrated; None if the scores stay as they are
    # One entry for each detection that is enlarged:
    outer_corners: Floats  # the conformal box, as corners in pixels
    outer: Floats  # the same box, in the file's own convention
    inner: Floats | None  # in the file's own convention; NaN where there is none
    label_sets: list[list[Id]] | None = None  # in the form of the detection's own class

    @property
    def enlarged_rows(self) -> Ints:
        return self.rows[self.is_enlarged]

    @property
    def is_written(self) -> Mask:
        """For each record, whether it is in the output."""
        if self.keeps_rest:
            return np.ones(self.total, bool)
        return mask_of_rows(self.enlarged_rows, self.total)


class Editor(Protocol):
    """A writer reads its records with `request` and `settings`, then asks `edit` what to change."""

    @property
    def request(self) -> Request: ...

    @property
    def settings(self) -> ReadingSettings: ...

    def edit(self, records: BoxFile) -> Edits:
        """`records.listing.rows` must be set. The listing's coordinates are overwritten."""

    def check_whole(self, counts: ApplyCounts, label: str) -> None:
        """Refuse what shows only when all of an input has been edited."""


def checked_at_end(
    pieces: Iterator[bytes], editor: Editor, counts: ApplyCounts, label: str
) -> Iterator[bytes]:
    yield from pieces
    editor.check_whole(counts, label)
