"""A project's data.yaml. Only its classes and paths are read, so `download:` is never run."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cpb.io.formats.yolo.text import read_text
from cpb.support.errors import DataError
from cpb.support.paths import absolute_path
from cpb.support.text import fold_name

YAML_SUFFIXES = (".yaml", ".yml")
_MOST_CHARACTERS = 1_000_000
_MOST_ALIASES = 20
MOST_CLASSES = 100_000
_FOLDERS_UP = 3  # from labels/val to the project's folder, and one more
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True)
class DataFile:
    path: Path
    names: list[str]  # of the classes, from class 0
    root: str  # its `path`, or empty
    validation_paths: list[str]
    keypoint_shape: list[int]  # the number of keypoints and of values for each; empty for boxes


def read_data_file(path: Path) -> DataFile:
    entries = _load(path)
    if not entries.keys() & {"names", "nc"}:
        raise DataError(
            f"{path} is not a YOLO data file: it has neither `names` nor `nc`. Give the file "
            "that `yolo val` takes as data=, or a folder of labels."
        )
    shape = _texts(path, entries, "kpt_shape")
    if shape and (len(shape) != 2 or not all(map(_is_count, shape))):
        raise DataError(f"{path}: `kpt_shape` must be two whole numbers, as in [17, 3].")
    return DataFile(
        path,
        _class_names(path, entries),
        next(iter(_texts(path, entries, "path")), ""),
        _texts(path, entries, "val") or _texts(path, entries, "validation"),
        [*map(int, shape)],
    )


def data_files_in(folder: Path) -> list[DataFile]:
    """The data files among a folder's own YAML files; data.yaml alone if it is one of them."""
    found = []
    for path in sorted(folder.glob("*.y*ml")):
        if path.name == "data.yaml":
            return [read_data_file(path)]
        with suppress(DataError):  # a model's or a run's settings
            if (data := read_data_file(path)).validation_paths:
                found.append(data)
    return found


def data_file_above(folder: Path) -> DataFile | None:
    """The data file of the project that a folder lies in, unless several disagree."""
    folder = absolute_path(folder)
    for place in [folder, *folder.parents][: _FOLDERS_UP + 1]:
        if found := data_files_in(place):
            return found[0] if all(data.names == found[0].names for data in found) else None
    return None


def data_file_text(names: list[str], keypoint_shape: list[int]) -> bytes:
    """A data file for the folders `images` and `labels` beside it."""
    import yaml

    entries = {"train": "images", "val": "images", "names": dict(enumerate(names))}
    poses = {"kpt_shape": keypoint_shape} if keypoint_shape else {}
    return yaml.safe_dump(entries | poses, allow_unicode=True, sort_keys=False).encode()


def _load(path: Path) -> dict[str, Any]:
    import yaml

    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")
    if len(text) > _MOST_CHARACTERS:
        raise DataError(f"{path} is too large to be a YOLO data file. Check the path.")
    try:
        events = yaml.parse(text, yaml.BaseLoader)
        if sum(isinstance(event, yaml.AliasEvent) for event in events) > _MOST_ALIASES:
            raise DataError(
                f"{path} has more than {_MOST_ALIASES} YAML aliases (*name), which can expand "
                "without bound. Write the values out."
            )
        # The base loader builds nothing but text, lists and dictionaries: "no" stays a name.
        entries = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = str(error).replace('"<unicode string>"', str(path))
        raise DataError(
            f"{path} is not valid YAML: {cause}\nMend that line, and indent with spaces."
        ) from None
    if not isinstance(entries, dict):
        return {}
    return {fold_name(key): value for key, value in entries.items() if value not in _NULLS}


def _texts(path: Path, entries: dict[str, Any], key: str) -> list[str]:
    """The value of a key that holds one text or a list of them."""
    value = entries.get(key, [])
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(one, str) and "\0" not in one for one in values):
        raise DataError(f"{path}: `{key}` must be one value or a plain list. Mend that entry.")
    return [one.strip() for one in values]


def _class_names(path: Path, entries: dict[str, Any]) -> list[str]:
    names, count = entries.get("names"), entries.get("nc")
    if count is not None and not _is_count(count):
        raise DataError(f"{path}: `nc` must be the number of classes, up to {MOST_CLASSES:,}.")
    if names is None:
        return [str(number) for number in range(int(entries["nc"]))]
    if isinstance(names, list) and all(isinstance(name, dict) for name in names):
        names = {key: name for entry in names for key, name in entry.items()}  # [0: a, 1: b]
    if isinstance(names, dict):
        by_number = {int(key): name for key, name in names.items() if _is_count(key)}
        names = [by_number.get(number) for number in range(len(names))]
    if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
        raise DataError(
            f"{path}: `names` must be a list, as in [car, bus], or have a line for each class "
            "from 0 without gaps, as in `0: car`."
        )
    if count is not None and int(count) != len(names):
        raise DataError(
            f"{path}: `nc` is {count}, but `names` has {len(names)}. Correct one of them."
        )
    if any("\N{REPLACEMENT CHARACTER}" in name for name in names):
        raise DataError(f"The class names in {path} are not Unicode text. Save it as UTF-8.")
    return [name.strip() or str(number) for number, name in enumerate(names)]


def _is_count(value: object) -> bool:
    is_number = isinstance(value, str) and value.isdecimal() and len(value) < 10
    return is_number and int(str(value)) <= MOST_CLASSES
