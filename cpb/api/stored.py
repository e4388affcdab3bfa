"""Settings for the commands that start from a margin file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cpb.api.margins import Margins
from cpb.data.vocabulary import detector_classes
from cpb.io.joining.index import Index
from cpb.settings.combined import Settings
from cpb.settings.commands import MATCHING
from cpb.settings.config import resolve
from cpb.support.errors import DataError
from cpb.support.paths import PathLike


def with_margins(
    command: str, margins: Margins | PathLike, options: Mapping[str, Any], config: PathLike | None
) -> tuple[Margins, Settings]:
    """Statistical settings are the margin file's. Those for reading files default to its."""
    loaded = margins if isinstance(margins, Margins) else Margins.load(margins)
    stored = loaded.stored_settings()
    # Ids restart in most exports, so the calibration's index may describe other images than
    # these. The class table has its classes.
    stored["dt_index"] = None
    # Nor need new pictures have its --image-size. Readers fall back on that where it is safe.
    stored["image_size"] = None
    fixed = (*MATCHING, "unit", *(["beta"] if loaded.settings.level == "image" else []))
    settings, chosen = resolve(command, options, config, stored, fixed)
    return loaded, _without_outdated_numbering(loaded, settings, chosen)


def _without_outdated_numbering(margins: Margins, settings: Settings, chosen: set[str]) -> Settings:
    """The calibration's way to read class ids must not be mixed with one that is given now."""
    has_new_names = "dt_classes" in chosen and settings.dt_classes != margins.settings.dt_classes
    carries_names = bool(settings.dt_classes) and "dt_classes" not in chosen
    carries_offset = settings.class_offset is not None and "class_offset" not in chosen
    if settings.dt_index and (carries_names or carries_offset):
        index = Index.of(settings)
        if carries_names:
            _refuse_two_numberings(margins, index, settings)
        is_known = index.class_ids == margins.classes.yolo_ids
        has_new_names |= index.counts_classes_from_zero and not (is_known or carries_names)
    return replace(settings, class_offset=None) if has_new_names and carries_offset else settings


def _refuse_two_numberings(margins: Margins, index: Index, settings: Settings) -> None:
    """An index with the ids of the calibration's truth is there only for its images."""
    known, names = margins.classes, detector_classes(settings.dt_classes)
    if index.class_ids in (known.ids, known.yolo_ids):
        return
    if any(
        known.label_of(names.get(id, "")) != known.label_of(name)
        for id, name in index.class_ids.items()
    ):
        raise DataError(
            f"{settings.dt_index} numbers the classes otherwise than the --dt-classes that these "
            "margins were calibrated with. Give that --dt-classes again if the detections follow "
            "it, or --dt-classes '' if they follow the index."
        )
