import cpb.render.margins  # noqa: F401 (says how the result is shown)
from cpb.api.margins import Margins
from cpb.io.margin_file import stored_fields
from cpb.support.paths import PathLike


def show(margins: Margins | PathLike) -> Margins:
    """The margins, which a notebook shows with their promise, their data and their updates."""
    return (
        Margins(**stored_fields(margins)) if isinstance(margins, Margins) else Margins.load(margins)
    )
