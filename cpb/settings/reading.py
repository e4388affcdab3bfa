"""How a detections file is to be read."""

from dataclasses import dataclass
from typing import Literal

from cpb.settings.field import Positive, setting
from cpb.support.errors import UsageError
from cpb.support.text import fold_name

BoxFormat = Literal["xywh", "xyxy", "cxcywh", "yxyx", "yxhw"]
COLUMN_ROLES = (
    *("image", "image_id", "video", "class", "class_id", "score"),
    *("x_min", "y_min", "x_max", "y_max", "x_center", "y_center", "width", "height"),
    *("image_width", "image_height", "ignore", "uncertainty"),
)
_OTHER_ROLE_NAMES = {"x": "x_min", "y": "y_min", "label": "class", "confidence": "score"}


@dataclass(frozen=True, kw_only=True)
class ReadingSettings:
    box_format: BoxFormat | None = setting(
        None, "ORDER", "The detections' bbox: xywh (COCO's), xyxy, cxcywh, yxyx or yxhw."
    )
    normalised: bool = setting(
        False, None, "The detections' coordinates are shares of the image's size."
    )
    class_offset: int | None = setting(None, "N", "Add N to the detections' class ids.")
    dt_classes: tuple[str, ...] = setting(
        (), "NAMES", "Name the detector's class ids: coco, coco80, or a,b,c from id 0."
    )
    dt_index: str | None = setting(
        None, "FILE", "A COCO file with the images and classes that the detections refer to."
    )
    image_ids: Literal["ids", "stems"] | None = setting(
        None, "NAME", "What the detections' image ids are, if both fit: ids or (file) stems."
    )
    image_size: tuple[Positive, Positive] | None = setting(
        None, "WxH", "The size of images whose files give none, as in 1280x720."
    )
    columns: tuple[str, ...] = setting(
        (), "ROLE=NAME", "A table's columns, if their names are unusual: image=frame,score=p."
    )

    @property
    def column_names(self) -> dict[str, str]:
        """The name that --columns gives each role."""
        names: dict[str, str] = {}
        for entry in self.columns:
            typed, _, name = entry.partition("=")
            role = _OTHER_ROLE_NAMES.get(fold_name(typed), fold_name(typed))
            if role not in COLUMN_ROLES or not name.strip() or role in names:
                raise UsageError(
                    f"--columns has {entry!r}. Give ROLE=NAME, as in image=frame,score=p, with "
                    f"each of these roles at most once: {', '.join(COLUMN_ROLES)}."
                )
            names[role] = name.strip()
        return names

    def for_truth(self) -> "ReadingSettings":
        """The settings that concern the ground truth too. The rest describe the detections."""
        return ReadingSettings(image_size=self.image_size, columns=self.columns)
