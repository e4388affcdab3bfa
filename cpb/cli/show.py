from typing import Annotated

import typer

from cpb.cli.options import path_option
from cpb.cli.output import Output
from cpb.support.errors import UsageError

_FILE = typer.Argument(metavar="FILE", help="A margin file.", show_default=False)
_FILE_AS_OPTION = path_option("--margins", metavar="FILE", help="The same as FILE.")


def show(
    out: Output,
    file: Annotated[str | None, _FILE] = None,
    margins: Annotated[str | None, _FILE_AS_OPTION] = None,
) -> None:
    """Say what a margin file promises, what it was made from, and how it was updated.

    cpb show margins.json
    cpb show --margins margins.json --json
    """
    from cpb.api.show import show
    from cpb.render.margins import margins_json

    path = file or margins
    if not path or (file and margins):
        raise UsageError("Name one margin file, as in `cpb show margins.json`.")
    loaded = show(path)
    out.show(loaded, margins_json(loaded))
