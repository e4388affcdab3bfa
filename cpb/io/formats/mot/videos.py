"""Finding the videos of a MOTChallenge folder, and what `seqinfo.ini` says about each."""

import configparser
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cpb.data.keys import FullImageKey, as_number
from cpb.io.formats.format import Location
from cpb.io.formats.mot.rows import MOST_FRAMES, looks_like_row, may_be_row, read_text
from cpb.io.listing import Image
from cpb.io.sources import first_bytes, has_suffix, refuse_stream
from cpb.support.errors import DataError
from cpb.support.paths import absolute_path

TRUTH, DETECTIONS = "gt/gt.txt", "det/det.txt"
INFO, CLASS_NAMES = "seqinfo.ini", "gt/labels.txt"

_FILES_TO_RECOGNISE_BY = 20
# MOT17 holds each video three times, once for each of these detectors.
_DETECTOR_SUFFIX = re.compile(r"-(DPM|FRCNN|SDP)$")


@dataclass(frozen=True)
class Video:
    """One text file. It lies in its video's folder, or is named after the video."""

    path: Path

    @cached_property
    def place(self) -> str | None:
        """TRUTH or DETECTIONS; None for a file that is named after its video."""
        path = absolute_path(self.path).as_posix()
        return next((place for place in (TRUTH, DETECTIONS) if is_at(path, place)), None)

    @cached_property
    def folder(self) -> Path | None:
        return absolute_path(self.path).parents[1] if self.place else None

    @cached_property
    def name(self) -> str:
        return self.folder.name if self.folder else Path(self.path.name.removesuffix(".gz")).stem

    @cached_property
    def footage(self) -> str:
        """The name that all copies of the video share, so that they are one unit."""
        return _DETECTOR_SUFFIX.sub("", self.name)

    @cached_property
    def length(self) -> int | None:
        length = self._stated_number("seqLength")
        if length and not (length.is_integer() and length <= MOST_FRAMES):
            raise DataError(
                f"{self.side_file(INFO)}: seqLength is {length:.15g}, and must be a whole number "
                f"up to {MOST_FRAMES:,}. Mend it."
            )
        return int(length) if length else None

    def side_file(self, name: str) -> Path | None:
        return self.folder / name if self.folder and (self.folder / name).is_file() else None

    def key(self, frame: int) -> FullImageKey:
        return f"{self.name}/{frame:06d}", self.footage, None

    def images(self, count: int) -> list[Image]:
        """The first `count` frames."""
        width, height = self._stated_number("imWidth"), self._stated_number("imHeight")
        images = [Image(self.key(frame), width, height) for frame in range(1, count + 1)]
        pictures = self.folder and self.folder / self._info.get("imdir", "img1")
        if pictures and pictures.is_dir():
            suffix = self._info.get("imext", ".jpg")
            for frame, image in enumerate(images, 1):
                image.path = f"{pictures}/{frame:06d}{suffix}"
        return images

    def class_names(self) -> list[str] | None:
        """CVAT lists its own classes beside the truth, from class 1."""
        path = self.side_file(CLASS_NAMES)
        lines = read_text(path).splitlines() if path else []
        return [line.strip() for line in lines if line.strip()] or None

    @cached_property
    def _info(self) -> dict[str, str]:
        """The entries of seqinfo.ini, under keys in lower case."""
        if (path := self.side_file(INFO)) is None:
            return {}
        parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
        try:
            parser.read_file(map(str.strip, read_text(path).splitlines()), path.name)
        except configparser.Error as error:
            cause = " ".join(str(error).split())
            raise DataError(f"{path} is not a valid INI file ({cause}). Mend it.") from None
        info = {key: value.strip("\"'") for part in parser.values() for key, value in part.items()}
        if not info:
            raise DataError(f"{path} is empty. Copy it again, or remove it.")
        return info

    def _stated_number(self, key: str) -> float | None:
        if not (text := self._info.get(key.lower())):
            return None
        if (number := as_number(text)) is None or number < 0:
            path = self.side_file(INFO)
            raise DataError(f"{path}: {key} is {text!r}, and must be a positive number. Mend it.")
        return number


def is_at(name: str, place: str) -> bool:
    return f"/{name}".lower().removesuffix(".gz").endswith(f"/{place}")


def files_at(folder: Location, place: str) -> list[str]:
    """Those of `folder.names` that have this place in a video's folder."""
    file_name = Path(place).name
    candidates = [name for name in folder.names if file_name in name.lower()]
    own_name = absolute_path(folder.path).name  # the folder may be `gt` or `det` itself
    return [name for name in candidates if is_at(f"{own_name}/{name}", place)]


def files_named_after_videos(folder: Location) -> list[str]:
    """What trackers write. A folder of another format's text files is not opened in full."""
    texts = [name for name in folder.names if has_suffix(name, (".txt",))]
    if not any(
        _has_rows(folder.path / name, looks_like_row) for name in texts[:_FILES_TO_RECOGNISE_BY]
    ):
        return []
    if not folder.is_truth:
        own_name = absolute_path(folder.path).name
        texts = [name for name in texts if "/gt/" not in f"/{own_name}/{name}"]
    return [name for name in texts if _has_rows(folder.path / name, may_be_row)]


def starts_with_row(path: Path) -> bool:
    return any(map(looks_like_row, _first_lines(path)[:1]))


def find_videos(location: Location) -> list[Video]:
    """The videos of the truth or the detections. There is at least one."""
    if not location.names:
        return [Video(location.path)]
    place = TRUTH if location.is_truth else DETECTIONS
    names = files_at(location, place) or files_named_after_videos(location)
    videos = [Video(location.path / name) for name in names]
    videos = [video for video in videos if video.place in (place, None)]
    if not videos:
        raise DataError(
            f"{location.path} is a MOTChallenge folder without a {place}. Check the path, and "
            "that --gt and --dt are not swapped."
        )
    by_name: dict[str, Video] = {}
    for video in videos:
        refuse_stream(video.path)
        if (other := by_name.setdefault(video.name, video)) is not video:
            raise DataError(
                f"{other.path} and {video.path} are both of the video {video.name!r}. Give a "
                "folder that holds one of them."
            )
    return videos


def _has_rows(path: Path, is_row: Callable[[bytes], bool]) -> bool:
    """Any row will do, so that a file with a bad first line is refused and not skipped."""
    return any(map(is_row, _first_lines(path)))


def _first_lines(path: Path) -> list[bytes]:
    with suppress(DataError):  # a recogniser does not raise
        head = first_bytes(path).replace(b"\0", b"")  # zero bytes are those of UTF-16
        return head.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").splitlines()
    return []
