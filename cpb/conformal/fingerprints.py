"""Noticing calibration data in a test set.

Names such as 000001.jpg repeat across data sets, so an image's fingerprint is a hash of its name
together with its true boxes. Past a limit only the smallest hashes are kept, a random sample.
"""

import zlib

import numpy as np
from msgspec import Struct

from cpb.boxes import Hashes, Mask, box_hashes, mixed
from cpb.dataset import Dataset
from cpb.units import Units

MOST_IMAGES, MOST_VIDEOS = 8192, 2048
_BYTES = 6


class Overlap(Struct):
    images: int
    videos: int  # or other groups of images, with --unit FIELD


class Fingerprints(Struct):
    images: bytes
    # For each video: its name, and the name and fingerprint of one of its frames.
    videos: bytes

    def __post_init__(self) -> None:
        if len(self.images) % _BYTES or len(self.videos) % (3 * _BYTES):
            raise ValueError("the fingerprints are cut short")

    @classmethod
    def of(cls, data: Dataset, units: Units) -> "Fingerprints":
        names, images, labelled = _image_hashes(data)
        rows = np.flatnonzero(labelled & (units.of_image < len(units.labels)))
        rows = rows[np.argsort(images[rows])]
        unit, first = np.unique(units.of_image[rows], return_index=True)
        videos = np.c_[_text_hashes(units.labels)[unit], names[rows[first]], images[rows[first]]]
        videos = videos[np.argsort(videos[:, 0])[:MOST_VIDEOS]]
        return cls(_packed(np.sort(images[labelled])[:MOST_IMAGES]), _packed(videos.ravel()))

    def overlap(self, data: Dataset, units: Units) -> Overlap:
        names, images, labelled = _image_hashes(data)
        shared = int(np.isin(images[labelled], _unpacked(self.images)).sum())
        video, frame_name, frame = _unpacked(self.videos).reshape(-1, 3).T
        grouped = units.of_image < len(units.labels)
        own = _text_hashes(units.labels)
        place = own[units.of_image[grouped]] ^ names[grouped]
        # A video that has that frame with other labels only shares its name.
        namesake = np.isin(video ^ frame_name, place) & ~np.isin(frame, images)
        return Overlap(shared, int((np.isin(video, own) & ~namesake).sum()))


def _image_hashes(data: Dataset) -> tuple[Hashes, Hashes, Mask]:
    """Each image's name, its fingerprint, and whether it has objects to tell it by."""
    names = _text_hashes(data.images.stems)
    labels = np.zeros(len(names), np.uint64)
    np.add.at(labels, data.objects.image, box_hashes(data.objects.corners))
    return names, _shortened(mixed(names + labels)), labels != 0


def _text_hashes(texts: list[str]) -> Hashes:
    encoded = [text.encode(errors="replace") for text in texts]
    values = [zlib.crc32(text) << 32 | zlib.crc32(text[::-1]) for text in encoded]
    return _shortened(mixed(np.array(values, np.uint64)))


def _shortened(hashes: Hashes) -> Hashes:
    return hashes >> np.uint64(64 - 8 * _BYTES)


def _packed(hashes: Hashes) -> bytes:
    return hashes.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :_BYTES].tobytes()


def _unpacked(packed: bytes) -> Hashes:
    short = np.frombuffer(packed, np.uint8).reshape(-1, _BYTES)
    return np.pad(short, [(0, 0), (0, 8 - _BYTES)]).view("<u8").ravel()
