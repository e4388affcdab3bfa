"""The one place where class names and ids become labels."""

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cpb.data.keys import ClassKey, Id, class_name, plain_id
from cpb.data.vocabulary import BDD_RENAMES, BDD_SYNONYMS, detector_classes, plain_name
from cpb.settings.matching import MatchingSettings
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Ints, Mask
from cpb.support.errors import DataError, UsageError
from cpb.support.text import fold_name, listed

log = logging.getLogger("cpb")

UNLISTED = -1  # a class that the truth does not have
UNSELECTED = -2  # one that --classes leaves out
_SYNONYM_OF = BDD_SYNONYMS | {new: old for old, new in BDD_SYNONYMS.items()}


def _plain_spelling_first(name: str) -> tuple[bool, str]:
    """A sort key. Of "Car." and "car", a class is shown as "car"."""
    return name != plain_name(name), name


class ClassTable(Struct, dict=True):
    names: list[str]  # the classes that take part, after --merge and --classes
    labels: dict[str, int]  # each name that a file may use: its index in `names`, or UNSELECTED
    ids: dict[str, str]  # the name of each class id
    bdd: bool = False  # whether the truth is BDD100K, whose renames then apply
    # If the truth or the index is a YOLO project: the ids of its text files.
    yolo_ids: dict[str, str] = {}
    has_ids_of_yolo_text: bool = False  # whether the detections were such files
    has_numbering_of_predictions: bool = False  # whether they had bare ids, and were no text

    def __post_init__(self) -> None:
        if not all(UNSELECTED <= label < len(self.names) for label in self.labels.values()):
            raise ValueError("a label points past the class names")

    @classmethod
    def of_truth(cls, keys: Iterable[ClassKey], bdd: bool) -> "ClassTable":
        """Every class of a truth file, in the order of their names."""
        named = [key if isinstance(key, tuple) else (class_name(key), key) for key in keys]
        # A table of ids says which classes there are. Without one, names are typed on each box.
        in_table = {name for name, id in named if id is not None}
        spelling: dict[str, str] = {}

        def class_of(name: str) -> str:
            if name in in_table:
                return name
            plain = plain_name(name)
            if bdd and plain in BDD_RENAMES:
                return spelling.setdefault(BDD_RENAMES[plain], BDD_RENAMES[plain])
            return spelling.setdefault(plain, name.strip())

        classes = {
            name: class_of(name)
            for name in sorted({name for name, _ in named}, key=_plain_spelling_first)
        }
        names = sorted(set(classes.values()), key=lambda name: (fold_name(name), name))
        index = {name: label for label, name in enumerate(names)}
        labels = index | {name: index[target] for name, target in classes.items()}
        return cls(names, labels, {str(plain_id(id)): n for n, id in named if id is not None}, bdd)

    def chosen(self, settings: MatchingSettings) -> "ClassTable":
        """The table after --merge and --classes."""
        table = self._with_synonyms([*settings.classes, *chain(*settings.merge.values())])
        table = table._merged(settings.merge) if settings.merge else table
        if not settings.classes:
            return table
        wanted = {word: table._label_of_word(word) for word in settings.classes}
        if unknown := [word for word, label in wanted.items() if label < 0]:
            raise DataError(
                f"--classes names {listed(map(repr, unknown))}, which the truth does not have. "
                f"Choose from: {listed(table.names, 30)}."
            )
        names = {label: table.names[label] for label in wanted.values()}
        return table._renamed({word: names.get(at) for word, at in table.labels.items()})

    def aligned_to(self, known: "ClassTable", selective: bool) -> "ClassTable":
        """This truth's classes under the labels of a margin file, with new classes at the end."""
        names, moved = list(known.names), []
        for name in self.names:
            label = known.label_of(name, self.bdd or not self.ids)
            if label == UNLISTED and not selective:
                label = len(names)
                names.append(name)
            moved.append(UNSELECTED if label < 0 else label)
        present = {*moved, UNSELECTED}
        labels = {name: label for name, label in known.labels.items() if label in present}
        labels |= {name: moved[label] for name, label in self.labels.items()}
        return ClassTable(names, labels, self.ids, self.bdd)

    def label_of(self, name: str, synonyms: bool = False) -> int:
        """The label of a name in a file. With `synonyms`, person may mean pedestrian."""
        if name in self.labels:
            return self.labels[name]
        plain = plain_name(name)
        # A synonym is the same class anywhere, but only in BDD100K is a van a car.
        renamed = [_SYNONYM_OF.get(plain)] if synonyms or self.bdd else []
        if self.bdd:
            renamed.insert(0, BDD_RENAMES.get(plain))
        return next(
            (
                self._label_of_plain_name[n]
                for n in (plain, *renamed)
                if n in self._label_of_plain_name
            ),
            UNLISTED,
        )

    def id_of(self, key: ClassKey) -> Id:
        """The id of a detector's class that has no name, or only a number for one."""
        if not isinstance(key, tuple):
            return plain_id(key)
        return plain_id(key[0]) if key[0].isdecimal() and key[0] not in self.labels else None

    def has_bare_ids(self, keys: Iterable[ClassKey]) -> bool:
        """Whether a detector gives any of its classes by an id alone."""
        return any(self.id_of(key) is not None for key in keys)

    def contradicted_by(
        self, keys: Sequence[ClassKey], settings: ReadingSettings, synonyms: bool
    ) -> bool:
        """Whether a file that has both names and ids gives the ids another meaning."""
        named = [key for key in keys if isinstance(key, tuple) and key[1] is not None]
        by_id = self.labels_of([id for _, id in named], settings)
        return bool((self.labels_of(named, settings, synonyms) != by_id).any())

    def names_of(self, keys: Sequence[ClassKey], settings: ReadingSettings) -> list[str | None]:
        """What a detector means by each key; None for an id that no table names."""
        ids = detector_classes(settings.dt_classes) if settings.dt_classes else self.ids

        def name_of(key: ClassKey) -> str | None:
            id = self.id_of(key)
            if id is None and isinstance(key, tuple):
                return key[0]
            if isinstance(id, int):
                return ids.get(str(id + (settings.class_offset or 0)))
            return ids.get(str(id), str(id))

        return [name_of(key) for key in keys]

    def labels_of(
        self, keys: Sequence[ClassKey], settings: ReadingSettings, synonyms: bool = False
    ) -> Ints:
        names = self.names_of(keys, settings)
        labels = [UNLISTED if name is None else self.label_of(name, synonyms) for name in names]
        return np.array(labels, np.int64)

    def sets_as_keys(
        self,
        members: Mask,
        own_keys: Sequence[ClassKey],
        own_labels: Ints,
        settings: ReadingSettings,
    ) -> list[list[Id]]:
        """Each box's set of classes, its own first, as ids if its own class is a bare id.

        A class that the detector has no id for goes by its name.
        """
        ids_of_label: dict[int, list[Id]] = {}
        for id, label in self._detector_ids(settings):
            ids_of_label.setdefault(label, []).append(id)
        sets: list[list[Id]] = [[key[0] if isinstance(key, tuple) else key] for key in own_keys]
        for row, label in np.argwhere(members).tolist():
            name, own, own_id = self.names[label], str(sets[row][0]), self.id_of(own_keys[row])
            if own_id is None or label not in ids_of_label:
                is_own = label == own_labels[row] and plain_name(own) == plain_name(name)
                sets[row] += [] if is_own else [name]
            else:  # after --merge, a class has several ids
                sets[row] += [id for id in ids_of_label[label] if id != own_id]
        return sets

    def labels_in_id_order(self, settings: ReadingSettings) -> Ints:
        by_id = sorted(self._detector_ids(settings), key=lambda one: (type(one[0]) is str, one[0]))
        return np.array([label for _, label in by_id], np.int64)

    def last_detector_id(self, settings: ReadingSettings) -> int | None:
        return max((id for id, _ in self._detector_ids(settings) if type(id) is int), default=None)

    def _detector_ids(self, settings: ReadingSettings) -> list[tuple[Any, int]]:
        """Each id as the detector writes it, with its label."""
        names = detector_classes(settings.dt_classes) if settings.dt_classes else self.ids
        ids, offset = map(plain_id, names), settings.class_offset or 0
        return [
            (id - offset if isinstance(id, int) else id, self.label_of(name))
            for id, name in zip(ids, names.values())
        ]

    def truth_labels(self, keys: Sequence[ClassKey]) -> Ints:
        return np.array([self.labels[class_name(key)] for key in keys], np.int64)

    def check_ids_have_names(
        self, keys: Sequence[ClassKey], settings: ReadingSettings, file: str
    ) -> None:
        if not self.ids and not settings.dt_classes and None in self.names_of(keys, settings):
            raise DataError(
                f"{file} gives classes as ids, and no table says what they mean. Name them with "
                "--dt-classes coco, coco80 or a,b,c, or give the detector's COCO file with "
                "--dt-index FILE."
            )

    @cached_property
    def _label_of_plain_name(self) -> dict[str, int]:
        """Names in any letter case, except where the case tells two classes apart."""
        labels: dict[str, int] = {}
        for name, label in self.labels.items():
            if labels.setdefault(plain_name(name), label) != label:
                labels[plain_name(name)] = UNLISTED
        return labels

    def _label_of_word(self, word: str) -> int:
        """The label of what a user typed: a name or an id."""
        labels = (
            self.labels.get(o, self._label_of_plain_name.get(plain_name(o)))
            for o in (word, self.ids.get(word))
            if o
        )
        return next((label for label in labels if label is not None), UNLISTED)

    def _with_synonyms(self, words: list[str]) -> "ClassTable":
        """A user who types person for the truth's pedestrian means the detector's person too."""
        others = {
            w: _SYNONYM_OF.get(fold_name(w))
            for w in words
            if fold_name(w) not in self._label_of_plain_name
        }
        found = {
            word: self._label_of_plain_name[other]
            for word, other in others.items()
            if other in self._label_of_plain_name
        }
        return replace(self, labels=self.labels | found)

    def _merged(self, merge: dict[str, tuple[str, ...]]) -> "ClassTable":
        new_name: dict[int, str] = {}
        aliases: dict[str, str | None] = {}
        for name, members in merge.items():
            labels = {word: self._label_of_word(word) for word in members}
            if (own := self.label_of(name)) >= 0:
                labels[name] = own
            if max(labels.values()) < 0:
                raise DataError(
                    f"--merge {name} names no class of the truth. "
                    f"Choose from: {listed(self.names, 30)}."
                )
            aliases[name] = name
            for word, label in labels.items():
                if label < 0:
                    log.warning(f"--merge {name}: the truth has no class {word!r}.")
                    aliases[word] = name  # the detector may have it
                elif new_name.setdefault(label, name) != name:
                    raise UsageError(
                        f"--merge puts {word!r} in both {new_name[label]} and {name}. Choose one."
                    )
        targets = {word: new_name.get(at, self.names[at]) for word, at in self.labels.items()}
        return self._renamed(aliases | targets)

    def _renamed(self, targets: dict[str, str | None]) -> "ClassTable":
        names = sorted(
            {n for n in targets.values() if n is not None}, key=lambda n: (fold_name(n), n)
        )
        index: dict[str | None, int] = {name: label for label, name in enumerate(names)}
        labels = {word: index.get(target, UNSELECTED) for word, target in targets.items()}
        return replace(self, names=names, labels=labels)
