"""The part of a file that is about some of its images."""

from collections.abc import Iterator
from functools import partial
from itertools import compress

from cpb.data.keys import ImageKey
from cpb.io.formats.coco import DataSet
from cpb.io.formats.json.decoding import raw_records
from cpb.io.formats.json.document import open_document
from cpb.io.formats.json.writing import assemble_document, encode_chunk, join_chunks
from cpb.io.sources import Source


def subset(source: Source, images: set[ImageKey]) -> Iterator[bytes] | None:
    """None for a member of a folder or zip that has nothing left."""
    document = open_document(source)
    layout, records = document.layout, document.records

    def keep(chunk: bytes) -> bytes:
        wanted = map(images.__contains__, layout.record_images(chunk))
        return encode_chunk(list(compress(raw_records(chunk), wanted)), records.are_lines)

    chunks, tables = list(records.map(keep, partial(join_chunks, as_lines=records.are_lines))), {}
    if isinstance(layout, DataSet) and layout.entries and document.envelope:
        wanted = (image.key in images for image in layout.entries)
        tables["images"] = list(compress(raw_records(document.envelope["images"]), wanted))
    if not any(chunks) and not tables.get("images"):
        if source.name:
            return None
        if records.are_lines:
            return iter([b"[]\n"])  # an empty file would look like a failed export
    return assemble_document(document, chunks, tables)
