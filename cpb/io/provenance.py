"""Recording the inputs that margins come from."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from cpb import __version__
from cpb.conformal.pictures import PictureSizes
from cpb.conformal.provenance import InputFile, Provenance
from cpb.data.dataset import Dataset
from cpb.io.inputs import Input, can_read_again, digest_of, path_of


@contextmanager
def recording_provenance(
    inputs: Mapping[str, Input], data: Dataset
) -> Iterator[Callable[[float], Provenance]]:
    """Hashes the inputs while the block runs. Gives the provenance for a score threshold.

    `inputs` are by role, and None is skipped. Enter the block after `data` is read from them:
    while this thread runs, parsing cannot fork onto other cores.
    """
    with ThreadPoolExecutor(1) as thread:
        pending = [
            thread.submit(_identify_input, role, given)
            for role, given in inputs.items()
            if given is not None
        ]
        yield lambda threshold: Provenance(
            __version__,
            [one.result() for one in pending],
            len(data.images),
            len(data.objects),
            int((data.detections.scores >= threshold).sum()),
            PictureSizes.of(data.images.sizes),
        )


def _identify_input(role: str, given: Input) -> InputFile:
    path = path_of(given)
    if path is None or not can_read_again(path):
        return InputFile(role, None, None)
    name = path.name or "."
    # A file's name may be any bytes, and JSON takes only Unicode.
    return InputFile(role, name.encode(errors="backslashreplace").decode(), digest_of(path))
