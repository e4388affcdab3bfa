"""COCO or BDD100K JSON that has been parsed already. It is encoded again, and read like a file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from cpb.data.keys import FullImageKey, ImageKey
from cpb.io.edits import ApplyCounts, Editor
from cpb.io.formats.coco_bdd import read_json
from cpb.io.formats.json.editing import edit_document
from cpb.io.formats.json.subsets import subset
from cpb.io.formats.memory.format import MemoryFormat, memory_label
from cpb.io.formats.memory.image_arrays import is_image_arrays
from cpb.io.listing import BoxFile, Request
from cpb.io.sources import HeldText, Source
from cpb.settings.reading import ReadingSettings
from cpb.support import files
from cpb.support.errors import DataError


class ParsedJson(MemoryFormat):
    def recognises(self, data: Any) -> bool:
        return isinstance(data, dict | list | tuple) and not is_image_arrays(data)

    def read(self, data: Any, request: Request, settings: ReadingSettings) -> BoxFile:
        return read_json(_as_source(data, request.is_truth), request, settings)

    def edit(self, data: Any, editor: Editor, counts: ApplyCounts) -> Any:
        return json.loads(b"".join(edit_document(_as_source(data, False), editor, counts)))

    def save(self, detections: Any, output: Path) -> None:
        files.write(output, [encode_json(detections), b"\n"])

    def write_subset(
        self,
        data: Any,
        output: Path,
        images: Mapping[ImageKey, FullImageKey],
        is_truth: bool,
        settings: ReadingSettings,
    ) -> None:
        files.write(output, subset(_as_source(data, is_truth), set(images)) or ())


def encode_json(data: Any) -> bytes:
    text = msgspec.json.encode(data, enc_hook=_as_plain_value)
    if b"null" not in text:
        return text
    # msgspec is several times faster, but writes NaN as null, which would pass for a missing box.
    return json.dumps(data, default=_as_plain_value, separators=(",", ":")).encode()


def _as_source(data: Any, is_truth: bool) -> Source:
    label = memory_label(is_truth)
    try:
        return HeldText.of(label, encode_json(data))
    except (TypeError, ValueError, RecursionError, OverflowError) as error:
        raise DataError(
            f"Cannot read {label} as JSON: {error}. Use only dictionaries, lists, text, numbers "
            "and arrays in it."
        ) from None


def _as_plain_value(value: Any) -> Any:
    if hasattr(value, "tolist"):  # arrays and their numbers
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"it holds a {type(value).__name__}")
