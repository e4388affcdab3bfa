"""A refusal comes with what was left out, since that is often its cause."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from cpb.data.left_out import left_out_note
from cpb.support.errors import DataError

log = logging.getLogger("cpb")


@contextmanager
def noting_left_out(left_out: Mapping[str, int]) -> Iterator[None]:
    try:
        yield
    except DataError:
        if note := left_out_note(left_out):
            log.warning(note)
        raise
