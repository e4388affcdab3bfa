"""Statistical guarantees for any object detector's boxes. docs/python.md describes this API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cpb.errors import CpbError, DataError, UnsupportedError, UsageError

if TYPE_CHECKING:
    from cpb.conformal.margins import ConformalBoxes, Margins
    from cpb.operations.apply import apply
    from cpb.operations.calibrate import calibrate
    from cpb.operations.evaluate import evaluate
    from cpb.operations.match import match

__version__ = "0.2.0"
__all__ = [
    "ConformalBoxes",
    "CpbError",
    "DataError",
    "Margins",
    "UnsupportedError",
    "UsageError",
    "apply",
    "calibrate",
    "evaluate",
    "match",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `cpb --help` and inference loops load only what they need.
    if name not in __all__:
        raise AttributeError(f"module 'cpb' has no attribute {name!r}")
    module = "conformal.margins" if name[0].isupper() else f"operations.{name}"
    globals()[name] = getattr(import_module(f"cpb.{module}"), name)
    return globals()[name]
