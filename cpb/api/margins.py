"""`cpb.Margins`: a calibration that can be loaded, saved, and applied to arrays."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar, overload

import numpy as np
from msgspec.structs import asdict
from numpy.typing import ArrayLike

from cpb.conformal import margins as core
from cpb.conformal.guards import refuse_missing_fields
from cpb.data.boxes import Boxes
from cpb.data.stated import CLASS_SCORES, with_class_chances
from cpb.data.validation import InvalidValue, validate_coordinates, validate_scores
from cpb.io.edits import LABEL_SET
from cpb.io.formats.memory.image_arrays import ImageArrays, is_image_arrays
from cpb.io.listing import Request
from cpb.io.margin_file import encode_margins, read_margins
from cpb.settings.combined import Settings
from cpb.support import files
from cpb.support.arrays import Floats, Ints, Mask, look_up, objects_at
from cpb.support.errors import DataError, UsageError
from cpb.support.paths import PathLike

Detections = TypeVar("Detections")


@dataclass(frozen=True)
class ConformalBoxes:
    """One row for each detection given. Rows that are not `kept` hold their own box."""

    boxes: Floats
    scores: Floats  # recalibrated, if the margin file has a calibrator
    kept: Mask  # at or above the threshold, of a selected class, and not empty
    inner: Floats | None  # with --inner; NaN where there is none
    without_own_guarantee: Mask  # kept, but of a class, size or resolution that calibration lacked
    rescaled: Mask  # kept, and on a picture of another resolution
    label_sets: list[list[Any]] | None = None  # with --label-alpha; classes as they were given


class Margins(core.Margins):
    @classmethod
    def of(cls, calibrated: core.Margins) -> Self:
        return cls(**asdict(calibrated))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        return read_margins(path, cls)

    def save(self, path: PathLike) -> None:
        files.write(path, [self.encoded()])

    def _repr_html_(self) -> str | None:
        import cpb.render.margins  # noqa: F401 (only now, to keep an inference loop light)

        return super()._repr_html_()

    def encoded(self) -> bytes:
        return encode_margins(self)

    @overload
    def apply(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        classes: ArrayLike,
        image_size: ArrayLike | None = None,
        *,
        class_offset: int | None = None,
        dt_classes: str | Sequence[str] | None = None,
        features: Mapping[str, Any] | None = None,
        class_scores: Any = None,
    ) -> ConformalBoxes: ...

    @overload
    def apply(
        self,
        boxes: Detections,
        *,
        image_size: ArrayLike | None = None,
        class_offset: int | None = None,
        dt_classes: str | Sequence[str] | None = None,
    ) -> Detections: ...

    def apply(
        self,
        boxes: Any,
        scores: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        image_size: ArrayLike | None = None,
        *,
        class_offset: int | None = None,
        dt_classes: str | Sequence[str] | None = None,
        features: Mapping[str, Any] | None = None,
        class_scores: Any = None,
    ) -> Any:
        """Enlarge detections.

        `boxes` is (n, 4): x_min, y_min, x_max, y_max in pixels. `classes` holds names, or ids as
        the calibration's truth (or its `dt_classes` or `dt_index`) has them; the last two arguments
        read ids otherwise. `image_size` is (width, height), or one such row for each box. With it,
        margins stop at the picture's border and follow a change of resolution.

        `features` has each field of --features by name: (n,) or (n, 4), with NaN where it is
        missing. `class_scores` is (n, classes), or a dictionary for each box.

        `boxes` may instead be a `supervision.Detections`, or a dictionary of boxes, scores and
        labels. Then one of that kind comes back, with only the detections that are kept.
        """
        if is_image_arrays(boxes) and scores is None and classes is None:
            ids = {"class_offset": class_offset, "dt_classes": dt_classes}
            return self._apply_to_image(ImageArrays(boxes, "The input"), image_size, ids)
        if scores is None or classes is None:
            raise UsageError(
                "Give boxes, scores and classes; or a supervision.Detections alone, with the "
                "size of its picture as image_size=(width, height)."
            )
        corners, score, keys, sizes = _as_arrays(boxes, scores, classes, image_size)
        names = dt_classes.split(",") if isinstance(dt_classes, str) else dt_classes
        label = self._array_labels(keys, class_offset, None if names is None else tuple(names))
        found = Boxes(corners, np.zeros(len(label), np.int64), label, score)
        reading = self._reading(class_offset, dt_classes)
        if self.needed_fields and len(found):
            found = self._with_fields(found, {**(features or {}), CLASS_SCORES: class_scores})
            found = with_class_chances(found, self.classes_for(reading), reading, "The input")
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
            self._label_sets(result, keys, label, reading),
        )

    def _with_fields(self, found: Boxes, given: Mapping[str, Any]) -> Boxes:
        present = {name: given.get(name) is not None for name in self.needed_fields}
        refuse_missing_fields(
            {name: int(is_given) for name, is_given in present.items()}, "The input"
        )

        def values_of(name: str) -> Any:
            values = given[name] if present.get(name) else [None] * len(found)
            if len(values) != len(found):
                raise DataError(f"{name} has {len(values)} rows, and needs one for each box.")
            return values

        try:
            columns = Request.of_detections(0, self.settings).stated_columns(values_of)
        except InvalidValue as fault:
            raise fault.as_error(f"The detection at index {fault.row}", "Mend it.") from None
        return dataclasses.replace(found, **columns)

    def _label_sets(
        self, result: core.Enlargement, classes: list[Any], label: Ints, settings: Settings
    ) -> list[list[Any]] | None:
        if (of_kept := result.boxes.label_sets) is None:
            return None
        members = np.zeros((len(label), of_kept.shape[1]), bool)
        members[result.kept] = of_kept
        keys = [(one, None) if isinstance(one, str) else one for one in classes]
        return self.classes_for(settings).sets_as_keys(members, keys, label, settings)

    def _reading(self, class_offset: int | None, dt_classes: Any) -> Settings:
        """The settings, with the caller's way of numbering classes."""
        if class_offset is None and dt_classes is None:
            return self.settings
        names = dt_classes.split(",") if isinstance(dt_classes, str) else dt_classes
        given = {"class_offset": class_offset, "dt_classes": names and tuple(names)}
        changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        if changes.get("dt_classes", self.settings.dt_classes) != self.settings.dt_classes:
            changes["class_offset"] = class_offset  # the calibration's was for other names
        return dataclasses.replace(self.settings, **changes)

    def _apply_to_image(
        self, given: ImageArrays, image_size: ArrayLike | None, ids: dict[str, Any]
    ) -> Any:
        boxes, scores = given.own_boxes(), given.own_scores()
        classes = [key[0] if isinstance(key, tuple) else key for key in given.class_keys()]
        size = (given.about_image("image_size") or None) if image_size is None else image_size
        fields = {name: given.for_each_box(name) for name in self.needed_fields if given.has(name)}
        more = {"features": fields, CLASS_SCORES: fields.get(CLASS_SCORES), **ids}
        result = self.apply(boxes, scores, np.array(classes, object), size, **more)
        changes = {"boxes": result.boxes, "boxes_original": boxes, "scores": result.scores}
        if result.inner is not None:
            changes["boxes_inner"] = result.inner
        if result.label_sets is not None:
            changes[LABEL_SET] = objects_at(result.label_sets, np.arange(len(boxes)), len(boxes))
        if self.calibrator is not None:
            changes["scores_original"] = scores
        return given.with_changes(changes, result.kept)

    def _array_labels(
        self, classes: list[Any], class_offset: int | None, dt_classes: tuple[str, ...] | None
    ) -> Ints:
        known = self._known_labels.setdefault((class_offset, dt_classes), {})
        if new := sorted(set(classes).difference(known), key=str):
            settings = self._reading(class_offset, dt_classes)
            keys = [(one, None) if isinstance(one, str) else one for one in new]
            if class_offset is None and not dt_classes:
                self.refuse_unstated_numbering(keys, "The input")
            known.update(zip(new, self.labels_of(keys, settings, "The input").tolist()))
        return look_up(known, classes)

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
    try:
        validate_coordinates(corners)
        validate_scores(score)
    except InvalidValue as fault:
        raise fault.as_error(f"The detection at index {fault.row}", "Leave it out.") from None
    if size.shape not in ((2,), (len(corners), 2)) or (size <= 0).any() or np.isinf(size).any():
        raise DataError(
            "image_size must be (width, height) in pixels, or one such row for each box."
        )
    return corners, score, keys.tolist(), np.broadcast_to(size, (len(corners), 2))
