"""Settings for the commands that start from a margin file."""

from collections.abc import Mapping
from typing import Any

from cpb.api.margins import Margins
from cpb.settings.combined import Settings
from cpb.settings.commands import MATCHING
from cpb.settings.config import resolve
from cpb.support.paths import PathLike


def with_margins(
    command: str, margins: Margins | PathLike, options: Mapping[str, Any], config: PathLike | None
) -> tuple[Margins, Settings]:
    """Statistical settings are the margin file's. Those for reading files default to its."""
    loaded = margins if isinstance(margins, Margins) else Margins.load(margins)
    stored = loaded.stored_settings()
    # Ids restart in most exports, so the calibration's index may describe other images than
    # these. The class table has its classes.
    stored["dt_index"] = None
    # Nor need new pictures have its --image-size. Readers fall back on that where it is safe.
    stored["image_size"] = None
    fixed = (*MATCHING, "unit", *(["beta"] if loaded.settings.level == "image" else []))
    return loaded, resolve(command, options, config, stored, fixed)[0]
