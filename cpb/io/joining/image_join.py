"""The one place where a detection's image is found among the truth's."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np

from cpb.data.images import Images, stem
from cpb.data.keys import Id, ImageKey, is_frame_id, plain_id
from cpb.support.arrays import Ints
from cpb.support.errors import DataError
from cpb.support.text import fold_name

NOT_FOUND = -1
_AMBIGUOUS = -2
_Path = tuple[str, ...]
_Frame = tuple[str, str | None, Id]  # name, video and frame id
_SEPARATOR = re.compile(r"[/\\]")
# Tracking data sets keep the numbered frames of every video in VIDEO/img1, which names no video.
_FRAMES_FOLDER = re.compile(r"(?<=.)[/\\]img1(?=[/\\]\d{6})")


class ImageJoin:
    def __init__(self, images: Images, have_names: bool) -> None:
        """`have_names` is false for a table that knows its images by id alone."""
        self._images, self._have_names = images, have_names

    def find(self, keys: Sequence[ImageKey], file: str, image_ids: str | None = None) -> Ints:
        """The index of the image that each key means, or NOT_FOUND."""
        names: dict[int, tuple[str, str | None]] = {}
        ids: dict[int, Id] = {}
        frames: dict[int, _Frame] = {}
        for row, key in enumerate(keys):
            if not isinstance(key, tuple):
                ids[row] = key
            elif key[0] is not None and is_frame_id(key[2]):
                names[row], frames[row] = (key[0], key[1]), (key[0], key[1], key[2])
            elif key[0] is not None and (self._have_names or key[2] is None):
                names[row] = (key[0], key[1])
            else:
                ids[row] = key[2]
        found = np.full(len(keys), NOT_FOUND)
        found[list(names)] = self._by_name(list(names.values()), file)
        found[list(ids)] = self._by_id_or_stem(list(ids.values()), image_ids)
        if frames:
            rows = list(frames)
            found[rows] = self._by_frame(list(frames.values()), found[rows].tolist(), file)
        if (found == _AMBIGUOUS).any():
            key = keys[int((found == _AMBIGUOUS).argmax())]
            raise DataError(
                f"{file} has detections on {key[0] if isinstance(key, tuple) else key!r}, and "
                "several images of the truth go by that name or id. Give each detection its "
                "image's folder, videoName or frameIndex."
            )
        return found

    def by_id(self, ids: list[Id]) -> list[int]:
        return [self._ids.get(id if type(id) is int else plain_id(id), NOT_FOUND) for id in ids]

    def by_stem(self, ids: list[Id]) -> list[int]:
        """Ultralytics writes a file's stem as its id, as a number if it is all digits."""
        named = (self._by_one_stem(id) if isinstance(id, str) else NOT_FOUND for id in ids)
        return [
            self._numbers.get(plain_id(id), NOT_FOUND) if image == NOT_FOUND else image
            for id, image in zip(ids, named)
        ]

    def _by_one_stem(self, id: str) -> int:
        """The stem of a.png.jpg is a.png, so an id that looks like a file's name may be a stem."""
        image = self._by_path(_path(id, None))[0]
        return self._by_path(_path(f"{id}.jpg", None))[0] if image == NOT_FOUND else image

    def _by_id_or_stem(self, ids: list[Id], meaning: str | None) -> list[int]:
        if not ids or meaning == "stems":
            return self.by_stem(ids)
        by_id = self.by_id(ids)
        if min(by_id) >= 0 or meaning == "ids":
            return by_id
        by_stem = self.by_stem(ids)
        return by_stem if by_stem.count(NOT_FOUND) < by_id.count(NOT_FOUND) else by_id

    def _by_name(self, names: list[tuple[str, str | None]], file: str) -> list[int]:
        if not names:
            return []
        images = self._images
        with_video, alone = self._names
        exact = [
            with_video.get(key, NOT_FOUND) if key[1] else alone.get(key[0], NOT_FOUND)
            for key in names
        ]
        if min(exact) >= 0:
            return exact
        paths = [_path(*key) for key in names]
        matched = [
            (image, len(path)) if image >= 0 else self._by_path(path)
            for image, path in zip(exact, paths)
        ]
        # Once some folders or videos agree with the truth's, one that differs is another image.
        strict = any(shared > 1 for _, shared in matched)
        found = []
        claimed: dict[int, tuple[_Path, str]] = {}
        for (image, shared), path, (name, _) in zip(matched, paths, names):
            has_folder = image == _AMBIGUOUS or (image >= 0 and len(self._paths[image]) > 1)
            if strict and shared == 1 and len(path) > 1 and has_folder:
                image = NOT_FOUND
            if image >= 0 and len(path) > 1:
                other_path, other = claimed.setdefault(image, (path, name))
                if other_path[-2] != path[-2]:
                    raise DataError(
                        f"{file} has detections on {other!r} in {other_path[-2]!r} and on {name!r} "
                        f"in {path[-2]!r}, and either could be the truth's "
                        f"{images.names[image]!r}. Give the truth its folders or videoName."
                    )
            found.append(image)
        return found

    def _by_frame(self, frames: list[_Frame], by_name: list[int], file: str) -> list[int]:
        """`by_name`, corrected by frameIndex where either file has several frames of one name."""
        frames_on = Counter(image for image, _ in set(zip(by_name, (f[2] for f in frames))))
        found = []
        for image, (name, video, id) in zip(by_name, frames):
            if image == _AMBIGUOUS and (stem(name), None, None) in self._frames:
                has_video = (stem(name), video, None) in self._frames
                image = self._frames.get((stem(name), video if has_video else None, id), NOT_FOUND)
            elif image >= 0 and frames_on[image] > 1:
                if not is_frame_id(self._images.ids[image]):
                    raise DataError(
                        f"{file} has several frames named {name!r}, and the truth does not say "
                        "which of them it labels. Give the truth its frameIndex."
                    )
                image = image if self._images.ids[image] == id else NOT_FOUND
            found.append(image)
        return found

    def _by_path(self, path: _Path) -> tuple[int, int]:
        """The image whose path shares the longest ending with `path`, and that ending's length."""
        for start in range(len(path)):
            if path[start:] in self._endings:
                return self._endings[path[start:]], len(path) - start
            if start == len(path) - 2 and (frame := _numbered(*path[-2:])) in self._numbered_frames:
                return self._numbered_frames[frame], 2
        return NOT_FOUND, 0

    @cached_property
    def _ids(self) -> dict[object, int]:
        return _index(self._images.ids)

    @cached_property
    def _frames(self) -> dict[tuple[str, str | None, Id], int]:
        """Each frame under its stem, video and id, and with None for the video, the id or both."""
        images, frames = self._images, dict[tuple[str, str | None, Id], int]()
        for row, (name, video, id) in enumerate(zip(images.stems, images.videos, images.ids)):
            for key in product([name], {video, None}, [id, None] if is_frame_id(id) else []):
                frames[key] = _AMBIGUOUS if key in frames else row
        return frames

    @cached_property
    def _numbered_frames(self) -> dict[object, int]:
        """The frames of videos by folder and number, so that frame 1 meets 000001.jpg."""
        frames = zip(self._paths, self._images.videos)
        return _index(
            [_numbered(*path[-2:]) if video and path[1:] else None for path, video in frames]
        )

    @cached_property
    def _numbers(self) -> dict[object, int]:
        return _index([_number(name) for name in self._images.stems])

    @cached_property
    def _names(self) -> tuple[dict[object, int], dict[object, int]]:
        images = self._images
        return _index(list(zip(images.names, images.videos))), _index(images.names)

    @cached_property
    def _paths(self) -> list[_Path]:
        return [_path(*key) for key in zip(self._images.names, self._images.videos)]

    @cached_property
    def _endings(self) -> dict[_Path, int]:
        endings: dict[_Path, int] = {}
        for image, path in enumerate(self._paths):
            for start in range(len(path)):
                if endings.setdefault(path[start:], image) != image:
                    endings[path[start:]] = _AMBIGUOUS
        return endings


def _index(keys: Sequence[object]) -> dict[object, int]:
    table = dict(zip(keys, range(len(keys))))
    if len(table) < len(keys):
        table |= {key: _AMBIGUOUS for row, key in enumerate(keys) if table[key] != row}
    table.pop(None, None)
    return table


def _number(name: str) -> int | None:
    return int(name) if name.isdecimal() and len(name) < 100 else None


def _numbered(folder: str, name: str) -> tuple[str, int] | None:
    number = _number(name)
    return None if number is None else (folder, number)


def _path(name: str, video: str | None) -> _Path:
    """A name's folders and stem. The video stands in for the folder of a bare name."""
    name = _FRAMES_FOLDER.sub("", name) if "img1" in name else name
    folders = _SEPARATOR.split(name)[:-1] or _SEPARATOR.split(video or "")
    return (*(fold_name(folder) for folder in folders if folder not in ("", ".")), stem(name))
