"""What was left out, in words."""

from collections.abc import Mapping

from cpb.support.text import counted

_REASONS = {
    "below_threshold": ("detection", "under the score threshold"),
    "on_unlisted_images": ("detection", "on images that the truth does not list"),
    "of_unlisted_classes": ("detection", "of classes that the truth does not list"),
    "of_unselected_classes": ("detection", "of classes that are not selected"),
    "empty": ("detection", "with a side of zero or less"),
    "without_box": ("detection", "without a box"),
    "repeated": ("exact repeat", "of a detection"),
    "objects_on_unlisted_images": ("annotation", "on images that the truth does not list"),
    "objects_of_unselected_classes": ("annotation", "of classes that are not selected"),
    "empty_objects": ("annotation", "with a side of zero or less"),
    "objects_without_box": ("annotation", "without a box"),
    "repeated_objects": ("exact repeat", "of an annotation"),
    "objects_outside_image": ("annotation", "wholly outside the image"),
}


def left_out_note(counts: Mapping[str, int], opening: str = "Left out") -> str | None:
    parts = [
        f"{counted(counts[reason], noun)} {why}"
        for reason, (noun, why) in _REASONS.items()
        if counts.get(reason)
    ]
    return f"{opening}: {'; '.join(parts)}." if parts else None
