"""The table of images: names, videos, sizes and fields."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cpb.data.keys import Fields, Id, is_frame_id, plain_id, scalar_fields
from cpb.support.arrays import Floats, Ints
from cpb.support.errors import DataError
from cpb.support.text import counted, fold_name

_EXTENSION = re.compile(
    r"\.(jpe?g|jfif|mpo|png|bmp|tiff?|webp|gif|p[bfgnp]m|jp2|jpeg2000|jxl|hei[cf]|avif|dng|dcm|exr|npy)$"
)


@dataclass(frozen=True)
class Images:
    names: list[str]
    videos: list[str | None]
    ids: list[Id]
    sizes: Floats  # width and height; NaN where unknown
    fields: list[Fields]
    paths: list[str | None] | None = None  # of the pictures, where the format finds them itself

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def stems(self) -> list[str]:
        """Names without folder and extension, which are the same in every format."""
        return [stem(name) for name in self.names]

    @cached_property
    def ranks(self) -> Ints:
        """Each image's place in an order that does not depend on the order in the file."""
        frames = (id if is_frame_id(id) else "" for id in self.ids)
        keys = list(zip(self.stems, (video or "" for video in self.videos), self.names, frames))
        return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))

    @property
    def have_sizes(self) -> bool:
        return not np.isnan(self.sizes).any()

    def require_sizes(self, purpose: str) -> None:
        if not self.have_sizes:
            unknown = int(np.isnan(self.sizes).any(axis=1).sum())
            raise sizes_needed(purpose, f"the truth has none for {counted(unknown, 'image')}")

    def field(self, name: str) -> list[str | None] | None:
        """Each image's value of a field, as text; None if no image has that field."""
        if fold_name(name) in ("video", "videoname", "video_name") and any(self.videos):
            return self.videos
        return field_values(self.fields, name)

    def field_names(self) -> list[str]:
        names = {name for fields in self.fields[:1000] for name in scalar_fields(fields)}
        return sorted(names - {"id", "file_name", "width", "height"})

    def title(self, image: int) -> str:
        """A name that tells the image from those of other videos."""
        name, video = self.names[image], self.videos[image]
        if is_frame_id(self.ids[image]) and self.names.count(name) > 1:
            name = f"{name} ({self.ids[image]})"
        return f"{video}/{name}" if video and video not in name and "/" not in name else name


def stem(name: str) -> str:
    base = name[max(name.rfind("/"), name.rfind("\\")) + 1 :]
    base = base.strip().lower() if base.isascii() else fold_name(base)
    return _EXTENSION.sub("", base)


def is_picture_name(name: str) -> bool:
    return bool(_EXTENSION.search(name.lower()))


def sizes_needed(purpose: str, lack: str) -> DataError:
    return DataError(
        f"{purpose} needs the size of each image, and {lack}. Give --image-size WIDTHxHEIGHT, or "
        "a COCO file that lists the images with --dt-index FILE."
    )


def field_values(entries: list[Fields], name: str) -> list[str | None] | None:
    if any("attributes" in entry for entry in entries):
        entries = [scalar_fields(entry) for entry in entries]
    spellings = sorted(key for key in set().union(*entries) if fold_name(key) == fold_name(name))
    values: list[str | None] = [None] * len(entries)
    for key in spellings:
        values = [_as_text(entry.get(key)) or known for entry, known in zip(entries, values)]
    return values if any(values) else None


def _as_text(value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return str(plain_id(value)).strip() if isinstance(value, int | float | str) else None
