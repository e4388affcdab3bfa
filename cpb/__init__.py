"""Statistical guarantees for any object detector's boxes. docs/python.md describes this API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cpb.support.errors import CpbError, DataError, UnsupportedError, UsageError

if TYPE_CHECKING:
    from cpb.api.apply import apply
    from cpb.api.calibrate import calibrate
    from cpb.api.compare import compare
    from cpb.api.drift import drift
    from cpb.api.evaluate import evaluate
    from cpb.api.export import export
    from cpb.api.margins import ConformalBoxes, Margins
    from cpb.api.match import match
    from cpb.api.report import report
    from cpb.api.show import show
    from cpb.api.split import split
    from cpb.api.update import update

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
    "compare",
    "drift",
    "evaluate",
    "export",
    "match",
    "report",
    "show",
    "split",
    "update",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `cpb --help` and inference loops load only what they need.
    if name not in __all__:
        raise AttributeError(f"module 'cpb' has no attribute {name!r}")
    module = "api.margins" if name[0].isupper() else f"api.{name}"
    globals()[name] = getattr(import_module(f"cpb.{module}"), name)
    return globals()[name]
