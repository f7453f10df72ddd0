"""Sweeps as a folder of pictures, or as the pages of a TIFF, GIF or animated PNG file."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from sonosweep.core.errors import InputError
from sonosweep.core.sweep import Source, Sweep
from sonosweep.core.threads import streamed
from sonosweep.io.errors import DECODER_FAULTS, reading, unsupported
from sonosweep.io.sweeps.loading import (
    MAX_FRAME_PIXELS,
    Picture,
    Pictures,
    ReadOptions,
    check_limits,
    load,
    noted,
    with_times,
)
from sonosweep.io.sweeps.series import clip_of_its_own, one_series

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")


def read_pages(path: Path, options: ReadOptions) -> Sweep:
    """Read every page of one file. An animation's delays give the times."""
    with _open(path) as image:
        count, shape = getattr(image, "n_frames", 1), _decode(image).shape
        source = Source(format=str(image.format), numbers=options.numbers(count), count=count)
    delays_ms: dict[int, float] = {}

    def pictures(numbers: range) -> Pictures:
        with _open(path) as image:
            for number in range(numbers[-1] + 1):
                image.seek(number)
                if number in numbers:
                    yield _decode(image)
                delays_ms[number] = image.info.get("duration", 0)

    sweep = load(pictures, source, shape)
    if not any(delays_ms.values()):
        return sweep
    delays_s = [delays_ms.get(number, 0) / 1000 for number in range(count)]
    return with_times(sweep, np.cumsum([0, *delays_s])[source.numbers])


def read_picture_folder(folder: Path, files: list[Path], options: ReadOptions) -> Sweep:
    """Read the one series of pictures whose names differ only in their numbers."""
    chosen, findings = one_series(folder, files)

    def picture(number: int) -> Picture:
        with reading(file := chosen[number], "a picture", DECODER_FAULTS), _open(file) as image:
            if getattr(image, "n_frames", 1) > 1:
                raise clip_of_its_own(file)
            return _decode(image)

    numbers = options.numbers(len(chosen))
    source = Source(format="picture folder", numbers=numbers, count=len(chosen))
    return noted(load(partial(streamed, picture), source, picture(numbers[0]).shape), findings)


def _open(path: Path) -> Image.Image:
    try:
        return Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} is over the limit of {MAX_FRAME_PIXELS:,} pixels for a frame.",
            hint="Export the clip at the scanner's own resolution.",
        ) from error
    except UnidentifiedImageError as error:
        if _is_whole_tiff(path):
            hint = "Save it as 8-bit or 16-bit TIFF, uncompressed or with LZW."
            raise unsupported(path, "a rare pixel type or compression", hint) from error
        raise


def _is_whole_tiff(path: Path) -> bool:
    """Whether the tags of a first page are there. Pillow rejects odd and broken files alike."""
    with path.open("rb") as file:
        start = file.read(16)
        if start[:4] not in TiffImagePlugin.PREFIXES:
            return False
        tags = TiffImagePlugin.ImageFileDirectory_v2(start if b"+" in start[2:4] else start[:8])
        file.seek(tags.next)
        tags.load(file)
    return TiffImagePlugin.STRIPBYTECOUNTS in tags or TiffImagePlugin.TILEBYTECOUNTS in tags


def _decode(image: Image.Image) -> Picture:
    check_limits(1, image.size[::-1])
    if image.getexif().get(0x0112, 1) != 1:  # stored sideways or mirrored
        image = ImageOps.exif_transpose(image)
    if image.mode == "1":
        image = image.convert("L")
    plain = image.mode in ("L", "RGB", "F") or image.mode.startswith("I")
    return np.asarray(image if plain else image.convert("RGBA").convert("RGB"))
