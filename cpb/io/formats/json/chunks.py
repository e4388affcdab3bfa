"""Long lists of records, cut into chunks that are parsed one at a time and on all cores.

A cut is a guess: it is made without parsing. But a chunk that starts between two records and
parses must also end between two records, so parsing the chunks in order proves every guess.
Where records are too large for guesses to hit, their ends are found by counting braces.
"""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from cpb.io.formats.json.boundaries import record_ends
from cpb.io.formats.json.decoding import raw_records
from cpb.io.formats.json.faults import FAULTS, explain_fault, is_truncation
from cpb.io.sources import Text, release
from cpb.support.errors import DataError
from cpb.support.parallel import can_fork, cores, in_processes

Result = TypeVar("Result")
Span = tuple[int, int]

CHUNK_BYTES, PIECE_BYTES = 2 << 20, 512 << 10
_LEAST_CHUNKS_FOR_PROCESSES, _LEAST_CHUNKS_FOR_FRESH_PROCESSES = 6, 32
_MOST_MISSED_CUTS_IN_A_ROW = 1
_BETWEEN_ITEMS = re.compile(rb"\}\s*,\s*\{")
BETWEEN_LINES = re.compile(rb"\}([ \t]*[\r\n]\s*)\{")


def _lines_as_array(lines: bytes | memoryview) -> bytes:
    # A JSON string cannot hold a raw line break, so this never touches a value.
    return b"[%b]" % BETWEEN_LINES.sub(b"},\n{", lines)


@dataclass(frozen=True)
class _Task(Generic[Result]):
    work: Callable[[bytes], Result]
    join: Callable[[list[Result]], Result]
    can_pickle: bool


@dataclass(frozen=True)
class Records:
    """The inside of a JSON array, or JSON Lines."""

    label: str
    text: Text
    view: memoryview
    are_lines: bool = False
    path: str = ""  # the key that the array stands under, for messages
    first_line: int = 1
    records_before: int = 0

    def map(
        self,
        work: Callable[[bytes], Result],
        join: Callable[[list[Result]], Result],
        can_pickle: bool = False,
    ) -> Iterator[Result]:
        """`work` on each chunk, as a JSON array, in order. A fault becomes a `DataError`.

        A chunk is worked on in pieces that fit the processor's cache, and `join` joins those.
        If both `can_pickle`, all cores are used also where processes cannot be forked.
        """
        done: list[Span] = []
        task = _Task(work, join, can_pickle)
        with closing(self._attempt_in_order(task)) as attempts:
            for span, result in attempts:
                if isinstance(result, Exception):
                    raise self._explained(result, span, done)
                done.append(span)
                yield result

    def attempt(self, task: _Task[Result], span: Span) -> Result | Exception:
        try:
            with suppress(*FAULTS):
                pieces = self._cut(span, PIECE_BYTES)
                return task.join([task.work(self._chunk(piece)) for piece in pieces])
            return task.work(self._chunk(span))
        except FAULTS as fault:
            return fault
        finally:
            release(self.text)

    def _attempt_all(
        self, task: _Task[Result], spans: list[Span]
    ) -> Generator[tuple[Span, Result | Exception], None, None]:
        is_worth_starting = len(spans) >= _LEAST_CHUNKS_FOR_FRESH_PROCESSES and cores() > 1
        if task.can_pickle and is_worth_starting and not can_fork():
            from cpb.support.fresh_workers import in_fresh_processes

            attempt = partial(_attempt_on_copy, task, self.are_lines)
            results = in_fresh_processes(attempt, map(self._copy, spans), cores())
        else:
            results = in_processes(partial(self.attempt, task), spans, _LEAST_CHUNKS_FOR_PROCESSES)
        with closing(results):
            yield from zip(spans, results)

    def _copy(self, span: Span) -> bytes:
        text = bytes(self.view[span[0] : span[1]])
        release(self.text)
        return text

    def _attempt_in_order(
        self, task: _Task[Result]
    ) -> Generator[tuple[Span, Result | Exception], None, None]:
        """Each chunk with its result. A chunk that a wrong guess cut short is done again."""
        end = len(self.view)
        with closing(self._attempt_all(task, self._guess_chunks())) as attempts:
            for span, result in attempts:
                if is_truncation(result) and span[1] < end:  # most wrong guesses come alone
                    next_span, _ = next(attempts)
                    span = (span[0], next_span[1])
                    result = self.attempt(task, span)
                if is_truncation(result) and span[1] < end:
                    break
                yield span, result
            else:
                return
        yield from self._attempt_all(task, self._cut_exactly((span[0], end)))

    def _guess_chunks(self) -> list[Span]:
        chunks = []
        for start, end in self._cut((0, len(self.view)), CHUNK_BYTES):
            is_too_long = end - start > (_MOST_MISSED_CUTS_IN_A_ROW + 2) * CHUNK_BYTES
            chunks += self._cut_exactly((start, end)) if is_too_long else [(start, end)]
        return chunks

    def _cut_exactly(self, span: Span) -> list[Span]:
        (start, end), spans = span, []
        between = BETWEEN_LINES if self.are_lines else _BETWEEN_ITEMS
        for ends in record_ends(self.view, *span):
            late_enough = ends[ends >= start + CHUNK_BYTES]
            if len(late_enough) and (cut := between.match(self.view, int(late_enough[0]), end)):
                spans.append((start, cut.start() + 1))
                start = cut.end() - 1
            release(self.text)
        return [*spans, (start, end)]

    def _explained(self, fault: Exception, span: Span, earlier: list[Span]) -> DataError:
        records = self.records_before + sum(len(raw_records(self._chunk(s))) for s in earlier)
        line = self.first_line + self._line_breaks_before(span[0])
        return explain_fault(fault, self.label, self._chunk(span), self.path, records, line)

    def _chunk(self, span: Span) -> bytes:
        part = self.view[span[0] : span[1]]
        return _lines_as_array(part) if self.are_lines else b"".join((b"[", part, b"]"))

    def _line_breaks_before(self, end: int) -> int:
        starts = range(0, end, CHUNK_BYTES)
        return sum(bytes(self.view[at : min(at + CHUNK_BYTES, end)]).count(b"\n") for at in starts)

    def _cut(self, span: Span, size: int) -> list[Span]:
        (start, end), spans = span, []
        for guess in range(start + size, end - size // 2, size):
            cut = self._cut_near(guess, size // 16)
            if cut and start <= cut.start() and cut.end() < end:
                spans.append((start, cut.start() + 1))
                start = cut.end() - 1
            if size == CHUNK_BYTES:
                release(self.text)
        return [*spans, (start, end)]

    def _cut_near(self, position: int, reach: int) -> re.Match[bytes] | None:
        if self.are_lines:
            return BETWEEN_LINES.search(self.view, position, position + 16 * reach)
        # Records end where the fewest braces are open.
        window = np.frombuffer(self.view[position : position + reach], np.uint8)
        braces = np.flatnonzero((window == ord("{")) | (window == ord("}")))
        if not len(braces):
            return None
        depth = np.cumsum(np.where(window[braces] == ord("{"), 1, -1))
        return _BETWEEN_ITEMS.match(self.view, position + int(braces[depth.argmin()]))


def _attempt_on_copy(task: _Task[Result], are_lines: bool, text: bytes) -> Result | Exception:
    return Records("", text, memoryview(text), are_lines).attempt(task, (0, len(text)))
