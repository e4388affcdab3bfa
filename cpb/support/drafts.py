"""Drafts: hidden files that take an output's place once they are complete.

A run locks its draft while it writes. The lock ends with the process, however that ends, so a
draft without one was left by a run that was killed.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_PATTERN = ".*." + "[0-9a-f]" * 8 + ".part"
_MOST_BYTES_OF_NAME = 100  # most file systems allow 255 bytes, however few characters those are


@contextmanager
def draft_of(target: Path, durable: bool) -> Iterator[IO[bytes]]:
    """A file that replaces `target` if the block ends well, and is deleted if not."""
    draft, stream = _create_locked(target)
    try:
        with stream:
            yield stream
            stream.flush()
            if durable:
                os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            if sys.platform == "win32":  # which cannot rename an open file
                stream.close()
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def remove_abandoned_drafts(folder: Path) -> None:
    """Delete the drafts below `folder` that no live run is writing."""
    for draft in folder.rglob(_PATTERN):
        with suppress(OSError):  # it is in use, or already gone
            if sys.platform == "win32":  # which refuses to delete an open file
                draft.unlink()
            else:
                import fcntl

                with draft.open("rb") as stream:
                    fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    draft.unlink()


def _create_locked(target: Path) -> tuple[Path, IO[bytes]]:
    name = os.fsencode(target.name)[:_MOST_BYTES_OF_NAME].decode(errors="ignore")
    while True:
        draft = target.with_name(f".{name}.{os.urandom(4).hex()}.part")
        stream = draft.open("xb")
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # on a file system without locks, no draft is ever removed
                fcntl.flock(stream, fcntl.LOCK_EX)
        if draft.exists():  # another run may have removed it just before it was locked
            return draft, stream
        stream.close()
