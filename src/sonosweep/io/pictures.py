"""Sweeps as a folder of pictures, or as the pages of a TIFF, GIF or animated PNG file."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding
from sonosweep.core.sweep import Source, Sweep
from sonosweep.io.faults import DECODER_FAULTS, reading
from sonosweep.io.stack import Picture, Pictures, Request, check_limits, load, noted, with_times

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")


def read_pages(path: Path, request: Request) -> Sweep:
    """Read every page of one file. An animation's delays give the times."""
    with Image.open(path, formats=_FORMATS) as image:
        count, shape = getattr(image, "n_frames", 1), _decode(image).shape
        source = Source(format=str(image.format), numbers=request.numbers(count), count=count)
    delays_ms: dict[int, float] = {}

    def pictures(numbers: range) -> Pictures:
        with Image.open(path, formats=_FORMATS) as image:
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


def read_picture_folder(folder: Path, files: list[Path], request: Request) -> Sweep:
    """Read the one series of pictures whose names differ only in their numbers."""
    series: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        series[re.sub(r"\d+", "#", file.name.lower())].append(file)
    chosen, *others = sorted(series.values(), key=len, reverse=True)
    if others and 2 * len(others[0]) >= len(chosen):
        raise InputError(
            f"{folder} holds more than one series of pictures, such as {chosen[0].name} and "
            f"{others[0][0].name}.",
            hint="Put the frames in a folder of their own, named alike but for their numbers.",
        )
    chosen.sort(key=numeric_order)

    def pictures(numbers: range) -> Pictures:
        for file in (chosen[number] for number in numbers):
            with (
                reading(file, "a picture", DECODER_FAULTS),
                Image.open(file, "r", _FORMATS) as image,
            ):
                if getattr(image, "n_frames", 1) > 1:
                    raise InputError(f"{file} is a clip of its own.", "Give one clip at a time.")
                picture = _decode(image)
            yield picture

    numbers = request.numbers(len(chosen))
    source = Source(format="picture folder", numbers=numbers, count=len(chosen))
    sweep = load(pictures, source, next(pictures(numbers)).shape)
    findings = []
    if left := len(files) - len(chosen):
        message = f"Pictures that are not named like the frames were left out: {left}."
        findings.append(Finding("stray_pictures", message))
    steps = np.diff([(0, *numeric_order(file))[-1] for file in chosen])
    if len(steps) and np.median(steps) == 1 and (missing := int((steps[steps > 1] - 1).sum())):
        message = f"Numbers are missing from the series of pictures: {missing}."
        findings.append(Finding("missing_frames", message, "Check that every frame was copied."))
    return noted(sweep, findings)


def numeric_order(file: Path) -> tuple[float, ...]:
    """The numbers in a file's name. A name that is one decimal number is a time.

    >>> [p.name for p in sorted(map(Path, ["f10.png", "f9.png"]), key=numeric_order)]
    ['f9.png', 'f10.png']
    """
    if re.fullmatch(r"\d+\.\d+", file.stem) and file.suffix.lower() in SUFFIXES:
        return (float(file.stem),)
    return tuple(int(digits) for digits in re.findall(r"\d+", file.name))


def _decode(image: Image.Image) -> Picture:
    check_limits(1, image.size[::-1])
    if image.getexif().get(0x0112, 1) != 1:  # stored sideways or mirrored
        image = ImageOps.exif_transpose(image)
    if image.mode == "1":
        image = image.convert("L")
    plain = image.mode in ("L", "RGB", "F") or image.mode.startswith("I")
    return np.asarray(image if plain else image.convert("RGBA").convert("RGB"))
