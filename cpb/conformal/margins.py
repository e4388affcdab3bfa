"""The margin file, and the one function that enlarges detections, from files and arrays alike."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from cpb import files
from cpb.arrays import looked_up, sifted
from cpb.boxes import Boxes, Floats, Ints, Mask, is_empty
from cpb.classes import UNLISTED, ClassTable
from cpb.conformal import guards
from cpb.conformal.guarantee import Guarantee
from cpb.conformal.migration import from_version_1
from cpb.conformal.rule import Enlarged, Rule
from cpb.conformal.summary import Summary
from cpb.errors import DataError
from cpb.formats.listing import ClassKey
from cpb.scores.calibrators import Calibrator
from cpb.settings import COMMAND_KEYS, Settings

FORMAT, VERSION = "cpb-margins", 2
_LIST_OF_NUMBERS = re.compile(rb"\[\n[-+.,\de\s]+\]")
_OTHER_RESOLUTION = 1.25  # in a set of mixed sizes, a new picture is often a little out of range


@dataclass(frozen=True)
class ConformalBoxes:
    """One row for each detection given. Rows that are not `kept` hold their own box."""

    boxes: Floats
    scores: Floats  # recalibrated, if the margin file has a calibrator
    kept: Mask  # at or above the threshold, of a selected class, and not empty
    inner: Floats | None  # with --inner; NaN where there is none
    without_own_guarantee: Mask  # kept, but of a class, size or resolution that calibration lacked
    rescaled: Mask  # kept, and on a picture of another resolution


class Enlargement(NamedTuple):
    """What the margins make of some detections. All but the first two are about those kept."""

    kept: Mask
    dropped: dict[str, Ints]  # the other rows, by reason
    boxes: Enlarged
    without_own_guarantee: Mask
    rescaled: Mask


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
        settings, groups, curve = self.settings, self.rule.groups, self.summary.curve
        has_inner = groups[0].t.inner is not None
        if settings.score_threshold is None or settings.inner != has_inner:
            raise ValueError("the settings do not fit the rule")
        if (settings.clip, settings.by) != (self.rule.clip, self.rule.by):
            raise ValueError("the settings do not fit the rule")
        if any(len(point.groups) != len(groups) for point in curve):
            raise ValueError("the summary does not fit the rule")
        if settings.alpha not in (point.alpha for point in curve):
            raise ValueError("it has no margins for its alpha")

    @classmethod
    def load(cls, path: files.PathLike) -> "Margins":
        with files.opening(path, FORMAT, VERSION, dict[str, Any]) as content:
            try:
                current = from_version_1(content) if content["version"] == 1 else content
            except (KeyError, TypeError, AttributeError) as error:
                raise ValueError(f"a part is missing or of the wrong kind: {error}") from None
            return msgspec.convert(current, cls, str_keys=True)

    def save(self, path: files.PathLike) -> None:
        files.write(path, [self.encoded()])

    def encoded(self) -> bytes:
        content = msgspec.structs.asdict(self) | {"settings": self.stored_settings()}
        text = msgspec.json.format(msgspec.json.encode(content))
        return _LIST_OF_NUMBERS.sub(lambda m: b"[%b]" % b" ".join(m[0][1:-1].split()), text) + b"\n"

    def stored_settings(self) -> dict[str, Any]:
        return self.settings.only(COMMAND_KEYS["calibrate"])

    def labels_of(
        self,
        keys: Sequence[ClassKey],
        settings: Settings,
        source: str,
        table: ClassTable | None = None,
        is_bdd: bool = False,
    ) -> Ints:
        """The label of each of a detector's classes. `table` may number them anew."""
        table = table or self.classes
        table.check_ids_have_names(keys, settings, source)
        labels = table.labels_of(keys, settings, is_bdd)
        guards.check_classes(keys, labels, table, settings, self.summary, source)
        return labels

    def enlarge(self, found: Boxes, sizes: Floats, source: str, if_normalised: str) -> Enlargement:
        """`sizes` has each detection's picture, or NaN. The two texts are for error messages."""
        rule, is_low = self.rule, found.scores < self.settings.threshold
        guards.check_boxes(found[~is_low], self.summary, source, if_normalised)
        kept, dropped = sifted(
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

    def is_rescaled(self, found: Boxes, sizes: Floats) -> Mask:
        """Which detections are on pictures of another resolution than the calibration's."""
        zoom = self.rule.zoom(found, sizes)
        return (zoom > _OTHER_RESOLUTION) | (zoom < 1 / _OTHER_RESOLUTION)

    def apply(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        classes: ArrayLike,
        image_size: ArrayLike | None = None,
        *,
        class_offset: int | None = None,
        dt_classes: str | Sequence[str] | None = None,
    ) -> ConformalBoxes:
        """Enlarge detections.

        `boxes` is (n, 4): x_min, y_min, x_max, y_max in pixels. `classes` holds names, or ids as
        the calibration's truth (or its `dt_classes` or `dt_index`) has them; the last two arguments
        read ids otherwise. `image_size` is (width, height), or one such row for each box. With it,
        margins stop at the picture's border and follow a change of resolution.
        """
        corners, score, keys, sizes = _as_arrays(boxes, scores, classes, image_size)
        names = dt_classes.split(",") if isinstance(dt_classes, str) else dt_classes
        label = self._array_labels(keys, class_offset, None if names is None else tuple(names))
        found = Boxes(corners, np.zeros(len(label), np.int64), label, score)
        result = self.enlarge(found, sizes, "The input", "Multiply them by the image's size.")

        def for_all_rows(of_kept: Any, rest: Any) -> Any:
            rest[result.kept] = of_kept
            return rest

        inner, none = result.boxes.inner, np.zeros(len(label), bool)
        return ConformalBoxes(
            for_all_rows(result.boxes.outer, corners),
            score if self.calibrator is None else self.calibrator.apply(score, label),
            result.kept,
            None if inner is None else for_all_rows(inner, np.full_like(corners, np.nan)),
            for_all_rows(result.without_own_guarantee, none.copy()),
            for_all_rows(result.rescaled, none),
        )

    def _array_labels(
        self, classes: list[Any], class_offset: int | None, dt_classes: tuple[str, ...] | None
    ) -> Ints:
        known = self._known_labels.setdefault((class_offset, dt_classes), {})
        if new := sorted(set(classes).difference(known), key=str):
            given = {"class_offset": class_offset, "dt_classes": dt_classes}
            changes = {key: value for key, value in given.items() if value is not None}
            settings = msgspec.structs.replace(self.settings, **changes)
            keys = [(one, None) if isinstance(one, str) else one for one in new]
            known.update(zip(new, self.labels_of(keys, settings, "The input").tolist()))
        return looked_up(known, classes)

    @cached_property
    def _known_labels(self) -> dict[Hashable, dict[Hashable, int]]:
        return {}


def _as_arrays(
    boxes: ArrayLike, scores: ArrayLike, classes: ArrayLike, image_size: ArrayLike | None
) -> tuple[Floats, Floats, list[Any], Floats]:
    try:
        corners, score = (np.asarray(values).astype(float) for values in (boxes, scores))
        keys = np.asarray(classes)
        size = np.asarray((np.nan, np.nan) if image_size is None else image_size).astype(float)
    except (ValueError, TypeError) as error:
        raise DataError(
            "boxes, scores and image_size must be arrays of numbers with rows of equal length, "
            f"and classes a flat list ({error})."
        ) from None
    if not corners.size:
        corners = corners.reshape(0, 4)
    if corners.shape[1:] != (4,) or not corners.shape[:1] == score.shape == keys.shape:
        raise DataError(
            "boxes, scores and classes must have the shapes (n, 4), (n,) and (n,), but have "
            f"{corners.shape}, {score.shape} and {keys.shape}."
        )
    if not (np.isfinite(corners).all() and np.isfinite(score).all()):
        raise DataError("boxes and scores must be finite, but hold NaN or infinity.")
    if size.shape not in ((2,), (len(corners), 2)) or (size <= 0).any() or np.isinf(size).any():
        raise DataError(
            "image_size must be (width, height) in pixels, or one such row for each box."
        )
    return corners, score, keys.tolist(), np.broadcast_to(size, (len(corners), 2))
