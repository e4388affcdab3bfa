"""MOTChallenge folders and text files as a format."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from cpb.data.keys import ImageKey
from cpb.io.conventions import Convention
from cpb.io.edits import ApplyCounts, Editor
from cpb.io.formats.format import Format, Location, named_as_other_format
from cpb.io.formats.json.document import SUFFIXES as JSON_SUFFIXES
from cpb.io.formats.mot.reader import read_detections, read_truth
from cpb.io.formats.mot.rows import Rows
from cpb.io.formats.mot.videos import (
    CLASS_NAMES,
    DETECTIONS,
    INFO,
    TRUTH,
    Video,
    files_at,
    files_named_after_videos,
    find_videos,
    starts_with_row,
)
from cpb.io.listing import BoxFile, Listing, Request, Traits
from cpb.io.sources import has_suffix, reading
from cpb.settings.reading import ReadingSettings
from cpb.support import files
from cpb.support.errors import DataError, UsageError
from cpb.support.progress import with_progress
from cpb.support.text import counted

log = logging.getLogger("cpb")

_LEAST_VIDEOS_FOR_PROGRESS = 20


class Mot(Format):
    suffixes = (".txt",)

    def recognises(self, location: Location) -> bool:
        path = location.path
        if not location.names:
            is_text = path.is_file() and has_suffix(path.name, self.suffixes)
            return is_text and (Video(path).place is not None or starts_with_row(path))
        if files_at(location, TRUTH if location.is_truth else DETECTIONS):
            return True
        has_json = any(has_suffix(name, JSON_SUFFIXES) for name in location.names)
        return not has_json and bool(self.files_in(location))

    def files_in(self, folder: Location) -> list[str]:
        names = files_at(folder, TRUTH) + self.batch_files(folder)
        if not names:
            return []
        return sorted(names + files_at(folder, INFO) + files_at(folder, CLASS_NAMES))

    def batch_files(self, folder: Location) -> list[str]:
        return files_at(folder, DETECTIONS) or files_named_after_videos(folder)

    def side_files(self, location: Location) -> list[Path]:
        info = Video(location.path).side_file(INFO)
        return [info] if info else []

    def read(self, location: Location, request: Request, settings: ReadingSettings) -> BoxFile:
        videos = find_videos(location)
        if request.is_truth:
            _note_copies(location, videos)
        parts: Iterable[Listing] = (_read_rows(one, Rows(one.path), request) for one in videos)
        if len(videos) >= _LEAST_VIDEOS_FOR_PROGRESS:
            parts = with_progress(parts, len(videos), f"Reading {len(videos):,} videos")
        lists_images = request.is_truth or all(video.length for video in videos)
        return _as_file(location, Listing.joined(parts), lists_images)

    def edited_bytes(
        self, location: Location, editor: Editor, counts: ApplyCounts
    ) -> Iterator[bytes]:
        rows = Rows(location.path)
        listing = _read_rows(Video(location.path), rows, editor.request)
        edits = editor.edit(_as_file(location, listing, lists_images=False))
        counts.add(edits.counts)
        if edits.label_sets is not None:
            raise DataError(
                f"{location.path} is MOTChallenge text, whose rows have no place for a label set. "
                "Use margins without --label-alpha."
            )
        if edits.inner is not None:
            log.warning(f"{location.path}: MOTChallenge's rows have no place for the inner boxes.")
        rows.replace_boxes(edits.enlarged_rows, edits.outer)
        if edits.scores is not None:
            rows.replace_scores(edits.rows, edits.scores)
        yield rows.encode(edits.is_written)

    def write_edited(self, location: Location, output: Path, editor: Editor) -> ApplyCounts:
        if has_suffix(output.name, (*JSON_SUFFIXES, ".zip", ".parquet")):
            raise named_as_other_format(location.path, "MOTChallenge text", ".txt")
        return super().write_edited(location, output, editor)

    def subset_name(self, location: Location, stem: str) -> str:
        return stem  # always a folder, because the names in it are those of the videos

    def write_subset(
        self, location: Location, output: Path, images: set[ImageKey], settings: ReadingSettings
    ) -> Path:
        chosen = []
        for video in find_videos(location):
            rows = Rows(video.path)
            length = max(video.length or 0, int(rows.frames.max(initial=0)))
            is_chosen = [video.key(frame) in images for frame in range(1, length + 1)]
            if location.is_truth and any(is_chosen) and not all(is_chosen):
                raise UsageError(
                    f"This split would cut the video {video.name!r}, and a MOTChallenge truth "
                    "cannot list only some of a video's frames. Split with --unit video."
                )
            if any(is_chosen):
                chosen.append((video, rows.encode(is_chosen[at - 1] for at in rows.frames)))
        for video, content in chosen:
            _write_video(video, content, output)
        if not chosen:  # the detector found nothing in this part
            files.write(output / DETECTIONS, [])
        return output


def _read_rows(video: Video, rows: Rows, request: Request) -> Listing:
    if request.floor is None:
        return read_truth(video, rows, request.fields)
    return read_detections(video, rows, request.floor)


def _as_file(location: Location, listing: Listing, lists_images: bool) -> BoxFile:
    traits = Traits("MOTChallenge", lists_images, has_ids=False, has_synonyms=True)
    return BoxFile(str(location.path), listing, Convention("xywh", is_fixed=True), traits)


def _note_copies(location: Location, videos: list[Video]) -> None:
    if (distinct := len({video.footage for video in videos})) < len(videos):
        log.warning(
            f"{location.path} holds {len(videos)} copies of {counted(distinct, 'video')}. The "
            "copies of a video are one unit, and each is judged by the detections under its own "
            "name. If you have detections for one copy only, give a folder with only that copy."
        )


def _write_video(video: Video, content: bytes, output: Path) -> None:
    if video.place is None:
        files.write(output / video.path.name, [content])
        return
    files.write(output / video.name / video.place, [content])
    for name in (INFO, CLASS_NAMES) if video.place == TRUTH else (INFO,):
        if path := video.side_file(name):
            with reading(str(path)):
                copy = path.read_bytes()
            files.write(output / video.name / name, [copy])
