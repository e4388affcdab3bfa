"""What a reader hands over: the content of one input, before it is joined to another."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import chain, islice
from typing import Any, NamedTuple, get_args

import msgspec
import numpy as np

from cpb.data.boxes import GrowingTable, RawBoxes
from cpb.data.keys import ClassKey, Fields, FullImageKey, Id, ImageKey
from cpb.data.stated import CLASS_SCORES, class_scores_column, feature_column
from cpb.io.conventions import Convention, TruthRules
from cpb.settings.guarantee import GuaranteeSettings
from cpb.settings.reading import BoxFormat
from cpb.support.arrays import Ints, Key


class Request(NamedTuple):
    """What the caller needs from a file."""

    floor: float | None = None  # the lowest score to keep; None reads the file as ground truth
    fields: frozenset[str] = frozenset()  # folded names of image or annotation fields
    needs_images: bool = True  # whether a box that names no image is refused
    features: tuple[str, ...] = ()  # numeric fields of the detections
    class_scores: bool = False  # whether to read that field

    @classmethod
    def of_detections(cls, floor: float, settings: GuaranteeSettings) -> "Request":
        return cls(floor, features=settings.features, class_scores=settings.label_alpha is not None)

    @property
    def stated_fields(self) -> tuple[str, ...]:
        return (*self.features, CLASS_SCORES) if self.class_scores else self.features

    def stated_columns(self, values_of: Callable[[str], Sequence[Any]]) -> dict[str, Any]:
        """The `BoxColumns` for `stated_fields`, given each one's values. Raises `InvalidValue`."""
        columns: dict[str, Any] = {}
        if self.features:
            fields = [feature_column(values_of(name), name) for name in self.features]
            columns["features"] = np.stack(fields, axis=1)
        if self.class_scores:
            columns["class_scores"] = class_scores_column(values_of(CLASS_SCORES))
        return columns

    @property
    def is_truth(self) -> bool:
        return self.floor is None


class ClassLists(NamedTuple):
    """What a federated data set says about the classes in one image, or in its whole video."""

    absent: list[Id]
    incomplete: list[Id]  # present, but not every object is labelled
    is_of_video: bool


class Image(msgspec.Struct, gc=False):
    key: FullImageKey
    width: float | None = None
    height: float | None = None
    fields: Fields = {}
    class_lists: ClassLists | None = None
    path: str | None = None  # of the picture, if the format finds it itself


@dataclass(frozen=True)
class Listing:
    boxes: RawBoxes  # `image` and `label` index the two lists of keys
    image_keys: list[ImageKey]
    class_keys: list[ClassKey]
    total: int  # boxes in the file, with those below the floor and the records that lack their box
    scored: int  # how many of them have a score
    regions: RawBoxes  # ignore regions and ignored objects, which are not among `boxes`
    images: list[Image] = field(default_factory=list)  # those that the file describes
    tags: list[Fields] = field(default_factory=list)
    rows: Ints | None = None  # each box's place among the `total`; lost when listings are joined
    crowd_masks: RawBoxes | None = None  # objects or regions: only the whole file shows which
    declared_classes: list[str] = field(default_factory=list)
    without_box: int = 0  # records that lack their box
    clues: Counter[Enum] = field(default_factory=Counter)  # what a format counts for `truth_rules`
    repeats: RawBoxes | None = None  # in a whole file: exact repeats, which are not among `boxes`

    @property
    def detections_left_out(self) -> Counter[str]:
        """The detections of the file that are not among `boxes`, by reason."""
        reasons = Counter(without_box=self.without_box, repeated=len(self.repeats or ()))
        return reasons + Counter(below_threshold=self.total - len(self.boxes) - reasons.total())

    @staticmethod
    def joined(parts: Iterable["Listing"]) -> "Listing":
        """At least one part. Each is let go as soon as it is joined."""
        rest = iter(parts)
        first_two = list(islice(rest, 2))
        if len(first_two) == 1:
            return first_two[0]
        image_keys, class_keys = dict[ImageKey, int](), dict[ClassKey, int]()
        all_boxes, regions, crowd_masks = tables = [GrowingTable() for _ in range(3)]
        images, tags, declared = list[Image](), list[Fields](), list[str]()
        counts, clues = Counter[str](), Counter[Enum]()
        for part in chain(first_two, rest):
            image, label = _enter(image_keys, part.image_keys), _enter(class_keys, part.class_keys)
            for table, boxes in zip(tables, (part.boxes, part.regions, part.crowd_masks)):
                if boxes is not None and (len(boxes) or not table.is_started):
                    tag = None if boxes.tag is None else boxes.tag + len(tags)
                    table.append(
                        replace(boxes, image=image[boxes.image], label=label[boxes.label], tag=tag)
                    )
            images += part.images
            tags += part.tags
            declared += part.declared_classes
            counts.update(total=part.total, scored=part.scored, without_box=part.without_box)
            clues.update(part.clues)
        return Listing(
            RawBoxes(**all_boxes.finish()),
            list(image_keys),
            list(class_keys),
            counts["total"],
            counts["scored"],
            RawBoxes(**regions.finish()),
            images,
            tags,
            crowd_masks=RawBoxes(**crowd_masks.finish()) if crowd_masks.is_started else None,
            declared_classes=list(dict.fromkeys(declared)),
            without_box=counts["without_box"],
            clues=clues,
        )


def _enter(numbers: dict[Key, int], keys: list[Key]) -> Ints:
    """The number of each key. A new key gets the next one."""
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


@dataclass(frozen=True)
class Traits:
    """What the rest of cpb may know about a format, or about one of its layouts."""

    name: str  # for messages
    lists_images: bool = False  # also those without boxes, so that it can be the ground truth
    is_joined_by_position: bool = False  # as detections, its nth image is the truth's nth
    has_ids: bool = True  # for images and classes. Without them, a detector's ids need --dt-index
    has_synonyms: bool = False  # its person may be the truth's pedestrian, and its bike a bicycle
    # It has normalised boxes and no sizes, so `apply` may use the size of calibration's pictures.
    borrows_image_size: bool = False
    counts_classes_from_zero: bool = False  # always, as YOLO's text files do
    no_common_image_hint: str = ""  # as the truth: a likely cause if no detection is on its images
    # The orders that are tried, to name the mistake, if the boxes find too few objects.
    orders_to_try: tuple[BoxFormat, ...] = get_args(BoxFormat)
    # The rules for a whole ground truth, which may be many files.
    truth_rules: Callable[[Listing], TruthRules] | None = None


@dataclass(frozen=True)
class BoxFile:
    """A file, a folder or data in memory that has been read, or a part of one."""

    label: str  # for messages
    listing: Listing
    convention: Convention
    traits: Traits
