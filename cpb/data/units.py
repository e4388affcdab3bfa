"""What counts as one independent draw: a box, an image, a scene, a video or any image field."""

from dataclasses import dataclass, replace

import numpy as np

from cpb.data.images import Images
from cpb.support.arrays import Ints, Mask, look_up, mask_of_rows
from cpb.support.errors import DataError
from cpb.support.text import fold_name, listed


@dataclass(frozen=True)
class Units:
    name: str
    images: Images
    of_image: Ints
    labels: list[str]  # the names of the videos, scenes or field values, which are the first units
    were_found: bool = False  # from the labels and file names, as no field states them
    # The videos or scenes that `--unit image` or `--unit box` overrides, if there are any.
    overridden: "Units | None" = None

    @classmethod
    def of_images(cls, images: Images) -> "Units":
        return cls("image", images, np.arange(len(images)), [])

    @classmethod
    def of_values(cls, name: str, images: Images, values: list[str | None]) -> "Units":
        """Images that share a value are one unit. An image without one is a unit by itself."""
        labels = sorted({value for value in values if value is not None})
        numbers: dict[str | None, int] = {label: at for at, label in enumerate(labels)}
        of_image = look_up(numbers | {None: -1}, values)
        if (alone := of_image < 0).any():
            of_image[alone] = len(labels) + images.ranks[alone]
        return cls(name, images, of_image, labels)

    @classmethod
    def stated(cls, images: Images, field: str) -> "Units | None":
        """The units that a field of the images gives, if they have it."""
        name = fold_name(field)
        values = None if name in ("box", "image") else images.field(name)
        return None if values is None else cls.of_values(name, images, values)

    def chosen(self, unit: str | None) -> "Units":
        """The units under `--unit`, given that these are the default ones."""
        name = fold_name(unit) if unit else self.name
        if name == self.name:
            return self
        if name in ("box", "image"):
            single = Units.of_images(self.images)
            return replace(single, name=name, overridden=self if self.labels else None)
        choices = dict.fromkeys(["box", "image", self.name, *self.images.field_names()])
        raise DataError(
            f"--unit {unit}: no image of the truth has that field. "
            f"Choose from: {listed(choices, 20)}."
        )

    @property
    def is_field(self) -> bool:
        """Whether these are the values of an image field other than the video."""
        return bool(self.labels) and self.name != "video" and not self.were_found

    @property
    def noun(self) -> str:
        return f"{self.name} group" if self.is_field else self.name

    @property
    def are_small(self) -> bool:
        """Whether a unit is a box, an image or a few alike pictures, and not a video or a site."""
        return self.name != "video" and not self.is_field

    @property
    def independent(self) -> "Units":
        """The units that are really independent, whatever `--unit` says."""
        return self.overridden or self

    @property
    def count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.of_image)))

    def label_of(self, unit: int) -> str:
        if unit < len(self.labels):
            return self.labels[unit]
        return self.images.title(int(np.argmax(self.of_image == unit)))

    def of_boxes(self, image: Ints) -> Ints:
        """The unit of each box, given its image."""
        return np.arange(len(image)) if self.name == "box" else self.of_image[image]

    def in_fixed_order(self) -> Ints:
        """Like `of_image`, with numbers that do not depend on the order of the file."""
        return self.of_image if self.labels else self.images.ranks

    def draw(self, among: Ints, share: float, random: np.random.Generator) -> Mask:
        """A mask of whole images: a random `share` of the units that hold the images `among`."""
        unit = self.in_fixed_order()
        count = int(unit.max()) + 1
        present = np.flatnonzero(mask_of_rows(unit[among], count))
        chosen = random.permutation(present)[: round(share * len(present))]
        return mask_of_rows(chosen, count)[unit]
