"""What a format must be able to do. docs/development.md says how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cpb.data.keys import ImageKey
from cpb.io.edits import ApplyCounts, Editor, checked_at_end
from cpb.io.listing import BoxFile, Image, Request
from cpb.io.sources import file_names, first_bytes, has_suffix
from cpb.settings.reading import ReadingSettings
from cpb.support import files
from cpb.support.errors import DataError, UsageError


@dataclass(frozen=True)
class Location:
    """A path that was given as truth or detections. The recognisers share one look at it."""

    path: Path
    is_truth: bool = False

    @cached_property
    def names(self) -> list[str]:
        """The files below a folder, as sorted relative paths without the hidden ones; else []."""
        return file_names(self.path)

    @cached_property
    def head(self) -> bytes:
        """The first bytes of a file. Empty for a folder, and for a pipe, which is read once."""
        return first_bytes(self.path)


class Format(ABC):
    """A recogniser, a reader and a writer. It may be one file or a tree of folders."""

    suffixes: tuple[str, ...]  # of its files, in lower case
    counts_classes_from_zero = False  # as an index, whatever its detections do

    @abstractmethod
    def recognises(self, location: Location) -> bool:
        """Whether the file or folder is in this format. This is quick, and does not raise."""

    @abstractmethod
    def read(self, location: Location, request: Request, settings: ReadingSettings) -> BoxFile:
        """The boxes as the files write them, checked by `cpb.data.validation`."""

    def read_index(self, location: Location) -> tuple[list[Image], dict[str, str]]:
        """For --dt-index: the images, and the name of each class id."""
        file = self.read(location, Request(), ReadingSettings())
        if not file.traits.lists_images:
            raise no_table_of_images(location.path)
        keys = (key for key in file.listing.class_keys if isinstance(key, tuple))
        return file.listing.images, {str(id): name for name, id in keys if id is not None}

    def files_in(self, folder: Location) -> list[str]:
        """Those of `folder.names` that are read. A report identifies the folder by them."""
        return [name for name in folder.names if has_suffix(name, self.suffixes)]

    def files_named_by(self, file: Location) -> list[Path]:
        """Files of boxes that this file only points to. They are part of its digest."""
        return []

    def batch_files(self, folder: Location) -> list[str]:
        """Those of `folder.names` that hold detections. `apply` gets each as an input of its own.

        Every format is asked about every folder of a batch, so claim no file of another kind.
        """
        return self.files_in(folder)

    def side_files(self, location: Location) -> list[Path]:
        """Other files that `apply` reads with this one. A batch redoes it when they change."""
        return []

    @abstractmethod
    def edited_bytes(
        self, location: Location, editor: Editor, counts: ApplyCounts
    ) -> Iterator[bytes]:
        """For `apply`: one file with the editor's changes. Adds each edit's counts to `counts`."""

    def write_edited(self, location: Location, output: Path, editor: Editor) -> ApplyCounts:
        counts = ApplyCounts()
        pieces = self.edited_bytes(location, editor, counts)
        files.write(output, checked_at_end(pieces, editor, counts, str(location.path)))
        return counts

    def subset_name(self, location: Location, stem: str) -> str:
        """For `split`: the name of the file or folder that `write_subset` will be asked for."""
        return stem if location.path.is_dir() else stem + location.path.suffix.lower()

    @abstractmethod
    def write_subset(
        self, location: Location, output: Path, images: set[ImageKey], settings: ReadingSettings
    ) -> Path:
        """For `split`: a copy with only these images, which have the keys that `read` gave them.

        Returns the path to give as --gt or --dt: `output`, or a file in it.
        """


def no_table_of_images(path: Path) -> DataError:
    return DataError(
        f"--dt-index {path} has no table of images. Give the COCO file that the detector was "
        "run on."
    )


def named_as_other_format(source: Path, kind: str, suffix: str) -> UsageError:
    return UsageError(
        f"{source} is {kind}, and `apply` writes the format that it reads. "
        f"Name the output {suffix}."
    )
