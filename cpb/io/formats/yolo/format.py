"""YOLO as two formats: a project as the truth, and text files as detections."""

from collections.abc import Iterator
from pathlib import Path

from cpb.data.images import is_picture_name
from cpb.data.keys import ImageKey
from cpb.io.edits import ApplyCounts, Editor
from cpb.io.formats.format import Format, Location, named_as_other_format
from cpb.io.formats.json.document import SUFFIXES as JSON_SUFFIXES
from cpb.io.formats.yolo.data_file import YAML_SUFFIXES, data_file_text
from cpb.io.formats.yolo.detections import edit_file, image_key, read_detections
from cpb.io.formats.yolo.project import label_folder_of, open_project
from cpb.io.formats.yolo.text import box_files, holds_rows, parse_rows, read_text, starts_with_row
from cpb.io.formats.yolo.truth import read_project
from cpb.io.listing import BoxFile, Request
from cpb.io.sources import first_bytes, has_suffix, reading
from cpb.settings.reading import ReadingSettings
from cpb.support import files
from cpb.support.errors import DataError
from cpb.support.paths import absolute_path


class YoloProject(Format):
    suffixes = (".txt", *YAML_SUFFIXES)
    counts_classes_from_zero = True

    def recognises(self, location: Location) -> bool:
        if not location.names:
            is_json = location.head.lstrip().startswith((b"{", b"["))
            return location.path.suffix.lower() in YAML_SUFFIXES and not is_json
        if not location.is_truth:
            return False
        if all(map(is_picture_name, location.names)):
            location = Location(label_folder_of(absolute_path(location.path)))
        # Some labelling tools add a JSON file of notes.
        return len(box_files(location)) > _count_json_files(location) and holds_rows(location)

    def read(self, location: Location, request: Request, settings: ReadingSettings) -> BoxFile:
        if not request.is_truth:
            raise _holds_no_detections(location)
        return read_project(open_project(location), str(location.path), settings)

    def files_named_by(self, file: Location) -> list[Path]:
        return [Path(sample.labels) for sample in open_project(file).samples if sample.labels]

    def batch_files(self, folder: Location) -> list[str]:
        return []

    def edited_bytes(
        self, location: Location, editor: Editor, counts: ApplyCounts
    ) -> Iterator[bytes]:
        raise _holds_no_detections(location)

    def subset_name(self, location: Location, stem: str) -> str:
        return stem

    def write_subset(
        self, location: Location, output: Path, images: set[ImageKey], settings: ReadingSettings
    ) -> Path:
        """A project of its own, with copies of the pictures."""
        project = open_project(location)
        for name, (picture, labels) in zip(project.image_names, project.samples):
            if (name, None, None) not in images:
                continue
            if picture and Path(picture).exists():
                _copy(Path(picture), output / "images" / name)
            stem = name.rpartition(".")[0] if picture else name
            content = _read_bytes(Path(labels)) if labels else b""
            files.write(output / "labels" / f"{stem}.txt", [content], durable=False)
        names = project.class_names
        if not names:  # both parts must have all the classes
            paths = self.files_named_by(location)
            rows = (row for path in paths for row in parse_rows(path, read_text(path)))
            names = [*map(str, range(1 + max((int(row.numbers[0]) for row in rows), default=0)))]
        files.write(output / "data.yaml", [data_file_text(names, project.keypoint_shape)])
        return output / "data.yaml"


class YoloText(Format):
    suffixes = (".txt",)

    def recognises(self, location: Location) -> bool:
        if location.names:
            return not _count_json_files(location) and holds_rows(location)
        is_named = location.path.suffix.lower() == ".txt" and location.path.is_file()
        return is_named and (not location.head.strip() or starts_with_row(location.head))

    def read(self, location: Location, request: Request, settings: ReadingSettings) -> BoxFile:
        if request.is_truth:
            raise DataError(
                f"{location.path} has the labels of one picture at most. Give the project's "
                "data.yaml, or the folder of labels."
            )
        return read_detections(self._members(location), str(location.path), request)

    def files_in(self, folder: Location) -> list[str]:
        return box_files(folder)

    def batch_files(self, folder: Location) -> list[str]:
        if not holds_rows(folder):
            return []
        names = box_files(folder)
        if _count_json_files(folder):  # among other detections, a text file may be anything
            return [name for name in names if starts_with_row(first_bytes(folder.path / name))]
        return names

    def edited_bytes(
        self, location: Location, editor: Editor, counts: ApplyCounts
    ) -> Iterator[bytes]:
        yield edit_file(location.path, editor, counts)

    def write_edited(self, location: Location, output: Path, editor: Editor) -> ApplyCounts:
        if has_suffix(output.name, (*JSON_SUFFIXES, ".csv", ".parquet", ".zip")):
            raise named_as_other_format(location.path, "YOLO text", ".txt")
        return super().write_edited(location, output, editor)

    def write_subset(
        self, location: Location, output: Path, images: set[ImageKey], settings: ReadingSettings
    ) -> Path:
        for name, path in self._members(location):
            content = _read_bytes(path) if image_key(name) in images else None
            if not location.names:
                files.write(output, [content or b""])
            elif content is not None:
                files.write(output / name, [content], durable=False)
        return output

    def _members(self, location: Location) -> list[tuple[str, Path]]:
        if not location.names:
            return [(location.path.name, location.path)]
        return [(name, location.path / name) for name in box_files(location)]


def _count_json_files(folder: Location) -> int:
    return sum(has_suffix(name, JSON_SUFFIXES) for name in folder.names)


def _read_bytes(path: Path) -> bytes:
    with reading(str(path)):
        return path.read_bytes()


def _copy(source: Path, target: Path) -> None:
    files.write(target, [_read_bytes(source)], durable=False)


def _holds_no_detections(location: Location) -> DataError:
    return DataError(
        f"{location.path} is a YAML file, which holds no detections. A project's data file goes "
        "to --gt, and its predictions.json or folder of text files to --dt."
    )
