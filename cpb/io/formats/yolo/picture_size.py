"""A picture's size, from its header alone."""

import warnings

_ORIENTATION_TAG = 0x0112
_QUARTER_TURNS = (5, 6, 7, 8)
# Of Ultralytics' formats, those that Pillow reads.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "JPEG2000", "PPM", "GIF", "AVIF")


def upright_size(path: str) -> tuple[int, int] | None:
    """Width and height after the turn that EXIF asks for. None if the picture cannot be read."""
    from PIL import Image

    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    try:
        # Pillow warns of odd EXIF and of huge pictures, and no pixel is decoded here.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=formats) as picture:
            width, height = picture.size
            # Asking a PNG without EXIF for it would decode the whole picture.
            turn = picture.getexif().get(_ORIENTATION_TAG) if "exif" in picture.info else None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return (height, width) if turn in _QUARTER_TURNS else (width, height)
