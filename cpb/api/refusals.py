"""A refusal comes with what was left out, since that is often its cause."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from cpb.data.left_out import left_out_note
from cpb.support.errors import DataError

log = logging.getLogger("cpb")


@contextmanager
def noting_left_out(
    left_out: Callable[[], Mapping[str, int]], other_notes: Sequence[str] = ()
) -> Iterator[None]:
    try:
        yield
    except DataError:
        for note in filter(None, [left_out_note(left_out()), *other_notes]):
            log.warning(note)
        raise
