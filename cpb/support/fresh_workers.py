"""Worker processes that start afresh, for where forking is unsafe: macOS, Windows and notebooks.

`multiprocessing` would import the user's script again in each of them, and so run any script that
lacks a `__main__` guard twice. These import only what the work needs.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Worker = subprocess.Popen[bytes]

_ITEMS_AHEAD_PER_WORKER = 2
_SERVE = "from cpb.support.fresh_workers import serve; serve()"


def in_fresh_processes(
    work: Callable[[Item], Result], items: Iterable[Item], count: int
) -> Generator[Result, None, None]:
    """`map(work, items)` in `count` processes. All three must pickle, and `work` may run twice.

    Whatever a worker cannot do is done here, so an error is raised as it would be without them.
    """
    idle: SimpleQueue[Worker] = SimpleQueue()

    def run(item: Item) -> Result:
        worker = idle.get()
        try:
            answer: Result = _ask(worker, work, item)
            return answer
        except (OSError, EOFError, pickle.UnpicklingError):
            worker.kill()
            return work(item)
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(count))
        with suppress(OSError):
            for _ in range(count):
                worker = _start()
                stack.callback(_stop, worker)
                idle.put(worker)
        if idle.empty():
            yield from map(work, items)
            return
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(threads.submit(run, item))
                if len(pending) > _ITEMS_AHEAD_PER_WORKER * count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            threads.shutdown(cancel_futures=True)


def _start() -> Worker:
    if getattr(sys, "frozen", False) or not sys.executable:
        raise OSError("this program has no Python to start")
    same_imports = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _SERVE],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | same_imports,
    )


def _stop(worker: Worker) -> None:
    with suppress(OSError), worker:  # which closes its pipes and waits for it
        worker.kill()


def _ask(worker: Worker, work: Callable[[Any], Any], item: Any) -> Any:
    assert worker.stdin is not None and worker.stdout is not None
    pickle.dump((work, item), worker.stdin, pickle.HIGHEST_PROTOCOL)
    worker.stdin.flush()
    return pickle.load(worker.stdout)


def serve() -> None:
    """The life of a worker. It ends on any error, and when its parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    while True:
        work, item = pickle.load(sys.stdin.buffer)
        pickle.dump(work(item), answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()
