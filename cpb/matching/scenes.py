"""Finding the pictures that are not independent, when the truth does not say which those are.

Two things give them away: Roboflow's names for the copies of one picture, and true boxes that stay
in place from one picture to the next. The detector's output plays no part.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cpb.data.boxes import Boxes
from cpb.data.images import Images, stem
from cpb.data.units import Units
from cpb.matching.overlaps import candidate_pairs
from cpb.support.arrays import Floats, Ints, Mask, expand_ranges, factorise, mask_of_rows

_ROBOFLOW_COPY = re.compile(r"(?:_[a-z]{3,4})?\.rf\.[0-9a-z]{8}.*", re.I)
_NUMBER = re.compile(r"([0-9]+)")
_COUNTER_PLACES = (1, 2, 3)  # the counter is the last number in a name, or one of the two before

_STAYED_IOU, _MOVED_IOU = 0.7, 0.2  # a box in the next picture is in the same place, or near it
_MOST_BOXES_COMPARED = 200  # of one picture
# Neighbours must be alike more often than by chance, by both of these.
_LEAST_EXCESS_SHARE, _LEAST_STANDARD_ERRORS = 0.01, 3.5
# A video has this many frames, of which this share follow on, which is this far above chance.
_LEAST_VIDEO_FRAMES, _VIDEO_SHARE, _VIDEO_EXCESS = 12, 0.7, 0.25
_SAMPLED_RUNS, _SAMPLED_RUN_LENGTH = 20, 50


class _Steps(NamedTuple):
    """For each picture in a list but the first: how its boxes compare with the previous one's."""

    stayed: Floats  # the mean IoU, counting only boxes in the same place
    follows_on: Mask  # the boxes are at least near where they were


class _Sequence(NamedTuple):
    """The pictures with objects, in the order of one of the numbers in their names."""

    image: Ints
    counter_place: int
    series: Ints  # pictures of a series have names that differ only in the counter
    steps: _Steps


class _Dependence(NamedTuple):
    links: Ints  # two columns: pictures that are nearly the same
    counter_place: int
    video_frames: Ints  # a picture of each series that is a video


def find_units(images: Images, objects: Boxes, unit: str | None) -> Units:
    """The units that `--unit` names. Without it: the truth's videos, or what the labels show."""
    if unit is not None and (stated := Units.stated(images, unit)) is not None:
        return stated
    default = Units.stated(images, "video") or _found_units(images, objects)
    return default.chosen(unit)


def copied_picture(name: str) -> str | None:
    """The picture that Roboflow made the file `name` from, if it did."""
    copy = _ROBOFLOW_COPY.search(name) if ".rf." in name else None
    return stem(name[: copy.start()]) if copy else None


def _found_units(images: Images, objects: Boxes) -> Units:
    names = [copied_picture(name) or name for name in images.names]
    original = factorise(names)[1]
    by_name = np.array(sorted(range(len(names)), key=images.names.__getitem__), np.int64)
    # Of the copies of a picture, the first that has objects stands for all.
    labelled = by_name[mask_of_rows(objects.image, len(images))[by_name]]
    labelled = labelled[np.sort(np.unique(original[labelled], return_index=True)[1])]

    # In most data the order means nothing, and a sample shows that at a small cost.
    sample = _sample_of_runs(labelled)
    found = _dependence(sample, names, objects)
    if found is not None and len(sample) < len(labelled):
        found = _dependence(labelled, names, objects)
    links, in_video = [_links_between_equal(original)], np.zeros(len(images), bool)
    if found is not None:
        titles, series = factorise([_split_counter(n, found.counter_place)[0] for n in names])
        in_video = np.isin(series, series[found.video_frames])
        links += [found.links, _links_between_equal(np.where(in_video, series, -1))]
        names = [titles[s] if video else n for n, s, video in zip(names, series, in_video)]
    if not any(map(len, links)):
        return Units.of_images(images)
    groups = _connected_groups(np.concatenate(links), len(images))
    kind = "video" if 2 * in_video[labelled].sum() > len(labelled) else "scene"
    return replace(Units.of_values(kind, images, _group_names(groups, names)), were_found=True)


def _sample_of_runs(rows: Ints) -> Ints:
    """Evenly spaced runs of `rows`, or all of them if they are few."""
    if len(rows) <= 2 * _SAMPLED_RUNS * _SAMPLED_RUN_LENGTH:
        return rows
    starts = np.linspace(0, len(rows) - _SAMPLED_RUN_LENGTH, _SAMPLED_RUNS).astype(np.int64)
    return rows[expand_ranges(starts, np.full(len(starts), _SAMPLED_RUN_LENGTH))[1]]


def _dependence(image: Ints, names: list[str], objects: Boxes) -> _Dependence | None:
    """What ties these pictures together, if neighbours are clearly more alike than by chance.

    A fixed camera makes unrelated pictures alike too, but then their order does not matter.
    """
    if len(image) < 3:
        return None
    boxes, random = _BoxesByPicture(objects, image, len(names)), np.random.default_rng(0)
    sequence = _most_continuous_order(image, names, boxes)
    shuffled = boxes.steps(random.permutation(image))
    least = max(_STAYED_IOU / 2, float(np.median(shuffled.stayed)) + 1e-9)
    alike = sequence.steps.stayed >= least
    if not _is_above_chance(alike, shuffled.stayed >= least):
        alike[:] = False

    within_series = np.lexsort((random.random(len(image)), sequence.series))
    is_video = _are_videos(sequence, alike, boxes.steps(sequence.image[within_series]).follows_on)
    if not alike.any() and not is_video.any():
        return None
    links = np.c_[sequence.image[:-1], sequence.image[1:]][alike]
    return _Dependence(links, sequence.counter_place, sequence.image[is_video[sequence.series]])


class _BoxesByPicture:
    def __init__(self, objects: Boxes, among: Ints, images: int) -> None:
        objects = objects[mask_of_rows(among, images)[objects.image]]
        self._corners = objects.corners[np.lexsort((*objects.corners.T[:2], objects.image))]
        counts = np.bincount(objects.image, minlength=images)
        self._starts = np.cumsum(counts) - counts
        self._counts = np.minimum(counts, _MOST_BOXES_COMPARED)

    def steps(self, image: Ints) -> _Steps:
        """Classes are left aside, as names often sort pictures by class."""
        (step, rows), (next_step, next_rows) = (
            expand_ranges(self._starts[some], self._counts[some])
            for some in (image[:-1], image[1:])
        )
        corners, next_corners = self._corners[rows], self._corners[next_rows]
        edges = candidate_pairs(corners, step, next_corners, next_step, _MOVED_IOU)
        iou = np.zeros(len(rows))
        np.maximum.at(iou, edges.detection, edges.iou)
        count = (self._counts[image[:-1]] + self._counts[image[1:]]) / 2
        stayed = np.bincount(step, iou * (iou >= _STAYED_IOU)) / count
        return _Steps(stayed, np.bincount(step, iou) / count >= _MOVED_IOU)


def _most_continuous_order(image: Ints, names: list[str], boxes: _BoxesByPicture) -> _Sequence:
    def in_order_of(place: int) -> _Sequence:
        parts = (_split_counter(names[one], place) for one in image.tolist())
        keys = [(_NUMBER.sub(_padded, series), counter.zfill(20)) for series, counter in parts]
        order = sorted(range(len(keys)), key=keys.__getitem__)
        series = factorise([keys[at][0] for at in order])[1]
        return _Sequence(image[order], place, series, boxes.steps(image[order]))

    best, *others = map(in_order_of, _COUNTER_PLACES)
    for other in others:  # the last number is the counter, unless another does far better
        if other.steps.stayed.sum() > 1.5 * best.steps.stayed.sum():
            best = other
    return best


def _split_counter(name: str, place: int) -> tuple[str, str]:
    """`name` with # for the number that is `place` from its end, and that number."""
    parts = _NUMBER.split(name)
    at = len(parts) - 2 * place
    if at < 0:
        return name, ""
    return "".join([*parts[:at], "#", *parts[at + 1 :]]), parts[at]


def _padded(number: re.Match[str]) -> str:
    return number[0].zfill(20)


def _is_above_chance(in_order: Mask, shuffled: Mask) -> bool:
    if not len(in_order):
        return False
    share, chance = float(in_order.mean()), float(shuffled.mean())
    mean = (share + chance) / 2
    error: float = (2 * mean * (1 - mean) / len(in_order)) ** 0.5
    return share - chance > max(_LEAST_STANDARD_ERRORS * error, _LEAST_EXCESS_SHARE)


def _are_videos(sequence: _Sequence, alike: Mask, follows_by_chance: Mask) -> Mask:
    """For each series: whether it is long, and its pictures mostly stay alike or follow on."""
    series, follows = sequence.series, sequence.steps.follows_on
    within = series[1:] == series[:-1]

    def counts(chosen: Mask) -> Ints:
        return np.bincount(series[1:][within & chosen], minlength=int(series.max()) + 1)

    steps = counts(within)
    is_long = steps + 1 >= _LEAST_VIDEO_FRAMES
    is_video: Mask = is_long & (counts(alike) >= _VIDEO_SHARE * steps)
    if _is_above_chance(follows[within], follows_by_chance[within]):
        least = np.maximum(_VIDEO_SHARE * steps, counts(follows_by_chance) + _VIDEO_EXCESS * steps)
        is_video |= is_long & (counts(follows) >= least)
    # Among videos, a series that is short or has faster motion is a video too.
    if 2 * steps[is_video].sum() > len(series):
        is_video |= counts(follows) > 0
    return is_video


def _links_between_equal(value: Ints) -> Ints:
    """Pairs of rows that together join all rows of each value. Negative values join nothing."""
    order = np.argsort(value, kind="stable")
    same = (value[order[1:]] == value[order[:-1]]) & (value[order[1:]] >= 0)
    links: Ints = np.c_[order[:-1], order[1:]][same]
    return links


def _connected_groups(links: Ints, count: int) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links)), (links[:, 0], links[:, 1])), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _group_names(group: Ints, names: list[str]) -> list[str | None]:
    """For each picture, the first name in its group; None for a picture that is alone."""
    first: dict[int, str] = {}
    for number, name in zip(group.tolist(), names):
        first[number] = min(first.get(number, name), name)
    sizes = np.bincount(group)
    return [first[number] if sizes[number] > 1 else None for number in group.tolist()]
