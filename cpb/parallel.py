"""Using every core: threads for NumPy, which releases the GIL, and processes for parsing."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

from cpb.errors import DataError

Item = TypeVar("Item")
Result = TypeVar("Result")

_BLOCK_ROWS = 1 << 14

# In a forked worker: the job that it inherited, so that only indices and results are pickled.
_job: Callable[[int], Any] | None = None


def cores() -> int:
    if _job is not None:
        return 1
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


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


def in_processes(
    work: Callable[[Item], Result], items: Sequence[Item], least: int = 2
) -> Generator[Result, None, None]:
    """`map(work, items)`, on all cores if there are `least` items and forking is safe."""
    if len(items) < least or cores() < 2 or sys.platform != "linux":
        yield from map(work, items)
        return
    import multiprocessing
    from concurrent.futures import Future
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    if threading.active_count() > 1 or multiprocessing.current_process().daemon:
        yield from map(work, items)
        return
    workers = min(cores(), len(items))
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, context, _adopt, (lambda index: work(items[index]),))
    # A short queue keeps memory flat when results come faster than the caller takes them.
    waiting: deque[Future[Result]] = deque()
    try:
        for index in range(len(items)):
            waiting.append(pool.submit(_run, index))
            if len(waiting) > 4 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenProcessPool:
        raise DataError(
            "A worker process was killed, most likely for lack of memory. Free some and run again."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _adopt(job: Callable[[int], Any]) -> None:
    global _job
    _job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    import multiprocessing

    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run(index: int) -> Any:
    assert _job is not None
    return _job(index)
