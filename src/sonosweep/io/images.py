"""Pictures, volumes and DICOM series, to and from `Image`."""

import gzip
import math
import zlib
from collections.abc import Mapping
from os import SEEK_END, PathLike
from pathlib import Path
from types import MappingProxyType
from typing import TypeAlias

import numpy as np
import PIL.Image
import SimpleITK as sitk

from sonosweep.core.errors import InputError
from sonosweep.core.image import Image

ImageSource: TypeAlias = str | PathLike[str] | sitk.Image | Image

MAX_VALUES = 500_000_000
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
VOLUME_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")
_FORMATS = "Give NIfTI, NRRD, MetaImage, PNG, JPEG, TIFF or a folder of DICOM slices."
_UNREADABLE = (RuntimeError, OSError, EOFError, zlib.error, PIL.Image.DecompressionBombError)
_SLICE_TOLERANCE = 0.1  # of the step between slices


def read_image(source: ImageSource, *, most_values: int = MAX_VALUES) -> Image:
    """Read a file, a folder of DICOM slices or a SimpleITK image. Colour becomes grey.

    PNG, JPEG and TIFF pixels have size 1, since a print resolution is not a physical size.
    A file of more than `most_values` is refused before it is read.
    """
    if isinstance(source, Image):
        return source
    if isinstance(source, sitk.Image):
        return _from_sitk(source)
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"An image is a path, a SimpleITK image or an Image; got {type(source).__name__}.",
            hint="Wrap an array as sonosweep.Image(array, world_from_index).",
        )
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist.", hint="Check the path.")
    try:
        image = _read_series(path) if path.is_dir() else _read_file(path, most_values)
    except _UNREADABLE as error:
        raise InputError(f"{path} is damaged, cut short or not an image.", hint=_FORMATS) from error
    return Image(image.array, np.eye(image.array.ndim + 1)) if is_picture(path) else image


def is_picture(source: ImageSource) -> bool:
    """Whether the source is a file of a kind that records no physical pixel size."""
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() in PICTURE_SUFFIXES


def write_image(
    image: Image, path: str | PathLike[str], metadata: Mapping[str, str] = MappingProxyType({})
) -> None:
    """Write NRRD, NIfTI or MetaImage, by suffix.

    Of `metadata`, NIfTI keeps only `ITK_FileNotes`, as its `descrip` field.
    """
    if not Path(path).name.endswith(VOLUME_SUFFIXES):
        raise InputError(
            f"Cannot write an image as {Path(path).name}.",
            hint=f"End the name with one of {', '.join(VOLUME_SUFFIXES)}.",
        )
    converted = to_sitk(image)
    for key, value in metadata.items():
        converted.SetMetaData(key, value)
    try:
        sitk.WriteImage(converted, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise InputError(
            f"Cannot write {path}.", hint="Free some space or choose another output."
        ) from error


def to_sitk(image: Image) -> sitk.Image:
    """The same values and geometry as a SimpleITK image."""
    array = image.array.astype(np.uint8) if image.array.dtype == bool else image.array
    converted = sitk.GetImageFromArray(array, isVector=False)
    converted.SetSpacing(image.spacing_mm.tolist())
    converted.SetOrigin(image.world_from_index[:-1, -1].tolist())
    converted.SetDirection((image.world_from_index[:-1, :-1] / image.spacing_mm).ravel().tolist())
    return converted


def _from_sitk(image: sitk.Image) -> Image:
    if image.GetDimension() == 4 and image.GetSize()[3] == 1:
        image = image[:, :, :, 0]
    if (size := image.GetDimension()) not in (2, 3):
        raise InputError(
            f"The image has {size} dimensions, of size {image.GetSize()}.",
            hint="Save one picture or one volume of it.",
        )
    array, channels = sitk.GetArrayFromImage(image), image.GetNumberOfComponentsPerPixel()
    if channels > 4 or array.dtype.kind == "c":
        raise InputError(
            "The image's pixels are neither grey nor colour.", hint="Save one channel of it."
        )
    if channels == 2:  # grey and opacity
        array = array[..., 0]
    elif channels > 2:
        array = (array[..., 0].astype(np.float32) + array[..., 1] + array[..., 2]) / 3
    matrix = np.eye(size + 1)
    matrix[:-1, :-1] = np.reshape(image.GetDirection(), (size, size)) * image.GetSpacing()
    matrix[:-1, -1] = image.GetOrigin()
    return Image(array, matrix)


def _read_header(
    path: Path, copies: int = 1, most_values: int = MAX_VALUES
) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if (
        count := math.prod(reader.GetSize()) * reader.GetNumberOfComponents() * copies
    ) > most_values:
        raise InputError(
            f"{path} holds {count:,} values; the limit is {most_values:,}.",
            hint="Crop it, or save it with larger voxels.",
        )
    return reader


def _read_file(path: Path, most_values: int = MAX_VALUES) -> Image:
    reader = _read_header(path, most_values=most_values)
    _require_whole(path, reader)
    return _from_sitk(reader.Execute())


def _require_whole(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK fills in what is missing from a NIfTI or JPEG file without an error."""
    name = path.name.lower()
    if name.endswith((".jpg", ".jpeg")):
        with PIL.Image.open(path) as picture:
            picture.load()
    elif name.endswith((".nii", ".nii.gz")):
        offset, bits = (float(reader.GetMetaData(key)) for key in ("vox_offset", "bitpix"))
        with gzip.open(path) if name.endswith(".gz") else path.open("rb") as stream:
            if stream.seek(0, SEEK_END) < offset + math.prod(reader.GetSize()) * bits / 8:
                raise EOFError


def _read_series(folder: Path) -> Image:
    series = sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder))
    if len(series) != 1:
        raise InputError(
            f"{folder} holds {len(series)} DICOM series.",
            hint="Give a folder with the slices of one series.",
        )
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), series[0])
    if len(names) == 1:
        return _read_file(Path(names[0]))
    origins = np.array([_read_header(Path(name), len(names)).GetOrigin() for name in names])
    step = (origins[-1] - origins[0]) / (len(names) - 1)
    strays = np.linalg.norm(np.diff(origins, axis=0) - step, axis=1)
    if strays.max() >= _SLICE_TOLERANCE * np.linalg.norm(step):
        raise InputError(
            f"The slices in {folder} are not evenly spaced: some are missing or repeated.",
            hint="Export the whole series again, with one slice at each position.",
        )
    image = _from_sitk(sitk.ReadImage(names))
    image.world_from_index[:3, 2] = step  # ITK squares up the stack of a tilted gantry
    return image
