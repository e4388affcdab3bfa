"""What charts and overlays share: the style, and becoming bytes."""

import io
import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from cpb.render.plain import printable

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
SKY, PINK, YELLOW, GREY = "#56b4e9", "#cc79a7", "#f0e442", "#555555"
_STYLE: Any = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "svg.fonttype": "none",  # the reader's own fonts then show any script
    "svg.hashsalt": "cpb",
    "text.parse_math": False,
}


@dataclass(frozen=True)
class Drawing:
    name: str  # of its file under --figures
    figure: Figure
    caption: str
    is_picture: bool = False

    @property
    def file_formats(self) -> tuple[str, ...]:
        return ("png",) if self.is_picture else ("svg", "png")

    def encoded(self, format: str) -> bytes:
        output = io.BytesIO()
        options: dict[str, dict[str, Any]] = {
            "svg": {"metadata": {"Date": None, "Creator": None, "Format": None, "Type": None}},
            "png": {"dpi": 250},
            "jpeg": {"dpi": 150, "pil_kwargs": {"quality": 85, "subsampling": 0}},
        }
        self.figure.savefig(output, format=format, **options[format])
        return output.getvalue()

    def data_url(self) -> str:
        format, kind = ("jpeg", "jpeg") if self.is_picture else ("svg", "svg+xml")
        return f"data:image/{kind};base64,{b64encode(self.encoded(format)).decode()}"


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def label(text: str, longest: int = 22) -> str:
    """A user's name for something, fit for an axis or a legend."""
    text = printable(text)
    if len(text) <= longest:
        return text
    head = 0 if "/" in text and " " not in text else longest // 2  # a path's end says most
    return f"{text[:head]}…{text[head + 1 - longest :]}"
