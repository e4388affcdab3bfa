"""A progress bar on a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from cpb.support.parallel import is_worker

Item = TypeVar("Item")

_SECONDS_BEFORE_A_BAR, _SECONDS_BETWEEN_DRAWINGS = 1, 0.1


def with_progress_if_slow(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """Like `with_progress`, but work that ends within a second shows nothing."""
    rest, started = iter(items), time.monotonic()
    for done, item in enumerate(rest, 1):
        yield item
        if time.monotonic() > started + _SECONDS_BEFORE_A_BAR and done < total:
            yield from with_progress(rest, total, description, done)


def with_progress(
    items: Iterable[Item], total: int, description: str, done: int = 0
) -> Iterator[Item]:
    """The same items, with a bar on stderr if that is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty() or is_worker():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    # No refreshing thread: workers are forked only from a process that has none.
    with Progress(console=Console(stderr=True), auto_refresh=False) as bar:
        task, drawn = bar.add_task(description, total=total, completed=done), 0.0
        for item in items:
            bar.advance(task)
            if time.monotonic() > drawn + _SECONDS_BETWEEN_DRAWINGS:
                bar.refresh()
                drawn = time.monotonic()
            yield item
