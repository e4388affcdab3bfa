"""A ground-truth file as images, classes, objects and regions."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from cpb.arrays import sifted, tallied
from cpb.boxes import Boxes, Floats, Ints, Mask, is_empty
from cpb.classes import ClassTable
from cpb.errors import DataError
from cpb.formats import bdd
from cpb.formats.listing import ClassKey, Image, Request, plain_id
from cpb.formats.reading import BoxFile, read
from cpb.images import Images
from cpb.inputs.image_join import ImageJoin
from cpb.settings import Settings

log = logging.getLogger("cpb")


@dataclass(frozen=True)
class Truth:
    file: BoxFile
    images: Images
    # In corners. `image` is -1 where it is unlisted, and `label` indexes the file's class keys.
    objects: Boxes
    regions: Boxes

    @cached_property
    def join(self) -> ImageJoin:
        return ImageJoin(self.images, any(image.key[0] for image in self.file.listing.images))

    def classes(self) -> ClassTable:
        return ClassTable.of_truth(self.file.listing.class_keys, self.file.is_bdd)

    def labelled(self, classes: ClassTable) -> tuple[Boxes, Boxes, Counter[str]]:
        """The objects and the regions of the chosen classes, and a count of what is left out."""
        label_of_key = classes.truth_labels(self.file.listing.class_keys)
        chosen, left_out = [], Counter[str]()
        for boxes in (self.objects, self.regions):
            label = label_of_key[boxes.label]
            kept, dropped = sifted(
                objects_on_unlisted_images=boxes.image < 0,
                objects_of_unselected_classes=label < 0,
                empty_objects=is_empty(boxes.corners),
            )
            chosen.append(replace(boxes, label=label)[kept])
            left_out += tallied(dropped)
        return chosen[0], chosen[1], left_out

    def excuses(self, classes: ClassTable, found: Boxes) -> Mask | None:
        """LVIS labels only some classes in each image. Which detections cannot be false?"""
        fields = self.images.fields
        federated = np.array([entry.get("neg_category_ids") is not None for entry in fields], bool)
        if not federated.any():
            return None
        count = len(classes.names)
        keys = self.file.listing.class_keys
        label_of: dict[ClassKey, int] = {
            key[1]: label
            for key, label in zip(keys, classes.truth_labels(keys).tolist())
            if isinstance(key, tuple)
        }

        def groups(key: str) -> list[int]:
            return [
                image * count + label
                for image, entry in enumerate(fields)
                for id in entry.get(key) or ()
                if (label := label_of.get(plain_id(id), -1)) >= 0
            ]

        objects, regions, _ = self.labelled(classes)
        annotated = [boxes.image * count + boxes.label for boxes in (objects, regions)]
        group = found.image * count + found.label
        checked = np.isin(group, np.concatenate([*annotated, groups("neg_category_ids")]))
        partial = np.isin(group, groups("not_exhaustive_category_ids"))
        excused: Mask = federated[found.image] & (~checked | partial)
        return excused


def read_truth(path: Path, settings: Settings, fields: frozenset[str] = frozenset()) -> Truth:
    file = read(path, Request(None, fields), Settings())
    listing = file.listing
    if not file.lists_images or not listing.images:
        hint = "Are --gt and --dt swapped?" if listing.scored else "Check --gt."
        raise DataError(
            f"{path} cannot be the ground truth: it lists no images, as a COCO data set or "
            f"BDD100K frames do. {hint}"
        )
    if listing.scored == listing.total > 0:
        log.warning(f"The boxes of the ground truth {path} have scores. Is it a detector's output?")
    index = {image.key: row for row, image in enumerate(listing.images)}
    if len(index) < len(listing.images):
        twice = next(i.key for row, i in enumerate(listing.images) if index[i.key] != row)
        raise DataError(
            f"{path} lists the image {twice[0] or twice[2]!r} twice. Remove one, or give frames "
            "of different videos their videoName."
        )
    image = np.array([index.get(key, -1) for key in listing.image_keys], np.int64)  # type: ignore[arg-type]
    objects, regions = (replace(b, image=image[b.image]) for b in (listing.boxes, listing.regions))
    sizes = image_sizes(listing.images, settings)
    if not file.is_bdd:
        _refuse_corners(path, objects.corners, objects.image, sizes)
    file.convention.make_corners(objects.corners)
    file.convention.make_corners(regions.corners)
    if file.is_bdd and bdd.fit_default_size(objects.corners):
        sizes = np.where(np.isnan(sizes), bdd.DEFAULT_SIZE, sizes)
    return Truth(file, image_table(listing.images, sizes), objects, regions)


def image_table(images: list[Image], sizes: Floats) -> Images:
    names = [image.key[0] or str(image.key[2]) for image in images]
    videos, ids = [image.key[1] for image in images], [image.key[2] for image in images]
    return Images(names, videos, ids, sizes, [image.fields for image in images])


def image_sizes(images: list[Image], settings: Settings) -> Floats:
    """Each image's own size, else --image-size, else NaN."""
    sizes = np.array([[i.width for i in images], [i.height for i in images]], float).T
    return np.where(sizes > 0, sizes, settings.image_size or np.nan)


def _refuse_corners(path: Path, values: Floats, image: Ints, sizes: Floats) -> None:
    """If both files held corners, their boxes would still pair up, and all be wrong."""
    rows = np.flatnonzero(image[:5000] >= 0)
    start, end, size = values[rows, :2], values[rows, 2:], sizes[image[rows]]
    fit_as_corners = ((end > start) & (end <= size + 1)).all(axis=1)
    stick_out = (start + end > 1.1 * size).any(axis=1)
    if len(rows) >= 20 and fit_as_corners.mean() > 0.98 and stick_out.mean() > 0.2:
        raise DataError(
            f"The boxes of {path} look like corners (xyxy): read as COCO's x, y, width, height, "
            f"{stick_out.mean():.0%} of them leave their image. Convert the truth to COCO's form."
        )
