"""The part of a margin file that another runtime needs. docs/formula.md says what it means."""

from msgspec import Struct

from cpb.conformal.margins import Margins
from cpb.conformal.rule import Rule
from cpb.data.keys import plain_id
from cpb.data.vocabulary import detector_classes
from cpb.scores.calibrators import Calibrator
from cpb.settings.field import flag
from cpb.settings.reading import ReadingSettings
from cpb.support.errors import DataError
from cpb.support.text import listed

_NOT_EXPORTED = ("label_alpha", "features")
_LARGEST_ID = 2**62  # so that an id, and the one after it, fit in an int64


class DetectorClass(Struct):
    id: int
    name: str
    label: int  # the row of the rule's tables; or UNLISTED or UNSELECTED


class Parameters(Struct):
    score_threshold: float
    classes: list[DetectorClass]  # by rising id
    keeps_unlisted_classes: bool
    rule: Rule
    calibrator: Calibrator | None


def parameters_of(margins: Margins, settings: ReadingSettings) -> Parameters:
    """`settings` say what the detector's class ids mean."""
    stored = margins.stored_settings()
    for key in _NOT_EXPORTED:
        if stored.get(key):
            raise DataError(
                f"These margins were calibrated with {flag(key)}, which cpb cannot export. "
                "Calibrate without it, or use `cpb apply`."
            )
    return Parameters(
        margins.settings.threshold,
        _detector_classes(margins, settings),
        not margins.settings.classes,
        margins.rule,
        margins.calibrator,
    )


def _detector_classes(margins: Margins, settings: ReadingSettings) -> list[DetectorClass]:
    table = margins.classes_for(settings)
    named = detector_classes(settings.dt_classes) if settings.dt_classes else table.ids
    offset = settings.class_offset or 0
    names = {
        number - offset: name
        for id, name in named.items()
        if isinstance(number := plain_id(id), int) and abs(number - offset) < _LARGEST_ID
    }
    if not names:
        raise DataError(
            "The exported rule takes classes as whole numbers, and these margins know them only "
            f"by name ({listed(table.names)}). Name the detector's ids, from 0 on, with "
            "--dt-classes a,b,c, or give --dt-classes coco or coco80."
        )
    ids = sorted(names)
    if not (settings.dt_classes or margins.is_offset_stated(settings) or offset):
        margins.refuse_unstated_numbering(ids, "The detector")
    labels = margins.labels_of(ids, settings, "The detector").tolist()
    if max(labels) < 0:
        raise DataError(
            f"None of the detector's classes ({listed(names.values())}) is among the margins' "
            f"({listed(table.names)}). Correct --dt-classes."
        )
    return [DetectorClass(id, names[id], label) for id, label in zip(ids, labels)]
