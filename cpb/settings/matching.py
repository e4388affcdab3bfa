"""Which detections take part, and which of them pair with an object."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from cpb.settings.field import setting

Matcher = Literal["hungarian", "greedy"]

DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True, kw_only=True)
class MatchingSettings:
    score_threshold: float | None = setting(
        None,
        "X",
        "Detections at or above it take part. Default: 0.5, or chosen from the data at the levels "
        "that count misses.",
    )
    iou: Annotated[float, Meta(gt=0, le=1)] = setting(0.5, "X", "A pair needs at least this IoU.")
    matcher: Matcher = setting(
        "hungarian", "NAME", "hungarian (the largest total IoU) or greedy (COCO's rule)."
    )
    classes: tuple[str, ...] = setting((), "A,B", "Only these classes, by name or id.")
    merge: dict[str, tuple[str, ...]] = setting(
        {}, "NEW=A,B", "Treat classes as one, as in person=pedestrian,rider. Repeatable."
    )

    @property
    def chooses_threshold(self) -> bool:
        """Whether calibration chooses the score threshold, unless one is given."""
        return False

    @property
    def threshold(self) -> float:
        """The lowest score that can take part; minus infinity while it is still to be chosen."""
        if self.score_threshold is not None:
            return self.score_threshold
        return -math.inf if self.chooses_threshold else DEFAULT_THRESHOLD
