"""Forked worker processes, any of which may die at any moment without hanging the run.

The pools of the standard library and of loky send all answers through one pipe. If a worker is
killed halfway through an answer, they wait for the rest of it for ever. Here each worker has a pipe
of its own, which ends when the worker does.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Generic, TypeVar

from cpb.support.errors import DataError

Result = TypeVar("Result")

_PROTOCOL = 5  # of pickle: the first that does not copy each array once more
_TASK_BYTES = 8  # a pipe hands so few bytes to one reader whole, so the workers need no lock
_TASKS_AHEAD_PER_WORKER = 4  # keeps memory flat when the caller is slower than the workers
_ANSWER_PIPE_BYTES = 1 << 20  # lets a worker move on while the parent is busy


class Workers(Generic[Result]):
    """Processes that inherit `job`, so that only task numbers and results travel between them."""

    def __init__(self, job: Callable[[int], Result]) -> None:
        self._job = job
        self._task_reader, self._task_writer = os.pipe()
        self._processes: dict[Connection, BaseProcess] = {}

    def start(self, count: int) -> int:
        """Start `count` workers, or as many as the system allows. Returns how many run."""
        stop_signals = {signal.SIGINT, signal.SIGTERM}
        # A worker must not be signalled before it has set its own handlers.
        blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
        try:
            with suppress(OSError):
                for _ in range(count):
                    self._start_worker()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)
        return len(self._processes)

    def results(self, tasks: int) -> Iterator[Result]:
        """`job(0)` to `job(tasks - 1)` in order. A job's exception is raised in its turn."""
        answers: dict[int, tuple[Any, Exception | None]] = {}
        sent, ahead = 0, _TASKS_AHEAD_PER_WORKER * len(self._processes)
        for task in range(tasks):
            while sent < min(task + ahead, tasks):
                os.write(self._task_writer, sent.to_bytes(_TASK_BYTES))
                sent += 1
            while task not in answers:
                answers |= self._receive_answers()
            result, error = answers.pop(task)
            if error is not None:
                raise error
            yield result

    def close(self) -> None:
        for process in self._processes.values():
            process.terminate()
        self._close_parent_ends()
        os.close(self._task_reader)
        for process in self._processes.values():
            process.join()

    def _start_worker(self) -> None:
        import fcntl

        reader, writer = multiprocessing.Pipe(duplex=False)
        with writer:  # from here on the worker holds the only copy
            if sys.platform == "linux":
                with suppress(OSError):
                    fcntl.fcntl(writer.fileno(), fcntl.F_SETPIPE_SZ, _ANSWER_PIPE_BYTES)
            fork = multiprocessing.get_context("fork")
            process = fork.Process(target=self._serve, args=(reader, writer), daemon=True)
            process.start()
        self._processes[reader] = process

    def _receive_answers(self) -> dict[int, tuple[Any, Exception | None]]:
        ready = wait(list(self._processes))
        try:
            return dict(pipe.recv() for pipe in self._processes if pipe in ready)
        except (EOFError, OSError):
            raise DataError(
                "A worker process was killed, most likely for lack of memory. "
                "Free some and run again."
            ) from None

    def _close_parent_ends(self) -> None:
        os.close(self._task_writer)
        for pipe in self._processes:
            pipe.close()

    def _serve(self, reader: Connection, writer: Connection) -> None:
        """The life of a worker."""
        try:
            reader.close()
            self._close_parent_ends()
            with suppress(RuntimeError):  # with no thread to spare, it ends after its task instead
                threading.Thread(target=_exit_with_parent, daemon=True).start()
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # unwinding removes drafts
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            while message := os.read(self._task_reader, _TASK_BYTES):
                task = int.from_bytes(message)
                try:
                    writer.send_bytes(pickle.dumps((task, (self._job(task), None)), _PROTOCOL))
                except Exception as error:
                    error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                    writer.send((task, (None, error)))
        finally:
            os._exit(0)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
