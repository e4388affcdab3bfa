"""Writing conformal boxes into the columns of a table, and choosing the rows of some images."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpb.data.keys import ImageKey
from cpb.io.edits import LABEL_SET, ApplyCounts, Editor
from cpb.io.formats.tables.cells import Rows
from cpb.io.formats.tables.columns import INNER, ORIGINAL
from cpb.io.formats.tables.reader import image_keys, read_rows
from cpb.io.listing import Request
from cpb.support.arrays import Floats, Ints, Mask, mask_of_rows


def changed_columns(rows: Rows, editor: Editor, counts: ApplyCounts) -> tuple[dict[str, Any], Mask]:
    """The new content of columns, or None for one that goes; and the rows that are written."""
    edits = editor.edit(read_rows(rows, editor.request, editor.settings))
    counts.add(edits.counts)
    box, score = rows.columns.box, rows.columns.name_of["score"]
    changes: dict[str, Any] = {}
    for side, name in enumerate(box):
        changes |= _replace(rows, name, edits.enlarged_rows, edits.outer[:, side])
    if edits.inner is not None:
        for side, name in enumerate(box):
            inner = _spread(edits.inner[:, side], edits.enlarged_rows, len(rows))
            changes[name + INNER] = rows.as_cells(inner, like=name)
    elif rows.columns.beside(box, ORIGINAL):
        changes |= dict.fromkeys(rows.columns.beside(box, INNER) or ())
    if edits.label_sets is not None:
        of_row = dict(zip(edits.enlarged_rows.tolist(), edits.label_sets))
        cells = (of_row.get(row) for row in range(len(rows)))
        texts = [classes and json.dumps(classes, ensure_ascii=False) for classes in cells]
        changes[LABEL_SET] = pa.array(texts, pa.string())
    elif LABEL_SET in rows.table.column_names and rows.columns.beside(box, ORIGINAL):
        changes[LABEL_SET] = None
    if edits.scores is not None:
        changes |= _replace(rows, score, edits.rows, edits.scores)
    elif rows.columns.beside([score], ORIGINAL):
        changes |= {score: _detectors_own(rows, score), score + ORIGINAL: None}
    return changes, edits.is_written


def edit_rows(rows: Rows, editor: Editor, counts: ApplyCounts) -> Any:
    """The table that `apply` writes for these rows."""
    changes, is_written = changed_columns(rows, editor, counts)
    table = rows.table
    for name, column in changes.items():
        if column is None:
            table = table.drop_columns([name])
        elif name in table.column_names:
            table = table.set_column(table.column_names.index(name), name, column)
        else:
            table = table.append_column(name, column)
    # pandas notes the type of each column there, and would turn the new floats back into integers.
    metadata = {k: v for k, v in (table.schema.metadata or {}).items() if k != b"pandas"}
    return table.filter(is_written).replace_schema_metadata(metadata)


def is_on_images(rows: Rows, images: set[ImageKey], is_truth: bool) -> Mask:
    keys, image = image_keys(rows, Request(None if is_truth else 0))
    # A bare id is listed in full where the table states its image's size.
    return np.array([key in images or (None, None, key) in images for key in keys], bool)[image]


def _replace(rows: Rows, name: str, changed: Ints, values: Floats) -> dict[str, Any]:
    """The column with new values in the `changed` rows, and beside it the values they had."""
    own, is_changed = _detectors_own(rows, name), mask_of_rows(changed, len(rows))
    new = rows.as_cells(_spread(values, changed, len(rows)), like=name)
    return {
        name: pc.if_else(is_changed, new, own.cast(new.type, safe=False)),
        name + ORIGINAL: pc.if_else(is_changed, own, pa.scalar(None, own.type)),
    }


def _detectors_own(rows: Rows, name: str) -> Any:
    """The column as it was before an earlier `apply`, so that nothing is enlarged twice."""
    column = rows.table[name]
    if not rows.columns.beside([name], ORIGINAL):
        return column
    original = rows.table[name + ORIGINAL].cast(column.type, safe=False)
    return pc.if_else(np.isnan(rows.numbers(name + ORIGINAL)), column, original)


def _spread(values: Floats, rows: Ints, length: int) -> Floats:
    column = np.full(length, np.nan)
    column[rows] = values
    return column
