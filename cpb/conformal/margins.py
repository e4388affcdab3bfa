"""The margin file, and applying it to arrays."""

import re
from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from cpb import files
from cpb.arrays import looked_up
from cpb.boxes import Boxes, Floats, Ints, Mask, is_empty
from cpb.classes import UNLISTED, ClassTable
from cpb.conformal.guarantee import Guarantee
from cpb.conformal.rule import Rule
from cpb.conformal.summary import Summary
from cpb.errors import DataError
from cpb.scores.calibrators import Calibrator
from cpb.settings import COMMAND_KEYS, Settings

FORMAT, VERSION = "cpb-margins", 1
_LIST_OF_NUMBERS = re.compile(rb"\[\n[-+.,\de\s]+\]")


class ConformalBoxes(NamedTuple):
    """One row for each detection given. Rows that are not `kept` hold their own box."""

    boxes: Floats
    scores: Floats  # recalibrated, if the margin file has a calibrator
    kept: Mask  # at or above the threshold, of a selected class, and not empty
    inner: Floats | None  # with --inner; NaN where there is none


class Margins(Struct, dict=True):
    """A calibration: everything that is needed to enlarge new detections."""

    format: str
    version: int
    guarantee: Guarantee
    settings: Settings
    classes: ClassTable
    rule: Rule
    calibrator: Calibrator | None
    summary: Summary

    def __post_init__(self) -> None:
        settings, groups = self.settings, self.rule.groups
        if settings.score_threshold is None or settings.inner == (groups[0].t.inner is None):
            raise ValueError("the settings do not fit the rule")
        if any(len(point.groups) != len(groups) for point in self.summary.curve):
            raise ValueError("the summary does not fit the rule")

    @classmethod
    def load(cls, path: files.PathLike) -> "Margins":
        with files.opening(path, FORMAT, VERSION, cls) as margins:
            return margins

    def save(self, path: files.PathLike) -> None:
        files.write(path, [self.encoded()])

    def encoded(self) -> bytes:
        content = msgspec.structs.asdict(self) | {"settings": self.stored_settings()}
        text = msgspec.json.format(msgspec.json.encode(content))
        return _LIST_OF_NUMBERS.sub(lambda m: b"[%b]" % b" ".join(m[0][1:-1].split()), text) + b"\n"

    def stored_settings(self) -> dict[str, Any]:
        return self.settings.only(COMMAND_KEYS["calibrate"])

    def reaches(self, label: Ints) -> Mask:
        """Without --classes every class is enlarged, also one that calibration never saw."""
        return label >= (0 if self.settings.classes else UNLISTED)

    def apply(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        classes: ArrayLike,
        image_size: ArrayLike | None = None,
    ) -> ConformalBoxes:
        """Enlarge detections.

        `boxes` is (n, 4): x_min, y_min, x_max, y_max in pixels. `classes` holds names, or ids as
        the calibration's truth (or its `dt_classes` or `dt_index`) has them. `image_size` is
        (width, height), or one such row for each box, and is needed only after calibrating with
        `clip`.
        """
        corners, score = np.array(boxes, float), np.array(scores, float)
        keys = np.asarray(classes)
        if not corners.size:
            corners = corners.reshape(0, 4)
        if corners.shape[1:] != (4,) or not corners.shape[:1] == score.shape == keys.shape:
            raise DataError(
                "boxes, scores and classes must have the shapes (n, 4), (n,) and (n,), but have "
                f"{corners.shape}, {score.shape} and {keys.shape}."
            )
        if not (np.isfinite(corners).all() and np.isfinite(score).all()):
            raise DataError("boxes and scores must be finite, but hold NaN or infinity.")
        label = self._labels(keys.tolist())
        kept = (score >= self.settings.threshold) & self.reaches(label) & ~is_empty(corners)
        rows = np.flatnonzero(kept)
        found = Boxes(corners.take(rows, axis=0), rows, label[rows], score[rows])
        sizes = None
        if self.settings.clip:
            size = np.array(self.settings.image_size if image_size is None else image_size, float)
            if size.shape not in ((2,), (len(corners), 2)) or not (size > 0).all():
                raise DataError("These margins clip boxes: give image_size=(width, height).")
            sizes = np.broadcast_to(size, (len(corners), 2))[rows]
        enlarged = self.rule.enlarge(found, sizes)
        corners[rows] = enlarged.outer
        inner = None
        if enlarged.inner is not None:
            inner = np.full_like(corners, np.nan)
            inner[rows] = enlarged.inner
        if self.calibrator is not None:
            score = self.calibrator.apply(score, label)
        return ConformalBoxes(corners, score, kept, inner)

    def _labels(self, classes: list[Any]) -> Ints:
        if new := list(set(classes).difference(self._known_labels)):
            keys = [(c, None) if isinstance(c, str) and not c.isdecimal() else c for c in new]
            keys = [(k, None) if k in self.classes.labels else k for k in keys]
            self.classes.check_ids_have_names(keys, self.settings, "`classes`")
            self._known_labels.update(
                zip(new, self.classes.labels_of(keys, self.settings).tolist())
            )
        return looked_up(self._known_labels, classes)

    @cached_property
    def _known_labels(self) -> dict[Hashable, int]:
        return {}
