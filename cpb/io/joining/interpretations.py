"""Other ways to read a detections file, tried on a sample of it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from cpb.data.boxes import Boxes, is_empty, turned_extents
from cpb.data.classes import ClassTable
from cpb.data.images import sizes_needed
from cpb.data.keys import plain_id
from cpb.io.conventions import Convention
from cpb.io.joining.truth import Truth
from cpb.io.listing import BoxFile
from cpb.matching.overlaps import Edges, candidate_pairs
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Ints, Mask, count_each, mask_of_rows

_SAMPLE_IMAGES, _SAMPLE_BOXES = 400, 2000
_LEAST_VOTES, _MOST_CLASS_IDS = 5, 2000
ImageIds = Literal["as read", "stems", "one more", "one less"]


class Interpretation(NamedTuple):
    """One guess at what a file means by its coordinates, class ids and image ids."""

    convention: Convention
    dt_classes: tuple[str, ...]
    class_offset: int
    image_ids: ImageIds = "as read"


class Trial:
    """Tries interpretations on a sample: the most confident detections of some images.

    `image` is each detection's image in the truth. `most_pairs` is how many the sample could give.
    """

    def __init__(
        self, truth: Truth, table: ClassTable, file: BoxFile, image: Ints, settings: ReadingSettings
    ) -> None:
        self._truth, self._table, self._file, self._settings = truth, table, file, settings
        self._known_objects: dict[ImageIds, Boxes] = {}
        self._known_edges: dict[tuple[Convention, ImageIds], Edges] = {}
        listing, count = file.listing, len(truth.images)
        present = np.flatnonzero(count_each(image, count))
        self._images = present[:: len(present) // _SAMPLE_IMAGES + 1]
        rows = np.flatnonzero(mask_of_rows(self._images, count + 1)[image])
        first = rows[np.unique(image[rows], return_index=True)[1]]
        self._image_keys = [listing.image_keys[key] for key in listing.boxes.image[first].tolist()]

        objects = len(self._objects("as read"))
        confident = np.argsort(-listing.boxes.scores[rows], kind="stable")
        self._found = replace(listing.boxes, image=image)[
            rows[confident[: min(_SAMPLE_BOXES, 2 * objects)]]
        ]
        used, self._key = np.unique(self._found.label, return_inverse=True)
        self._class_keys = [listing.class_keys[key] for key in used.tolist()]
        self.most_pairs = min(len(self._found), objects)

    def other_box_formats(self, given: Interpretation) -> Iterator[Interpretation]:
        if self._most_boxes_pair():
            return
        normalised = bool(np.median(np.abs(self._found.values).max(axis=1)) <= 1.5)
        in_pixels = self._objects("as read").corners.max() > 4
        if normalised and in_pixels and not self._truth.images.have_sizes:
            purpose = f"{self._file.label} seems to have normalised coordinates. --normalised"
            raise sizes_needed(purpose, "the truth does not give them all")
        for order in self._file.traits.orders_to_try:
            for scaled in {False, normalised}:
                if (order, scaled) != (given.convention.order, given.convention.normalised):
                    yield given._replace(convention=Convention(order, normalised=scaled))

    def other_class_numberings(self, given: Interpretation) -> Iterator[Interpretation]:
        """Other meanings of class ids, the plainest first."""
        if not self._table.has_bare_ids(self._class_keys):
            return
        for names in dict.fromkeys([given.dt_classes, (), ("coco80",), ("coco",)]):
            yield from (given._replace(dt_classes=names, class_offset=n) for n in (0, 1, -1))

    def classes_by_vote(self, given: Interpretation) -> Interpretation:
        """With class ids in whatever order fits the sample best."""
        ids = [self._table.id_of(key) for key in self._class_keys]
        numbers = [id for id in ids if isinstance(id, int) and 0 <= id < _MOST_CLASS_IDS]
        if len(numbers) < len(ids):
            return given
        return given._replace(dt_classes=self._names_by_vote(given, numbers), class_offset=0)

    def other_image_ids(self, given: Interpretation) -> Iterator[Interpretation]:
        by_id = not any(isinstance(key, tuple) for key in self._image_keys)
        settled = self._settings.dt_index or self._settings.image_ids
        if by_id and not settled and not self._most_boxes_pair():
            yield from (given._replace(image_ids=other) for other in get_args(ImageIds)[1:])

    def overlapping(self, reading: Interpretation) -> Mask:
        """The detections that overlap an object of any class."""
        return mask_of_rows(self._edges(reading).detection, len(self._found))

    def paired(self, reading: Interpretation, table: ClassTable | None = None) -> Mask:
        """The detections that overlap an object of their own class, as `table` names it."""
        edges = self._edges(reading)
        settings, synonyms = self._settings_for(reading), self._file.traits.has_synonyms
        label = (table or self._table).labels_of(self._class_keys, settings, synonyms)
        true = self._objects(reading.image_ids).label[edges.truth]
        return mask_of_rows(
            edges.detection[label[self._key[edges.detection]] == true], len(self._found)
        )

    def is_far_better(self, other: Mask, now: Mask, least_gain: float = 0.03) -> bool:
        """Whether `other` finds more objects than chance explains, and loses few of `now`'s."""
        gained, lost = int((other & ~now).sum()), int((now & ~other).sum())
        noise = min(3 * (gained + lost) ** 0.5, 0.6 * self.most_pairs)
        clear = gained >= 3 * lost and gained - lost >= max(noise, least_gain * self.most_pairs, 2)
        return clear and int(other.sum()) >= 0.1 * self.most_pairs

    def _settings_for(self, reading: Interpretation) -> ReadingSettings:
        return replace(
            self._settings, dt_classes=reading.dt_classes, class_offset=reading.class_offset
        )

    def _names_by_vote(self, given: Interpretation, ids: list[int]) -> tuple[str, ...]:
        """A name for each id from 0: the class that most of its boxes lie on, each class once."""
        edges, true, table = self._edges(given), self._objects(given.image_ids), self._table
        voters = self._key[edges.detection]
        votes = Counter(zip(voters.tolist(), true.label[edges.truth].tolist()))
        boxes, won = np.bincount(voters), dict[int, str]()
        for (key, label), count in votes.most_common():
            is_clear = count >= _LEAST_VOTES and count > 0.7 * boxes[key]
            if is_clear and table.names[label] not in won.values():
                won[ids[key]] = table.names[label]
        now = table.names_of(range(max(ids) + 1), self._settings)
        rest = [name if name and name not in won.values() else "_" for name in now]
        return tuple(won.get(id, name) for id, name in enumerate(rest))

    def _most_boxes_pair(self) -> bool:
        edges = self._edges(Interpretation(self._file.convention, (), 0))
        return len(np.unique(edges.truth)) > 0.85 * self.most_pairs

    def _objects(self, image_ids: ImageIds) -> Boxes:
        """The objects that each sampled image has, if the detections' ids mean that."""
        if image_ids not in self._known_objects:
            truth, sources = self._truth, self._images_meant(image_ids)
            target = np.full(len(truth.images) + 1, -1)
            target[sources[sources >= 0]] = self._images[sources >= 0]
            true = Boxes.joined([b[(target >= 0)[b.image]] for b in (truth.objects, truth.regions)])
            label = self._table.truth_labels(truth.file.listing.class_keys)[true.label]
            true = replace(true, image=target[true.image], label=label)
            self._known_objects[image_ids] = true[~is_empty(true.corners)]
        return self._known_objects[image_ids]

    def _images_meant(self, image_ids: ImageIds) -> Ints:
        if image_ids == "as read":
            return self._images
        ids = [plain_id(key) for key in self._image_keys if not isinstance(key, tuple)]
        if image_ids == "stems":
            return np.array(self._truth.join.by_stem(ids))
        step = 1 if image_ids == "one more" else -1
        return np.array(self._truth.join.by_id([i + step if type(i) is int else None for i in ids]))

    def _edges(self, reading: Interpretation) -> Edges:
        key = (reading.convention, reading.image_ids)
        if key not in self._known_edges:
            found, true = self._found, self._objects(reading.image_ids)
            corners = key[0].to_corners(found.values, self._truth.images.sizes[found.image])
            if found.rotation is not None:
                corners = turned_extents(corners, found.rotation)
            rows = np.flatnonzero(~is_empty(corners) & np.isfinite(corners).all(axis=1))
            edges = candidate_pairs(corners[rows], found.image[rows], true.corners, true.image, 0.5)
            self._known_edges[key] = edges._replace(detection=rows[edges.detection])
        return self._known_edges[key]
