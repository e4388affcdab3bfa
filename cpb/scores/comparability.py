"""Where another tool would give another figure on the same files, and why.

Each function returns notes for the output, and none if cpb knows of no difference on this input.
"""

import numpy as np

from cpb.data.dataset import Dataset
from cpb.matching.candidates import split_regions
from cpb.matching.ordering import dense_ranks
from cpb.matching.sweep import groups_larger_than
from cpb.scores.outcomes import Outcomes, outcomes_of
from cpb.settings.confidence import ConfidenceSettings
from cpb.support.arrays import Floats, Mask, rank_in_group, stable_order
from cpb.support.text import counted

COCO_CAP = 100  # detections for each image and class
_SHOWN_DECIMALS = 4
# The reasons for which cpb leaves out a box that pycocotools would count.
_KEPT_BY_PYCOCOTOOLS = {
    "empty": "detection without area",
    "empty_objects": "annotation without area",
    "repeated": "repeated detection",
    "repeated_objects": "repeated annotation",
}


def within_coco_cap(data: Dataset) -> Mask:
    """The detections that pycocotools keeps: the best of each image and class, ties by order."""
    found = data.detections
    group = data.groups(found)
    rows = np.flatnonzero(np.isin(group, groups_larger_than(COCO_CAP, group)))
    best_first = stable_order(dense_ranks(-found.scores[rows]))
    within_cap = np.ones(len(found), bool)
    within_cap[rows] = rank_in_group(group[rows], best_first) < COCO_CAP
    return within_cap


def pycocotools_notes(data: Dataset, ap: float, capped_ap: float) -> list[str]:
    """`capped_ap` is the AP of the detections within COCO's cap."""
    causes = _reading_differences(data)
    if _differ(ap, capped_ap):
        causes.append(
            f"it keeps only the best {COCO_CAP} detections of each image and class, which alone "
            f"makes AP {capped_ap:.4f}"
        )
    return _note("pycocotools can give another AP here", causes) + _ignore_notes(data)


def netcal_notes(name: str, value: float, with_netcal_edges: float) -> list[str]:
    if not _differ(value, with_netcal_edges):
        return []
    return [
        f"netcal's bins give {with_netcal_edges:.4f} for {name}, not {value:.4f}: some values lie "
        "exactly on an edge, and its rounding puts them in the bin below."
    ]


def kuzucu_notes(
    data: Dataset, settings: ConfidenceSettings, ours: Outcomes, class_errors: Floats
) -> list[str]:
    """`class_errors` holds the LaECE of each class."""
    data = data.above(settings.confidence_floor)
    causes, kept = _reading_differences(data), within_coco_cap(data)
    if disputed := int((kept != ours.within_cap).sum()):
        causes.append(
            f"it keeps the best {COCO_CAP} detections of each image and class, which differs from "
            f"--confidence-cap for {counted(disputed, 'detection')}"
        )
    elif settings.confidence_matcher != "greedy":
        causes.append("it matches greedily")
    else:
        theirs = outcomes_of(data, kept, settings, ties_by_order=True)
        if not np.allclose(_sum_by_class_and_score(theirs), _sum_by_class_and_score(ours)):
            causes.append("it settles equal scores and overlaps by their order in the files")
    if ignored := int(ours.within_cap.sum()) - len(ours.found):
        causes.append(f"its LaACE counts {counted(ignored, 'ignored detection')} as false")
    if perfect := int((class_errors == 0).sum()):
        causes.append(f"its means leave out {counted(perfect, 'class')} with no error")
    return _note(
        "Kuzucu et al.'s code can give another LaECE, LaACE or LRP here", causes
    ) + _ignore_notes(data)


def _sum_by_class_and_score(ours: Outcomes) -> Floats:
    """The outcomes in a form that does not depend on which of two equal scores is which."""
    found = ours.found
    _, cell = np.unique(found.scores + 2 * found.label, return_inverse=True)
    sums = [np.bincount(cell, values, len(ours.within_cap)) for values in (ours.right, ours.iou)]
    return np.array(sums, float)


def _reading_differences(data: Dataset) -> list[str]:
    causes = [
        f"it counts each {box}, and cpb left out {data.left_out[reason]:,}"
        for reason, box in _KEPT_BY_PYCOCOTOOLS.items()
        if data.left_out[reason]
    ]
    unverifiable = data.detections.unverifiable
    if unverifiable is not None and unverifiable.any():
        causes.append("it counts a detection as false even where its class is not fully labelled")
    both = (data.objects, data.detections)
    if any(boxes.rotation is not None and np.nan_to_num(boxes.rotation).any() for boxes in both):
        causes.append("it reads turned boxes as upright")
    return causes


def _ignore_notes(data: Dataset) -> list[str]:
    ignored_objects, regions = split_regions(data.regions)
    if regions.is_crowd is not None:
        regions = regions[regions.is_crowd != 1]
    notes = []
    if len(ignored_objects):
        notes.append(
            f"The truth has {counted(len(ignored_objects), 'ignored object')}, such as VOC's "
            "difficult boxes. pycocotools has no such boxes: it would count each as an object, or "
            "as a crowd that excuses every detection inside it."
        )
    if len(regions):
        notes.append(
            f"The truth has {counted(len(regions), 'ignore region')}. pycocotools treats them as "
            "cpb does only if they are marked iscrowd: it overlooks the field ignore."
        )
    return notes


def _note(opening: str, causes: list[str]) -> list[str]:
    return [f"{opening}: {'; '.join(causes)}."] if causes else []


def _differ(one: float, other: float) -> bool:
    return round(one, _SHOWN_DECIMALS) != round(other, _SHOWN_DECIMALS)
