"""The sizes of images, where several files or options may state them."""

from dataclasses import replace

import numpy as np

from cpb.data.boxes import fit_in
from cpb.data.keys import ImageKey
from cpb.io.joining.truth import Truth, image_sizes
from cpb.io.listing import Listing
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Floats, Ints
from cpb.support.errors import DataError
from cpb.support.text import counted


def normalised_by(settings: ReadingSettings) -> str:
    """What a message blames when normalised boxes have no image size."""
    return "--normalised" if settings.normalised else "A format with normalised coordinates"


def stated_sizes(listing: Listing) -> Floats:
    """The size that a file gives the image of each of its keys; NaN where it gives none."""
    if not listing.images:
        return np.full((len(listing.image_keys), 2), np.nan)
    row: dict[ImageKey, int] = {image.key: at for at, image in enumerate(listing.images)}
    stated = np.vstack([image_sizes(listing.images, ReadingSettings()), [np.nan, np.nan]])
    return stated[np.array([row.get(key, -1) for key in listing.image_keys], np.int64)]


def with_sizes(truth: Truth, sizes: Floats) -> Truth:
    return replace(truth, images=replace(truth.images, sizes=sizes))


def fill_unknown_sizes(truth: Truth, image_of_key: Ints, sizes: Floats) -> Truth:
    """`sizes` are those that another file gives the images of its keys."""
    if truth.images.have_sizes:
        return truth
    stated = np.full_like(truth.images.sizes, np.nan)
    stated[image_of_key[image_of_key >= 0]] = sizes[image_of_key >= 0]
    return with_sizes(truth, np.where(np.isnan(truth.images.sizes), stated, truth.images.sizes))


def assume_size(truth: Truth, size: tuple[float, float]) -> Truth:
    """Give `size` to the images that have none, unless their labels show that they are larger."""
    unknown = np.isnan(truth.images.sizes)
    if not fit_in(truth.objects.corners[unknown[truth.objects.image, 0]], size):
        return truth
    return with_sizes(truth, np.where(unknown, size, truth.images.sizes))


def check_sizes_agree(truth: Truth, image_of_key: Ints, sizes: Floats, file: str) -> None:
    """Boxes on a resized picture may still pair, and would all be a little wrong."""
    true_sizes = truth.images.sizes[image_of_key]
    differs = (image_of_key >= 0) & (np.abs(sizes - true_sizes) >= 1).any(axis=1)
    if differs.any():
        row = int(differs.argmax())
        theirs, ours = ("{:g}x{:g}".format(*size[row]) for size in (sizes, true_sizes))
        raise DataError(
            f"{file} and {truth.file.label} disagree on the size of "
            f"{counted(len(np.unique(image_of_key[differs])), 'image')}: "
            f"{truth.images.title(int(image_of_key[row]))!r} is {theirs} in the first and {ours} "
            "in the second. If the detector ran on resized pictures, scale its boxes and sizes to "
            "the truth's. Otherwise correct the wrong size; --image-size gives one to a truth "
            "that states none."
        )
