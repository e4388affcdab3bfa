"""Finding for certain where the records of a JSON text end, by counting all of its braces.

This reads every byte, so it serves only the files in which `chunks` cannot guess the ends.
"""

from collections.abc import Iterator

import numpy as np

from cpb.support.arrays import Ints

_BLOCK_BYTES = 1 << 20


def record_ends(view: memoryview, start: int, end: int) -> Iterator[Ints]:
    """The positions of the braces that close records, a block at a time. `start` is in none."""
    depth, quotes_before, is_escaped = 0, 0, False
    for position in range(start, end, _BLOCK_BYTES):
        block = bytes(view[position : min(position + _BLOCK_BYTES, end)])
        if is_escaped:  # the block before ended with a backslash
            block = b"_" + block[1:]
        if b"\\" in block:
            block = block.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        is_escaped = block.endswith(b"\\")
        characters = np.frombuffer(block, np.uint8)
        quotes = np.flatnonzero(characters == ord('"'))
        braces = np.flatnonzero((characters == ord("{")) | (characters == ord("}")))
        braces = braces[(quotes_before + np.searchsorted(quotes, braces)) % 2 == 0]  # not in text
        steps = np.where(characters[braces] == ord("{"), 1, -1)
        yield position + braces[depth + np.cumsum(steps) == 0]
        depth, quotes_before = depth + int(steps.sum()), quotes_before + len(quotes)
