"""One image's boxes as arrays: a dictionary, as in torchvision, or a `supervision.Detections`.

`Margins.apply` uses this in inference loops, so it imports little.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cpb.data.keys import ClassKey, plain_id
from cpb.support.arrays import Floats, Mask
from cpb.support.errors import DataError

# What `apply` adds: the key in a dictionary, and that in the `data` of a `Detections`.
_ADDED = {
    "boxes_original": "xyxy_original",
    "boxes_inner": "xyxy_inner",
    "scores_original": "confidence_original",
    "category_set": "category_set",
}
_ABOUT_THE_IMAGE = ("image_id", "image_size", "video", "size", "orig_size")


def is_supervision(value: Any) -> bool:
    return all(hasattr(value, name) for name in ("xyxy", "confidence", "class_id", "data"))


def is_image_arrays(value: Any) -> bool:
    return is_supervision(value) or (isinstance(value, Mapping) and "boxes" in value)


class ImageArrays:
    """The arrays under a dictionary's keys, with their shapes checked. `place` is for messages."""

    def __init__(self, given: Any, place: str) -> None:
        if not is_image_arrays(given):
            raise DataError(
                f"{place} has no `boxes`. Give each image a dictionary of boxes and labels, or a "
                "supervision.Detections; with empty arrays if it has no boxes."
            )
        self._given, self._place = given, place
        self._values: Mapping[str, Any] = _as_dictionary(given) if is_supervision(given) else given
        boxes = self._array("boxes", float)
        self.count = len(boxes) if boxes.size and boxes.ndim else 0
        self.boxes: Floats = self._with_shape("boxes", boxes, (self.count, 4))

    def numbers(self, key: str, *row_shape: int) -> Floats | None:
        """One number for each box, or `row_shape` of them; None if the key is missing."""
        if self._values.get(key) is None:
            return None
        return self._with_shape(key, self._array(key, float), (self.count, *row_shape))

    def for_each_box(self, key: str) -> list[Any]:
        """Whatever each box has under `key`; None for each if the key is missing."""
        if self._values.get(key) is None:
            return [None] * self.count
        values = self._array(key)
        return list(self._with_shape(key, values, (self.count, *values.shape[1:])))

    def has(self, key: str) -> bool:
        return self._values.get(key) is not None

    def own_boxes(self) -> Floats:
        """The detector's boxes, also after an earlier `apply`."""
        return _undo(self.boxes, self.numbers("boxes_original", 4))

    def own_scores(self) -> Floats:
        """The detector's scores, also after an earlier `apply`. NaN if there are none."""
        scores = self.numbers("scores")
        if scores is None:
            return np.full(self.count, np.nan)
        return _undo(scores, self.numbers("scores_original"))

    def class_keys(self) -> list[ClassKey]:
        labels, names = (
            [None] * self.count
            if self._values.get(key) is None
            else self._with_shape(key, self._array(key), (self.count,)).tolist()
            for key in ("labels", "class_name")
        )
        keys = [
            (name, label) if name else (label, None) if isinstance(label, str) else plain_id(label)
            for name, label in zip(names, labels)
        ]
        if not all(isinstance(key, tuple | int) for key in keys):
            raise DataError(
                f"{self._place} has a box without a class. Give each a name or a whole number, "
                "under `labels` (`class_id` in a supervision.Detections)."
            )
        return keys

    def about_image(self, key: str) -> list[Any]:
        """The values under a key that describes the whole image; [] if it is missing."""
        return [] if self._values.get(key) is None else self._array(key).ravel().tolist()

    def with_changes(self, changes: Mapping[str, Any], is_written: Mask) -> Any:
        """A copy with only the written rows. `changes` has new arrays for all the rows."""
        given, new = self._given, {key: values[is_written] for key, values in changes.items()}
        if not is_supervision(given):
            rest = {k: self._select(k, is_written) for k in given if k not in _ADDED}
            return rest | new
        kept = given[is_written]
        data = {key: value for key, value in kept.data.items() if key not in _ADDED.values()}
        data |= {name: new[key] for key, name in _ADDED.items() if key in new}
        return dataclasses.replace(kept, xyxy=new["boxes"], confidence=new["scores"], data=data)

    def _select(self, key: str, rows: Mask) -> Any:
        value = self._given[key]
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        if key in _ABOUT_THE_IMAGE or tuple(shape[:1]) != (self.count,):
            return value
        chosen = np.flatnonzero(rows).tolist()
        return [value[row] for row in chosen] if isinstance(value, list | tuple) else value[chosen]

    def _array(self, key: str, kind: type | None = None) -> NDArray[Any]:
        try:
            values = np.asarray(self._values[key])
            return values if kind is None else values.astype(kind)
        except (TypeError, ValueError, RuntimeError) as error:
            raise DataError(
                f"{self._place}: NumPy cannot convert `{key}` ({error}). Give an array with rows "
                "of equal length; for a tensor, give tensor.detach().float().cpu()."
            ) from None

    def _with_shape(self, key: str, values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        if values.shape != shape and (values.size or self.count):
            raise DataError(
                f"{self._place}: `{key}` has the shape {values.shape}, and must have {shape}. "
                "Give a row for each box, with boxes as x_min, y_min, x_max, y_max."
            )
        return values.reshape(shape)


def _as_dictionary(detections: Any) -> dict[str, Any]:
    data = {**getattr(detections, "metadata", {}), **detections.data}
    own = {"boxes": detections.xyxy, "scores": detections.confidence, "labels": detections.class_id}
    return data | own | {key: data.get(name) for key, name in _ADDED.items()}


def _undo(values: Floats, originals: Floats | None) -> Floats:
    return values if originals is None else np.where(np.isnan(originals), values, originals)
