"""Using every core: threads for NumPy, which releases the GIL, and processes for parsing."""

import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TypeVar

from cpb.support.cores import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_BLOCK_ROWS = 1 << 14

_is_worker = False


def is_worker() -> bool:
    return _is_worker


def cores() -> int:
    """The cores to spread work over. In a worker process that is one: the others are taken."""
    return 1 if _is_worker else usable_cores()


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) < 2 or cores() < 2:
        return [work(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(work, items))


def in_blocks(work: Callable[[slice], Result], rows: int) -> list[Result]:
    """`work` on blocks of rows that fit the processor's cache. There is always at least one."""
    starts = range(0, rows or 1, _BLOCK_ROWS)
    return in_threads(work, [slice(start, start + _BLOCK_ROWS) for start in starts])


@contextmanager
def in_background(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Runs `work` on a thread during the block. Gives a function that waits for its result."""
    if cores() < 2:
        yield work
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        yield thread.submit(work).result


def in_processes(
    work: Callable[[Item], Result], items: Sequence[Item], least: int = 2
) -> Generator[Result, None, None]:
    """`map(work, items)`, on all cores if there are `least` items and forking is safe."""
    if len(items) >= least and cores() > 1 and can_fork():
        from cpb.support.workers import Workers

        def job(index: int) -> Result:
            global _is_worker
            _is_worker = True
            return work(items[index])

        with closing(Workers(job)) as workers:
            if workers.start(min(cores(), len(items))):
                yield from workers.results(len(items))
                return
    yield from map(work, items)


def can_fork() -> bool:
    """A fork would copy the locks that other threads hold, and a daemon may have no children."""
    import multiprocessing

    is_daemon = multiprocessing.current_process().daemon
    return sys.platform == "linux" and threading.active_count() == 1 and not is_daemon
