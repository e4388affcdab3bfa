"""Pascal VOC XML as ground truth: a file for each picture."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cpb.data.keys import ImageKey
from cpb.data.validation import MissingScoreError
from cpb.io.conventions import Convention
from cpb.io.edits import ApplyCounts, Editor
from cpb.io.formats.format import Format, Location
from cpb.io.formats.json.document import SUFFIXES as JSON_SUFFIXES
from cpb.io.formats.voc.annotations import is_annotation, read_annotations
from cpb.io.listing import BoxFile, Listing, Request, Traits
from cpb.io.sources import Source, first_bytes, has_suffix, reading, refuse_stream
from cpb.settings.reading import ReadingSettings
from cpb.support import files
from cpb.support.errors import DataError
from cpb.support.parallel import in_processes
from cpb.support.progress import with_progress

_FILES_PER_BATCH = 500
_FILES_TO_RECOGNISE_BY = 20
_CONVENTION = Convention("xyxy", is_fixed=True)
_TRAITS = Traits("Pascal VOC XML", lists_images=True, has_ids=False)


class Voc(Format):
    suffixes = (".xml",)

    def recognises(self, location: Location) -> bool:
        if not location.names:
            return is_annotation(location.head)
        names = self.files_in(location)[:_FILES_TO_RECOGNISE_BY]
        if not names or any(has_suffix(name, JSON_SUFFIXES) for name in location.names):
            return False
        with suppress(DataError):
            heads = (first_bytes(location.path / name) for name in names)
            return any(not head or is_annotation(head) for head in heads)
        return True  # the file that cannot be opened is named when it is read

    def read(self, location: Location, request: Request, settings: ReadingSettings) -> BoxFile:
        if not request.is_truth:
            raise _has_no_scores(location)
        members = self._members(location)

        def read_batch(start: int) -> Listing:
            batch = members[start : start + _FILES_PER_BATCH]
            return read_annotations([(name, _open(path)) for name, path in batch], request.fields)

        starts = range(0, len(members), _FILES_PER_BATCH)
        parts: Iterator[Listing] = in_processes(read_batch, starts, least=4)
        if len(starts) >= 4:
            parts = with_progress(parts, len(starts), f"Reading {len(members):,} XML files")
        return BoxFile(str(location.path), Listing.joined(parts), _CONVENTION, _TRAITS)

    def batch_files(self, folder: Location) -> list[str]:
        return []

    def edited_bytes(
        self, location: Location, editor: Editor, counts: ApplyCounts
    ) -> Iterator[bytes]:
        raise _has_no_scores(location)

    def write_subset(
        self, location: Location, output: Path, images: set[ImageKey], settings: ReadingSettings
    ) -> Path:
        for name, path in self._members(location):
            if (name, None, None) in images:
                with reading(str(path)):
                    content = path.read_bytes()
                with files.replacing(output / path.relative_to(location.path), False) as copy:
                    copy.write(content)
        return output

    def _members(self, location: Location) -> list[tuple[str, Path]]:
        """Each picture's name and file. The name is the file's own: `filename` is often stale."""
        if not location.names:
            return [(location.path.stem, location.path)]
        names = self.files_in(location)
        shared_folder = posixpath.commonpath(list(set(map(posixpath.dirname, names))))
        start = len(shared_folder) + 1 if shared_folder else 0
        return [(name[start : name.lower().rindex(".xml")], location.path / name) for name in names]


def _open(path: Path) -> Source:
    source = Source.file(path)
    if not source.size:
        refuse_stream(path)
    return source


def _has_no_scores(location: Location) -> MissingScoreError:
    return MissingScoreError(
        f"{location.path} is Pascal VOC XML, which has labels and no scores. Give it as --gt, "
        "and the detector's output as --dt."
    )
