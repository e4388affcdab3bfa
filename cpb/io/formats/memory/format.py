"""What a kind of data in memory must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cpb.data.keys import FullImageKey, ImageKey
from cpb.io.edits import ApplyCounts, Editor
from cpb.io.listing import BoxFile, Request
from cpb.settings.reading import ReadingSettings


def memory_label(is_truth: bool) -> str:
    """What a message calls the data: the argument that it was given as."""
    return "gt (in memory)" if is_truth else "dt (in memory)"


class MemoryFormat(ABC):
    """No method changes the data that it is given."""

    suffix = ".json"  # of the files that `split` writes for it

    @abstractmethod
    def recognises(self, data: Any) -> bool: ...

    @abstractmethod
    def read(self, data: Any, request: Request, settings: ReadingSettings) -> BoxFile: ...

    @abstractmethod
    def edit(self, data: Any, editor: Editor, counts: ApplyCounts) -> Any:
        """For `apply`: data of the same kind, with the editor's changes."""

    @abstractmethod
    def save(self, detections: Any, output: Path) -> None:
        """For `apply`: write what `edit` gave as a file that cpb reads."""

    @abstractmethod
    def write_subset(
        self,
        data: Any,
        output: Path,
        images: Mapping[ImageKey, FullImageKey],
        is_truth: bool,
        settings: ReadingSettings,
    ) -> None:
        """For `split`. `images` has the keys that `read` gave, each with the truth's key."""
