"""The list of formats, and the choice of one for a path."""

from cpb.io.formats.coco_bdd import CocoOrBdd
from cpb.io.formats.format import Format, Location
from cpb.io.formats.memory.data_frames import DataFrames
from cpb.io.formats.memory.format import MemoryFormat
from cpb.io.formats.memory.parsed_json import ParsedJson
from cpb.io.formats.memory.per_image import PerImage
from cpb.io.formats.mot.format import Mot
from cpb.io.formats.tables.format import Tables
from cpb.io.formats.voc.format import Voc
from cpb.io.formats.yolo.format import YoloProject, YoloText
from cpb.support.errors import DataError

# JSON is told by its content, under any name and from a pipe, so it gets what no other claims.
JSON = CocoOrBdd()

# The first that recognises an input reads it.
FORMATS: tuple[Format, ...] = (Mot(), Voc(), Tables(), YoloProject(), YoloText(), JSON)
MEMORY_FORMATS: tuple[MemoryFormat, ...] = (PerImage(), ParsedJson(), DataFrames())

# `apply` reads standard input in this format alone.
edit_standard_input = JSON.edited_lines


def format_of(location: Location) -> Format:
    return next(format for format in FORMATS if format.recognises(location))


def memory_format_of(data: object) -> MemoryFormat:
    for format in MEMORY_FORMATS:
        if format.recognises(data):
            return format
    raise DataError(
        f"cpb cannot read this {type(data).__name__}. Give a path, parsed JSON, a data frame, or a "
        "list with a dictionary of arrays or a supervision.Detections for each image."
    )


def batch_files(folder: Location) -> list[str]:
    """The files of detections below a folder, in whatever format."""
    return sorted({name for format in FORMATS for name in format.batch_files(folder)})
