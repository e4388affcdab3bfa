"""Finding an image's photograph, never outside the folder or project that the user named."""

from collections import Counter
from pathlib import Path, PurePosixPath

from PIL import Image, ImageOps

from cpb.data.images import Images
from cpb.support.errors import DataError

_LONGEST_SIDE = 2400
_OWN_PICTURES = Path("auto")  # as --images: those that the truth knows, as a YOLO project does


class Photographs:
    def __init__(self, folder: Path | None, images: Images) -> None:
        self._uses_own_pictures = folder == _OWN_PICTURES and images.paths is not None
        if folder is not None and not folder.is_dir() and not self._uses_own_pictures:
            if folder == _OWN_PICTURES:
                raise DataError(
                    "--images auto needs a ground truth that comes with its pictures, as a YOLO "
                    "project does. Give their folder instead."
                )
            raise DataError(f"--images {folder} is not a folder. Check the path.")
        self._folder, self._images = folder and folder.resolve(), images
        self._namesakes = Counter(images.stems)

    def path(self, image: int) -> Path | None:
        if self._folder is None:
            return None
        if self._images.paths and (own := self._images.paths[image]):
            path = Path(own).resolve()
            if path.is_file() and (self._uses_own_pictures or path.is_relative_to(self._folder)):
                return path
        name, video = self._images.names[image].replace("\\", "/"), self._images.videos[image]
        names = [f"{video}/{name}"] if video else []
        if self._namesakes[self._images.stems[image]] == 1:
            names += [name, PurePosixPath(name).name]
        elif "/" in name:  # a bare name that repeats could be another video's frame
            names.append(name)
        for option in (name + suffix for name in names for suffix in ("", ".jpg", ".png")):
            try:
                path = (self._folder / option).resolve()
                if path.is_relative_to(self._folder) and path.is_file():
                    return path
            except (OSError, ValueError, RuntimeError):  # too long, a null byte, a loop of links
                continue
        return None

    def open(self, image: int) -> tuple[Image.Image, tuple[int, int]] | None:
        """The picture, perhaps reduced, and its full size. None if it is missing or unreadable."""
        if (path := self.path(image)) is None:
            return None
        try:
            with Image.open(path, formats=["JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM"]) as file:
                if self._images.paths:  # a project's labels are drawn on the upright picture
                    ImageOps.exif_transpose(file, in_place=True)
                size = file.size
                file.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
                return file.convert("RGB"), size
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            return None
