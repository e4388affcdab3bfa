"""The list of formats, and the choice of one for a path."""

from cpb.io.formats.coco_bdd import CocoOrBdd
from cpb.io.formats.format import Format, Location

# JSON is told by its content, under any name and from a pipe, so it gets what no other claims.
JSON = CocoOrBdd()

# The first that recognises an input reads it.
FORMATS: tuple[Format, ...] = (JSON,)

# `apply` reads standard input in this format alone.
edit_standard_input = JSON.edited_lines


def format_of(location: Location) -> Format:
    return next(format for format in FORMATS if format.recognises(location))


def batch_files(folder: Location) -> list[str]:
    """The files of detections below a folder, in whatever format."""
    return sorted({name for format in FORMATS for name in format.batch_files(folder)})
