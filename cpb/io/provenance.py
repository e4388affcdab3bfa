"""Recording the inputs that margins come from."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path

from cpb import __version__
from cpb.conformal.pictures import PictureSizes
from cpb.conformal.provenance import InputFile, Provenance
from cpb.data.dataset import Dataset
from cpb.io.formats.format import Location
from cpb.io.formats.registry import format_of
from cpb.io.formats.yolo.format import YoloProject
from cpb.io.formats.yolo.project import Project, open_project
from cpb.io.inputs import Input, can_read_again, digest_of, path_of
from cpb.support import files
from cpb.support.parallel import in_background


@contextmanager
def recording_provenance(
    inputs: Mapping[str, Input], data: Dataset
) -> Iterator[Callable[[float], Provenance]]:
    """Hashes the inputs while the block runs. Gives the provenance for a score threshold.

    `inputs` are by role, and None is skipped. Enter the block after `data` is read from them:
    while this thread runs, parsing cannot fork onto other cores.
    """
    named = [(role, given) for role, given in inputs.items() if given is not None]
    with in_background(lambda: [file for one in named for file in _identify_input(*one)]) as wait:
        yield lambda threshold: Provenance(
            __version__,
            wait(),
            len(data.images),
            len(data.objects),
            int((data.detections.scores >= threshold).sum()),
            PictureSizes.of(data.images.sizes),
        )


def _identify_input(role: str, given: Input) -> list[InputFile]:
    path = path_of(given)
    if path is None or not can_read_again(path):
        return [InputFile(role, None, None)]
    # A file's name may be any bytes, and JSON takes only Unicode.
    name = (path.name or ".").encode(errors="backslashreplace").decode()
    location = Location(path, is_truth=True)
    if role != "ground truth" or not isinstance(format_of(location), YoloProject):
        return [InputFile(role, name, digest_of(path))]
    # A data.yaml, or a folder of pictures, stays the same when the labels that it leads to change.
    labels = InputFile("label files", name, _digest_of_labels(open_project(location)))
    return [InputFile(role, name, digest_of(path)), labels] if path.is_file() else [labels]


def _digest_of_labels(project: Project) -> str:
    """The SHA-256 of a line for each label file: its own digest, and its image's name."""
    lines = "".join(
        f"{files.digest(Path(sample.labels))}  {name}\n"
        for name, sample in sorted(zip(project.image_names, project.samples), key=itemgetter(0))
        if sample.labels
    )
    return hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()
