"""The rows that `save_txt` writes, `class cx cy w h confidence [track id]`, in and out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cpb.data.boxes import RawBoxes
from cpb.data.images import is_picture_name
from cpb.data.keys import FullImageKey
from cpb.data.validation import LARGEST_SHARE, MissingScoreError
from cpb.io.edits import ApplyCounts, Editor
from cpb.io.formats.yolo.data_file import MOST_CLASSES
from cpb.io.formats.yolo.text import Row, parse_rows, read_in_batches, read_text
from cpb.io.formats.yolo.truth import BOX_ROW_LENGTH, CONVENTION, ORIENTED_ROW_LENGTH
from cpb.io.listing import BoxFile, Listing, Request, Traits
from cpb.support.arrays import Floats
from cpb.support.errors import DataError
from cpb.support.text import counted

_TRAITS = Traits(
    "YOLO text", borrows_image_size=True, counts_classes_from_zero=True, orders_to_try=()
)
_SCORE_AT = BOX_ROW_LENGTH
# A row has no place for the detector's own box. So an enlarged row gets a sign before its width
# and height, which changes no number, and keeps it from being enlarged or calibrated on again.
_ENLARGED_SIGN = "+"
_STEPS_PER_PICTURE = 10**7  # corners are rounded outwards to these; centres then have 8 decimals
_ROUNDING_NOISE = 1e-6  # in steps


def image_key(name: str) -> FullImageKey:
    """The image that a text file is about, from the file's path within its folder."""
    stem = name[: -len(".txt")]
    # a.png.txt is about a.png.jpg or the like, and names are compared without their last suffix.
    return (f"{stem}.jpg" if is_picture_name(stem) else stem, None, None)


def read_detections(files: list[tuple[str, Path]], label: str, request: Request) -> BoxFile:
    """`files` has each file's name within its folder, and its path."""

    def read_batch(batch: Sequence[tuple[str, Path]]) -> Listing:
        rows_of_file = {name: parse_rows(path, read_text(path)) for name, path in batch}
        return _listing(rows_of_file, request)

    listing = Listing.joined(read_in_batches(read_batch, files, "Reading detections"))
    return BoxFile(label, listing, CONVENTION, _TRAITS)


def edit_file(path: Path, editor: Editor, counts: ApplyCounts) -> bytes:
    """The file with conformal boxes. A row's other values keep their spelling."""
    rows = parse_rows(path, read_text(path))
    listing = _listing({path.name: rows}, editor.request)
    edits = editor.edit(BoxFile(str(path), listing, CONVENTION, _TRAITS))
    if edits.inner is not None or edits.label_sets is not None:
        raise DataError(
            f"{path} is YOLO text, whose rows have no place for an inner box or a label set. Use "
            "margins without --inner and --label-alpha, or give JSON (save_json=True)."
        )
    counts.add(edits.counts)
    for at, (x, y, width, height) in zip(edits.enlarged_rows, _round_outwards(edits.outer)):
        sides = [f"{_ENLARGED_SIGN}{length:.7f}" for length in (width, height)]
        rows[at].words[1:BOX_ROW_LENGTH] = [f"{x:.8f}", f"{y:.8f}", *sides]
    if edits.scores is not None:
        for at, score in zip(edits.rows, edits.scores):
            rows[at].words[_SCORE_AT] = f"{score:g}"
    written = np.flatnonzero(edits.is_written)
    return "".join(" ".join(rows[at].words) + "\n" for at in written).encode()


def _round_outwards(boxes: Floats) -> Floats:
    centres, halves = boxes[:, :2] * _STEPS_PER_PICTURE, boxes[:, 2:] * _STEPS_PER_PICTURE / 2
    low = np.floor(centres - halves + _ROUNDING_NOISE)
    high = np.ceil(centres + halves - _ROUNDING_NOISE)
    rounded: Floats = np.hstack([(low + high) / 2, high - low]) / _STEPS_PER_PICTURE
    return rounded


def _listing(rows_of_file: dict[str, list[Row]], request: Request) -> Listing:
    numbers = [_checked_numbers(row) for rows in rows_of_file.values() for row in rows]
    table = np.array(numbers, float).reshape(-1, _SCORE_AT + 1)
    image = np.repeat(np.arange(len(rows_of_file)), [*map(len, rows_of_file.values())])
    kept = np.flatnonzero(table[:, _SCORE_AT] >= request.floor)
    classes, label = np.unique(table[kept, 0].astype(np.int64), return_inverse=True)
    boxes = RawBoxes(table[kept, 1:_SCORE_AT], image[kept], label, table[kept, _SCORE_AT])
    return Listing(
        boxes,
        [*map(image_key, rows_of_file)],
        classes.tolist(),
        total=len(table),
        scored=len(table),
        regions=replace(boxes[:0], score=None),
        rows=kept,
    )


def _checked_numbers(row: Row) -> list[float]:
    """The class, the box and the confidence."""
    numbers, count = row.numbers, len(row.numbers)
    has_track_id = count == _SCORE_AT + 2 and numbers[-1].is_integer()
    if count != _SCORE_AT + 1 and not has_track_id:
        raise _wrong_length(row)
    if max(map(abs, numbers[1:_SCORE_AT])) > LARGEST_SHARE or abs(numbers[0]) > MOST_CLASSES:
        raise DataError(
            f"{row.place} is not `class cx cy w h confidence` with the box in shares of the "
            "picture's size. Divide pixels by that size, or give the detections as a table."
        )
    if not 0 <= numbers[_SCORE_AT] <= 1:
        raise _no_confidence(row, f"has {row.words[_SCORE_AT]} where a confidence from 0 to 1 goes")
    if row.words[3][0] == row.words[4][0] == _ENLARGED_SIGN:
        raise DataError(
            f"{row.place} was enlarged by `cpb apply`, as the + before its width and height "
            "shows, and YOLO text does not keep the original box. Give the detector's own files."
        )
    return numbers[: _SCORE_AT + 1]


def _no_confidence(row: Row, problem: str) -> DataError:
    return MissingScoreError(
        f"{row.place} {problem}. Predict again into a new folder with save_txt=True "
        "save_conf=True. If these are labels, give them as --gt."
    )


def _wrong_length(row: Row) -> DataError:
    count = len(row.numbers)
    if count == BOX_ROW_LENGTH:
        return _no_confidence(row, "has no confidence")
    if count < BOX_ROW_LENGTH:
        remedy = "Complete the line, or remove it."
    elif ORIENTED_ROW_LENGTH <= count <= ORIENTED_ROW_LENGTH + 2:
        remedy = (
            "It looks like an oriented box, and cpb bounds upright boxes only. Write the upright "
            "box around each, or use a model for the task detect."
        )
    else:
        remedy = (
            "For masks and poses, give the predictions.json of `yolo val save_json=True`, which "
            "has their boxes."
        )
    return DataError(
        f"{row.place} has {counted(count, 'value')}, not `class cx cy w h confidence`. {remedy}"
    )
