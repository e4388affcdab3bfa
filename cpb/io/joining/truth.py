"""A ground-truth file as images, classes, objects and regions."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpb.data.boxes import Boxes, RawBoxes, clip_to_image, is_empty
from cpb.data.classes import ClassTable
from cpb.data.images import Images, sizes_needed
from cpb.data.keys import ClassKey, Id, class_name, is_frame_id, plain_id
from cpb.data.vocabulary import plain_name
from cpb.io.conventions import TruthRules
from cpb.io.inputs import Input
from cpb.io.joining.image_join import ImageJoin
from cpb.io.listing import BoxFile, Image, Listing, Request
from cpb.io.reading import read, without_repeats
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Floats, Ints, Mask, count_by_reason, drop_by_reason, factorise
from cpb.support.errors import DataError

log = logging.getLogger("cpb")

_ROUNDING_OF_SHARES = 1e-6


@dataclass(frozen=True)
class Truth:
    file: BoxFile
    images: Images
    # In corners. `image` is -1 where it is unlisted, and `label` indexes the file's class keys.
    objects: Boxes
    regions: Boxes
    classes: ClassTable  # all of them, before --classes and --merge
    rules: TruthRules

    @cached_property
    def join(self) -> ImageJoin:
        return ImageJoin(self.images, any(image.key[0] for image in self.file.listing.images))

    def labelled(self, classes: ClassTable) -> tuple[Boxes, Boxes, Counter[str]]:
        """The objects and the regions of the chosen classes, and a count of what is left out."""
        listing = self.file.listing
        label_of_key = classes.truth_labels(listing.class_keys)
        chosen = []
        left_out = +Counter(
            objects_without_box=listing.without_box,
            repeated_objects=len(listing.repeats or ()),
        )
        for boxes in (self.objects, self.regions):
            label = label_of_key[boxes.label]
            kept, dropped = drop_by_reason(
                objects_on_unlisted_images=boxes.image < 0,
                objects_of_unselected_classes=label < 0,
                empty_objects=is_empty(boxes.corners),
            )
            chosen.append(replace(boxes, label=label)[kept])
            left_out += count_by_reason(dropped)
        return chosen[0], chosen[1], left_out

    def unverifiable(self, classes: ClassTable, found: Boxes) -> Mask | None:
        """LVIS and TAO label only some classes in each image. Which detections cannot be false?"""
        lists = {
            row: image.class_lists
            for row, image in enumerate(self.file.listing.images)
            if image.class_lists is not None
        }
        if not lists:
            return None
        count = len(classes.names)
        keys = self.file.listing.class_keys
        label_of: dict[ClassKey, int] = {
            key[1]: label
            for key, label in zip(keys, classes.truth_labels(keys).tolist())
            if isinstance(key, tuple)
        }

        def groups(ids_of_image: dict[int, list[Id]]) -> list[int]:
            return [
                image * count + label
                for image, ids in ids_of_image.items()
                for id in ids
                if (label := label_of.get(plain_id(id), -1)) >= 0
            ]

        # A class that is annotated anywhere in a video is labelled in all its frames.
        videos = {row: self.images.videos[row] for row, own in lists.items() if own.is_of_video}
        _, scope = factorise([videos.get(row, row) for row in range(len(self.images))])
        objects, regions, _ = self.labelled(classes)
        annotated = [scope[boxes.image] * count + boxes.label for boxes in (objects, regions)]
        group = found.image * count + found.label
        checked = np.isin(scope[found.image] * count + found.label, np.concatenate(annotated))
        checked |= np.isin(group, groups({row: own.absent for row, own in lists.items()}))
        partial = np.isin(group, groups({row: own.incomplete for row, own in lists.items()}))
        unverifiable: Mask = np.isin(found.image, list(lists)) & (~checked | partial)
        return unverifiable


def read_truth(gt: Input, settings: ReadingSettings, fields: frozenset[str] = frozenset()) -> Truth:
    file = read(gt, Request(None, fields), settings.for_truth())
    listing, path = file.listing, file.label
    if not file.traits.lists_images or not listing.images:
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
            "of one name their videoName or frameIndex."
        )
    rules = file.traits.truth_rules(listing) if file.traits.truth_rules else TruthRules()
    if rules.note:
        log.warning(f"{path} {rules.note}")
    listing = without_repeats(_follow_rules(listing, rules))
    image = np.array([index.get(key, -1) for key in listing.image_keys], np.int64)  # type: ignore[arg-type]
    raw = [replace(boxes, image=image[boxes.image]) for boxes in (listing.boxes, listing.regions)]
    sizes = image_sizes(listing.images, settings)
    if not file.convention.is_fixed:
        _refuse_corners(path, raw[0].values, raw[0].image, sizes)
    sizes = np.where(np.isnan(sizes), rules.default_size or np.nan, sizes)
    objects, regions = (_in_pixels(boxes, file, sizes) for boxes in raw)
    classes = ClassTable.of_truth(listing.class_keys, rules.has_bdd_renames)
    images = image_table(listing.images, sizes)
    return Truth(replace(file, listing=listing), images, objects, regions, classes, rules)


def _in_pixels(raw: RawBoxes, file: BoxFile, sizes: Floats) -> Boxes:
    if not file.convention.normalised:
        return file.convention.to_boxes(raw, overwrite=True)
    own_sizes = np.where(raw.image[:, None] < 0, 1, sizes[raw.image])
    if np.isnan(own_sizes).any():
        raise sizes_needed("A truth with normalised coordinates", f"{file.label} lacks some")
    boxes = file.convention.to_boxes(raw, own_sizes, overwrite=True)
    # Six decimals can put a label that ends at the border a hair outside its picture.
    inside = clip_to_image(boxes.corners, own_sizes)
    is_rounding = np.abs(inside - boxes.corners) <= _ROUNDING_OF_SHARES * np.tile(own_sizes, 2)
    return replace(boxes, corners=np.where(is_rounding, inside, boxes.corners))


def _follow_rules(listing: Listing, rules: TruthRules) -> Listing:
    """Settle which boxes are objects and which are ignore regions."""
    objects, regions = listing.boxes, listing.regions
    if listing.crowd_masks is not None and rules.crowd_masks_are_objects:
        objects = RawBoxes.joined([objects, listing.crowd_masks])
    elif listing.crowd_masks is not None:
        regions = RawBoxes.joined([regions, listing.crowd_masks])
    keys = listing.class_keys
    region_of = [rules.region_classes.get(plain_name(class_name(key))) for key in keys]
    if any(region_of):
        is_region = np.array([name is not None for name in region_of])[objects.label]
        objects, regions = objects[~is_region], RawBoxes.joined([regions, objects[is_region]])
        keys = [(name, None) if name else key for name, key in zip(region_of, keys)]
    return replace(listing, boxes=objects, regions=regions, crowd_masks=None, class_keys=keys)


def image_table(images: list[Image], sizes: Floats) -> Images:
    names = [image.key[0] or str(image.key[2]) for image in images]
    videos, ids = [image.key[1] for image in images], [image.key[2] for image in images]
    # Frames that share a name are the frames of one video, which goes by that name.
    frames = Counter(name for name, id in zip(names, ids) if is_frame_id(id))
    if len(frames) < frames.total():
        videos = [v or (name if frames[name] > 1 else None) for name, v in zip(names, videos)]
    fields, paths = [image.fields for image in images], [image.path for image in images]
    return Images(names, videos, ids, sizes, fields, paths if any(paths) else None)


def image_sizes(images: list[Image], settings: ReadingSettings) -> Floats:
    """Each image's own size, else --image-size, else NaN."""
    sizes = np.array([[i.width for i in images], [i.height for i in images]], float).T
    return np.where(sizes > 0, sizes, settings.image_size or np.nan)


def _refuse_corners(path: str, values: Floats, image: Ints, sizes: Floats) -> None:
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
