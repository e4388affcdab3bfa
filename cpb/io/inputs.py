"""What a command can be given as truth or detections."""

import os
from pathlib import Path
from typing import Any

Input = Any  # a path


def path_of(given: Input) -> Path | None:
    """None for data in memory."""
    return Path(given) if isinstance(given, str | os.PathLike) else None


def name_of(given: Input, role: str) -> str:
    """What messages and results call an input. `role` is "ground truth" or "detections"."""
    return f"the {role} in memory" if path_of(given) is None else str(given)
