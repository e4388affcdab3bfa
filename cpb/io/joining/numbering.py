"""Choosing among the ways to number classes that are all usual with one format of truth."""

import logging
from collections.abc import Mapping

from msgspec.structs import replace

from cpb.data.classes import ClassTable
from cpb.io.joining.interpretations import Interpretation, Trial
from cpb.io.joining.truth import Truth
from cpb.io.listing import BoxFile
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Ints
from cpb.support.errors import DataError

log = logging.getLogger("cpb")


def choose_class_ids(
    truth: Truth,
    file: BoxFile,
    image_of_key: Ints,
    settings: ReadingSettings,
    calibrated_ids: Mapping[str, str] | None,
) -> dict[str, str]:
    """The name of each of the detector's class ids; empty if there is nothing to choose.

    The numbering that pairs far more boxes than the others wins. Among those that pair alike, one
    that names all the ids wins, and then the one that the margins were calibrated with.
    """
    keys = file.listing.class_keys
    is_settled = settings.dt_classes or settings.dt_index or settings.class_offset is not None
    if file.traits.counts_classes_from_zero and truth.file.traits.counts_classes_from_zero:
        return {}
    if not truth.rules.class_numberings or is_settled or not truth.classes.has_bare_ids(keys):
        return {}
    tables = {
        name: replace(truth.classes, ids=dict(ids))
        for name, ids in truth.rules.class_numberings.items()
    }

    def labels(table: ClassTable) -> tuple[int, ...]:
        return tuple(table.labels_of(keys, settings).tolist())

    trial = Trial(truth, truth.classes, file, image_of_key[file.listing.boxes.image], settings)
    as_given = Interpretation(file.convention, (), 0)
    paired = {name: trial.paired(as_given, table) for name, table in tables.items()}
    best = [
        name
        for name in tables
        if not any(trial.is_far_better(other, paired[name]) for other in paired.values())
    ]
    best = [name for name in best if min(labels(tables[name])) >= 0] or best
    best = [name for name in best if tables[name].ids == calibrated_ids] or best
    if len({labels(tables[name]) for name in best}) > 1:
        raise DataError(
            f"The class ids of {file.label} could be {' or '.join(best)}: its boxes find about as "
            f"many objects either way. Give --class-offset N, the number to add to them to get "
            f"the ids of {truth.file.label} (0 if they are the same), or name them with "
            "--dt-classes."
        )
    log.warning(f"The class ids of {file.label} are read as {best[0]}.")
    return tables[best[0]].ids
