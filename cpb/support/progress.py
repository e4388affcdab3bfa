"""A progress bar on a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_SECONDS_BETWEEN_DRAWINGS = 0.1


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """The same items, with a bar on stderr if that is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    # No refreshing thread: workers are forked only from a process that has none.
    with Progress(console=Console(stderr=True), auto_refresh=False) as bar:
        task, drawn = bar.add_task(description, total=total), 0.0
        for item in items:
            bar.advance(task)
            if time.monotonic() > drawn + _SECONDS_BETWEEN_DRAWINGS:
                bar.refresh()
                drawn = time.monotonic()
            yield item
