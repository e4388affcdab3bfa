"""Which pictures a YOLO ground truth has, and where their labels are."""

import os
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from cpb.data.images import is_picture_name
from cpb.io.formats.format import Location
from cpb.io.formats.yolo.data_file import DataFile, data_file_above, data_files_in, read_data_file
from cpb.io.formats.yolo.stale_paths import SPLIT_NAME, find_near, join_written, shown
from cpb.io.formats.yolo.text import box_files, read_text
from cpb.support.errors import DataError
from cpb.support.paths import absolute_path
from cpb.support.text import counted, listed


class Sample(NamedTuple):
    """A picture and its label file, as absolute paths. One of the two may be missing."""

    picture: str | None
    labels: str | None


@dataclass
class Project:
    class_names: list[str]  # empty if no file gives them
    keypoint_shape: list[int]
    samples: list[Sample] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the user: what had to be worked out

    @cached_property
    def image_names(self) -> list[str]:
        """Each sample's path below the folder that they all share."""
        paths = [picture or str(labels)[: -len(".txt")] for picture, labels in self.samples]
        shared = os.path.commonprefix(paths).rfind(os.sep) + 1  # noqa: RUF071
        return [path[shared:].replace(os.sep, "/") for path in paths]


def open_project(location: Location) -> Project:
    """From a data file, the folder that holds it, or a folder of labels."""
    path = location.path
    if not location.names:
        project = _from_data_file(read_data_file(path))
    elif len(found := data_files_in(path)) == 1 and found[0].validation_paths:
        project = _from_data_file(found[0])
    else:
        project = _from_folder(absolute_path(path))
    project.samples = list(dict.fromkeys(project.samples))
    if not any(sample.labels for sample in project.samples):
        raise DataError(
            f"None of the {counted(len(project.samples), 'picture')} of {path} has a label file. "
            "The labels of images/a.jpg belong in labels/a.txt, or beside the picture."
        )
    return project


def label_folder_of(pictures: Path) -> Path:
    return _counterpart(pictures, "images", "labels") or pictures


def _counterpart(folder: Path, old: str, new: str) -> Path | None:
    """The folder whose path has `new` in place of the last `old`, if there is one."""
    parts = folder.parts
    for at in reversed(range(len(parts))):
        if parts[at].lower() == old:
            options = (Path(*parts[:at], name, *parts[at + 1 :]) for name in (new, new.title()))
            return next(filter(os.path.isdir, options), None)
    return None


def _from_data_file(data: DataFile) -> Project:
    if not data.validation_paths:
        raise DataError(f"{data.path} has no `val`. Add it, or give a folder of labels as --gt.")
    project, folder = Project(data.names, data.keypoint_shape), absolute_path(data.path).parent
    for entry in data.validation_paths:
        written = join_written(data.root, entry)
        is_list = written.lower().endswith(".txt")
        place = find_near(written, folder, os.path.isfile if is_list else _is_split)
        if place is None:
            raise DataError(
                f"{data.path} has its validation pictures in {written}, and nothing there or near "
                "the file fits. Correct `path` and `val`, or give the folder of labels as --gt."
            )
        if place != absolute_path(folder / written):
            project.notes.append(f"{data.path} names {written}; using {shown(place)}.")
        (_add_listed_pictures if is_list else _add_folder)(project, place)
    return project


def _is_split(folder: Path) -> bool:
    """Also if only its labels are there: pictures are often left out of a repository."""
    return os.path.isdir(folder) or label_folder_of(folder) != folder  # noqa: PTH112 (never raises)


def _from_folder(folder: Path) -> Project:
    project = Project([], [])
    class_lists = [place / "classes.txt" for place in (folder, folder.parent)]
    source = next(filter(Path.is_file, class_lists), None)
    if data := data_file_above(folder):
        project, source = Project(data.names, data.keypoint_shape), data.path
    elif source:
        project.class_names = [name.strip() for name in read_text(source).strip().splitlines()]
    if source:
        project.notes.append(f"The class names are those of {shown(source)}.")
    _add_folder(project, _counterpart(folder, "labels", "images") or folder)
    _refuse_several_splits(project, folder)
    return project


def _refuse_several_splits(project: Project, folder: Path) -> None:
    """The training pictures have no predictions, so all their objects would count as missed."""
    folders = {name.partition("/")[0] for name in project.image_names if "/" in name}
    splits = sorted(filter(SPLIT_NAME.match, folders))
    if len(splits) > 1 and any(name.lower().startswith("train") for name in splits):
        raise DataError(
            f"{shown(folder)} holds several splits: {listed(splits)}. Give the project's "
            "data.yaml, or the labels of the split that the detector was run on."
        )


def _add_folder(project: Project, folder: Path) -> None:
    """The pictures below `folder`; or, where there are none, the label files."""
    content, label_folder = Location(folder), label_folder_of(folder)
    if label_folder != folder and not any(map(is_picture_name, content.names)):
        content = Location(label_folder)
    pictures = [f"{content.path}{os.sep}{name}" for name in content.names if is_picture_name(name)]
    if pictures:
        samples = _with_labels(pictures)
        project.samples += samples
        _note_labels_without_picture(project, samples, label_folder)
        return
    project.samples += [Sample(None, str(content.path / name)) for name in box_files(content)]
    project.notes.append(
        f"Found no pictures for {shown(content.path)}, so only those with a label file count."
    )


def _note_labels_without_picture(project: Project, samples: list[Sample], folder: Path) -> None:
    used = {sample.labels for sample in samples}
    names = box_files(Location(folder))
    if unused := [name for name in names if f"{folder}{os.sep}{name}" not in used]:
        project.notes.append(
            f"Left out {counted(len(unused), 'text file')} without a picture in {shown(folder)}: "
            f"{listed(unused, 3)}."
        )


def _add_listed_pictures(project: Project, list_file: Path) -> None:
    @cache
    def find_folder(written: str) -> Path:
        as_written = absolute_path(list_file.parent / written)
        found = find_near(written, list_file.parent, _is_split) or as_written
        if found != as_written:
            project.notes.append(f"{shown(list_file)} names {written}; using {shown(found)}.")
        return found

    lines = (line.strip().replace("\\", "/") for line in read_text(list_file).splitlines())
    entries = [line.rpartition("/") for line in lines if is_picture_name(line)]
    pictures = [str(find_folder(folder) / name) for folder, _, name in entries]
    project.samples += _with_labels(sorted(pictures))


def _with_labels(pictures: list[str]) -> list[Sample]:
    @cache
    def label_files(picture_folder: str) -> dict[str, str]:
        folder = label_folder_of(Path(picture_folder))
        names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (text is faster)
        return {n[:-4]: f"{folder}{os.sep}{n}" for n in names if n.lower().endswith(".txt")}

    samples = []
    for picture in pictures:
        folder, name = os.path.split(picture)
        samples.append(Sample(picture, label_files(folder).get(name.rpartition(".")[0])))
    return samples
