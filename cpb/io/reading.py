"""Reading an input in whatever format it has."""

from dataclasses import replace

from cpb.io.formats.format import Location
from cpb.io.formats.registry import format_of, memory_format_of
from cpb.io.inputs import Input, path_of
from cpb.io.listing import BoxFile, Listing, Request
from cpb.io.repeats import find_repeats
from cpb.settings.reading import ReadingSettings


def read(given: Input, request: Request, settings: ReadingSettings) -> BoxFile:
    """All of an input as one listing. Repeated detections are set aside."""
    if (path := path_of(given)) is None:
        file = memory_format_of(given).read(given, request, settings)
    else:
        location = Location(path, request.is_truth)
        file = format_of(location).read(location, request, settings)
    return file if request.is_truth else replace(file, listing=without_repeats(file.listing))


def without_repeats(listing: Listing) -> Listing:
    is_repeat = find_repeats(listing.boxes)
    if not is_repeat.any():
        return listing
    return replace(listing, boxes=listing.boxes[~is_repeat], repeats=listing.boxes[is_repeat])
