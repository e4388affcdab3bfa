from typing import Any

from cpb.api.margins import Margins
from cpb.api.stored import with_margins
from cpb.conformal.updating import BatchOutcome, require_updatable, update_margins
from cpb.io.inputs import Input, path_of
from cpb.io.joining.evaluated import load_for_evaluation
from cpb.io.joining.loading import open_truth
from cpb.io.margin_file import stored_fields
from cpb.io.provenance import recording_provenance
from cpb.matching.labelled import Labelled
from cpb.render.blocks import Block, blocks_of
from cpb.render.margins import guarantee_notes
from cpb.render.tracking import batch_notes
from cpb.support import files
from cpb.support.paths import PathLike


class Updated(Margins, kw_only=True):
    """Margins, with what `update` made of its batch. The margin file does not keep that."""

    batch: BatchOutcome


@blocks_of.register
def _blocks(result: Updated) -> list[Block]:
    return [*batch_notes(result.batch, result), *guarantee_notes(result)]


def update(
    margins: Margins | PathLike,
    gt: Input,
    dt: Input,
    output: PathLike | None = None,
    *,
    config: PathLike | None = None,
    **options: Any,
) -> Updated:
    """Move `margins` by their miss rate on newly labelled images. Writes the result to `output`.

    `margins` itself is never changed. Images that were counted before are left out.
    """
    loaded, settings = with_margins("update", margins, options, config)
    require_updatable(loaded)
    inputs = {"ground truth": gt, "detections": dt, "index": settings.dt_index}
    old_file = None if isinstance(margins, Margins) else margins
    files.protect([old_file, config, *map(path_of, inputs.values())], output)

    data = load_for_evaluation(open_truth(gt, settings), dt, settings, settings.threshold, loaded)
    labelled = Labelled(data.above(settings.threshold), settings)
    with recording_provenance(inputs, data) as provenance:
        moved, outcome = update_margins(loaded, labelled, provenance(settings.threshold))
    result = Updated(**stored_fields(moved), batch=outcome)
    if output is not None:
        result.save(output)
    return result
