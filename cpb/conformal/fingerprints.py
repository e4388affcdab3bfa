"""Noticing data that the margins have seen, in a test set or in a batch of late labels.

Names such as 000001.jpg repeat across data sets, so an image's fingerprint is a hash of its name
together with its true boxes. Past a limit only the smallest hashes are kept, a random sample.
Of the images of updates, the latest are kept.
"""

import zlib
from collections import Counter
from functools import partial
from itertools import compress

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cpb.data.boxes import box_hashes, heights, scramble_hashes
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.data.validation import LARGEST_SHARE
from cpb.matching.scenes import copied_picture
from cpb.support.arrays import Hashes, Mask, map_rows

MOST_IMAGES, MOST_VIDEOS = 8192, 2048
MOST_UPDATE_IMAGES, MOST_BATCHES = 16384, 1024
_BYTES = 6


class Overlap(Struct):
    images: int
    videos: int  # or other groups of images, with --unit FIELD


class Fingerprints(Struct):
    images: bytes
    # For each video: its name, and the name and fingerprint of one of its frames.
    videos: bytes
    copied: bytes = b""  # the names of the pictures that it holds several copies of
    update_images: bytes = b""  # oldest first
    batches: bytes = b""  # each stands for all the images of one update, however many
    # Hashing boxes by whole pixels knows an image again after another format has rounded them.
    by_whole_pixels: bool = False

    def __post_init__(self) -> None:
        lists = (self.images, self.copied, self.update_images, self.batches)
        if any(len(packed) % _BYTES for packed in lists) or len(self.videos) % (3 * _BYTES):
            raise ValueError("the fingerprints are cut short")

    @classmethod
    def of(cls, data: Dataset, units: Units) -> "Fingerprints":
        by_whole_pixels = bool(heights(data.objects.corners).max(initial=0) > LARGEST_SHARE)
        names, images, labelled = _image_hashes(data, by_whole_pixels)
        rows = np.flatnonzero(labelled & _in_video(units))
        rows = rows[np.argsort(images[rows])]
        unit, first = np.unique(units.of_image[rows], return_index=True)
        videos = np.c_[_text_hashes(units.labels)[unit], names[rows[first]], images[rows[first]]]
        videos = videos[np.argsort(videos[:, 0])[:MOST_VIDEOS]]
        copies = Counter(filter(None, map(copied_picture, compress(data.images.names, labelled))))
        copied = _text_hashes([name for name, count in copies.items() if count > 1])
        return cls(
            _packed(np.sort(images[labelled])[:MOST_IMAGES]),
            _packed(videos.ravel()),
            _packed(np.sort(copied)[:MOST_VIDEOS]),
            by_whole_pixels=by_whole_pixels,
        )

    def were_counted(self, data: Dataset) -> Mask:
        """Which images calibration or an update has counted already."""
        _, images, labelled = _image_hashes(data, self.by_whole_pixels)
        if np.isin(_batch_hash(images[labelled]), _unpacked(self.batches)).all():
            return labelled
        return labelled & np.isin(images, _unpacked(self.images + self.update_images))

    def with_update(self, data: Dataset) -> "Fingerprints":
        """`data` is the whole batch, with any images that were counted before."""
        _, images, labelled = _image_hashes(data, self.by_whole_pixels)
        new = np.sort(images[labelled & ~self.were_counted(data)])
        batch = _batch_hash(images[labelled])
        return replace(
            self,
            update_images=(self.update_images + _packed(new))[-MOST_UPDATE_IMAGES * _BYTES :],
            batches=(self.batches + _packed(batch))[-MOST_BATCHES * _BYTES :],
        )

    def overlap(self, data: Dataset, units: Units) -> Overlap:
        names, images, labelled = _image_hashes(data, self.by_whole_pixels)
        shared = np.isin(images, _unpacked(self.images + self.update_images))
        if self.copied:
            originals = _text_hashes([copied_picture(name) or "" for name in data.images.names])
            shared |= np.isin(originals, _unpacked(self.copied))
        video, frame_name, frame = _unpacked(self.videos).reshape(-1, 3).T
        grouped = _in_video(units)
        own = _text_hashes(units.labels)
        place = own[units.of_image[grouped]] ^ names[grouped]
        # A video that has that frame with other labels only shares its name.
        namesake = np.isin(video ^ frame_name, place) & ~np.isin(frame, images)
        videos = np.isin(video, own[units.of_image[grouped]]) & ~namesake
        return Overlap(int((shared & labelled).sum()), int(videos.sum()))


def _in_video(units: Units) -> Mask:
    """A scene is named after one of its pictures, and such names repeat across data sets."""
    in_video: Mask = (units.of_image < len(units.labels)) & (not units.are_small)
    return in_video


def _image_hashes(data: Dataset, by_whole_pixels: bool) -> tuple[Hashes, Hashes, Mask]:
    """Each image's name, its fingerprint, and whether it has objects to tell it by."""
    names = _text_hashes(data.images.stems)
    labels = np.zeros(len(names), np.uint64)
    hash_boxes = partial(box_hashes, cells_per_pixel=1) if by_whole_pixels else box_hashes
    np.add.at(labels, data.objects.image, map_rows(hash_boxes, data.objects.corners))
    return names, _shortened(scramble_hashes(names + labels)), labels != 0


def _batch_hash(images: Hashes) -> Hashes:
    """One hash for a set of images, in any order."""
    return _shortened(scramble_hashes(images.sum(keepdims=True)))


def _text_hashes(texts: list[str]) -> Hashes:
    encoded = [text.encode(errors="replace") for text in texts]
    values = [zlib.crc32(text) << 32 | zlib.crc32(text[::-1]) for text in encoded]
    return _shortened(scramble_hashes(np.array(values, np.uint64)))


def _shortened(hashes: Hashes) -> Hashes:
    return hashes >> np.uint64(64 - 8 * _BYTES)


def _packed(hashes: Hashes) -> bytes:
    return hashes.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :_BYTES].tobytes()


def _unpacked(packed: bytes) -> Hashes:
    short = np.frombuffer(packed, np.uint8).reshape(-1, _BYTES)
    return np.pad(short, [(0, 0), (0, 8 - _BYTES)]).view("<u8").ravel()
