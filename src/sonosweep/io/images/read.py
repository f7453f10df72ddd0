"""Pictures, volumes and DICOM series, as an `Image`."""

from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import PIL.Image
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray

from sonosweep.core.arguments import PathName, checked
from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.image import Image
from sonosweep.io.containers.stored import SPACE, Stored
from sonosweep.io.images.itk import from_sitk, grey_values, read_with_itk
from sonosweep.io.images.opening import open_stored, reading_whole
from sonosweep.io.sweeps.detect import format_of

ImageSource: TypeAlias = PathName | sitk.Image | Image | NDArray[Any]

MAX_VALUES = 500_000_000


@checked
def read_image(
    source: ImageSource, *, spacing_mm: ArrayLike | None = None, most_values: int = MAX_VALUES
) -> Image:
    """Read a picture or a volume. Colour becomes grey.

    Parameters
    ----------
    source
        A file, a folder of DICOM slices, a SimpleITK image or an array.
    spacing_mm
        The pixel size (x, y[, z]) or one number, in place of the source's. Without it, a source
        that records none is refused, except that a PNG, JPEG or TIFF picture or a 2D array has
        pixels of size 1.
    most_values
        A file of more values is refused before it is read.

    Returns
    -------
    Image

    Raises
    ------
    InputError
        If the source cannot be read, is too large or lacks its size.

    Examples
    --------
    >>> read_image(np.zeros((5, 20, 30)), spacing_mm=(0.5, 0.5, 2))
    <Image: 30 x 20 x 5 voxels of 0.5 x 0.5 x 2 mm>
    """
    image, has_size = read_pixels(source, spacing_mm, most_values)
    if not has_size and isinstance(source, str | PathLike):
        path = Path(source)
        if image.array.ndim == 3 or format_of(path) != "a picture":
            raise InputError(
                f"{path} does not record its pixel size, or the distance between its frames.",
                hint="Save it with its size, or give that to read_image as spacing_mm=. "
                "Make a volume of a clip with `sonosweep reconstruct`.",
            )
    if not has_size and image.ndim == 3:
        raise InputError(
            "A 3D array does not say how large its voxels are.",
            hint="Give it as sonosweep.read_image(array, spacing_mm=(x, y, z)).",
        )
    return image


def read_pixels(
    source: ImageSource, spacing_mm: ArrayLike | None = None, most_values: int = MAX_VALUES
) -> tuple[Image, bool]:
    """As `read_image`, and whether the size is known. If not, the image is measured in pixels."""
    if isinstance(source, str | PathLike):
        image, has_size = _read_path(Path(source), most_values)
    elif isinstance(source, Image | sitk.Image):
        image, has_size = source if isinstance(source, Image) else from_sitk(source), True
    else:
        image, has_size = _from_array(source), False
    if spacing_mm is None:
        return image, has_size
    given = np.ravel(np.asarray(spacing_mm, float))
    sizes = np.array([require_positive(size, "Pixel size") for size in given])
    if len(sizes) == 2 and image.array.shape[:-2] == (1,):  # a slice needs no thickness
        sizes = np.append(sizes, sizes.min())
    if len(sizes) not in (1, image.array.ndim):
        raise InputError(f"The pixel size is one number or {image.array.ndim}; got {len(sizes)}.")
    keeps_shape = len(sizes) == 1 and not has_size
    factors = np.repeat(sizes, image.array.ndim) if keeps_shape else sizes / image.spacing_mm
    return replace(image, world_from_index=image.world_from_index * np.append(factors, 1)), True


def _from_array(array: object) -> Image:
    if not isinstance(array, np.ndarray):
        kind = type(array).__name__
        raise InputError(
            f"An image is a path, an array, an Image or a SimpleITK image; got {kind}."
        )
    is_colour = array.ndim == 3 and array.shape[-1] in (3, 4)
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "buif":
        raise InputError(
            "An image is real numbers of shape (y, x), (y, x, 3) or (z, y, x); "
            f"got {array.dtype} {array.shape}."
        )
    values = grey_values(array) if is_colour else array
    if values.dtype in (bool, np.float16):  # ITK has neither
        values = values.astype(np.float32)
    return Image(values, np.eye(values.ndim + 1))


def _read_path(path: Path, most_values: int) -> tuple[Image, bool]:
    with reading_whole(path, "an image"):
        if stored := open_stored(path):
            return _from_stored(stored, most_values)
        if path.is_dir() or (kind := format_of(path)) == "DICOM":
            from sonosweep.io.dicom.image import read_dicom_image

            return read_dicom_image(path, most_values)
        if kind != "a picture":
            return read_with_itk([path], most_values), True
        with suppress(PIL.UnidentifiedImageError), PIL.Image.open(path) as picture:
            picture.load()  # ITK fills in what is missing from a JPEG file
        array = read_with_itk([path], most_values).array
        return Image(array, np.eye(array.ndim + 1)), False


def _from_stored(stored: Stored, most_values: int) -> tuple[Image, bool]:
    items, slices, rows, cols, _ = stored.shape
    if items > 1 and slices > 1:
        raise InputError(f"{stored.path} holds {items} volumes.", hint="Save one volume of it.")
    array = grey_values(stored.read(most_values)).reshape(items * slices, rows, cols)
    matrix = stored.world_from_index if items == 1 else None  # a sequence has no step in space
    has_size, matrix = matrix is not None, np.eye(4) if matrix is None else matrix
    if items == 1 and stored.roles.count(SPACE) == 2 and not matrix[2, :2].any():
        array, matrix = array[0], matrix[np.ix_([0, 1, 3], [0, 1, 3])]
    return Image(array, matrix, metadata=stored.metadata), has_size
