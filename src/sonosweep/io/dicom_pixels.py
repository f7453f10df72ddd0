"""The frames of a DICOM file as a viewer shows them, one at a time."""

import io
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import TypeVar

import numpy as np
import pydicom
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, convert_color_space
from pydicom.pixels.utils import iter_pixels

from sonosweep.core.arrays import Bytes
from sonosweep.core.errors import InputError
from sonosweep.core.threads import streamed
from sonosweep.io.faults import cut_short
from sonosweep.io.stack import Picture, Pictures

T = TypeVar("T")

_PIXEL_TAGS = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit")
_FOR_GDCM = (uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)
_JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000)  # Pillow decodes these too, but holds the GIL


def frame_count(tags: Dataset) -> int:
    """The frames that a file declares."""
    return int(tags.get("NumberOfFrames") or 1)


def dicom_pictures(path: Path, tags: Dataset, numbers: range) -> Pictures:
    """The chosen frames as grey or RGB, with any palette or inversion applied."""
    colours = tags.get("PhotometricInterpretation")
    palette = _palette(tags) if colours == "PALETTE COLOR" else None
    done = 0
    for done, picture in enumerate(_stored(path, tags, numbers), start=1):  # noqa: B007
        if palette is not None:
            yield palette.take(picture, axis=0, mode="clip")
        elif colours == "MONOCHROME1":
            yield ~picture if picture.dtype.kind == "i" else (1 << tags.BitsStored) - 1 - picture
        else:
            yield picture
    if done < len(numbers):
        raise cut_short(path, numbers[done], frame_count(tags))


def coded_frames(path: Path, count: int) -> Iterator[bytes]:
    """The compressed data of each frame."""
    with path.open("rb") as file:
        pydicom.dcmread(file, stop_before_pixels=True, force=True)
        file.seek(12, 1)  # the tag, type and length of Pixel Data
        yield from generate_frames(file, number_of_frames=count)


def _stored(path: Path, tags: Dataset, numbers: range) -> Iterator[Picture]:
    syntax = tags.file_meta.get("TransferSyntaxUID")
    if syntax is None or syntax == uid.DeflatedExplicitVRLittleEndian or not tags.preamble:
        whole = pydicom.dcmread(path, force=True)  # pydicom streams neither of these
        whole.file_meta.TransferSyntaxUID = syntax or uid.ImplicitVRLittleEndian
        return iter_pixels(whole, indices=numbers)
    if not syntax.is_transfer_syntax or not (
        syntax in _FOR_GDCM or get_decoder(syntax).is_available
    ):
        raise InputError(
            f"{path} is compressed as {syntax.name}, which cannot be read.",
            hint="Export it uncompressed, or as JPEG or RLE.",
        )
    coded = _chosen(coded_frames(path, frame_count(tags)), numbers)
    if (
        syntax in _FOR_GDCM
        or (syntax == uid.JPEGExtended12Bit and tags.BitsStored > 8)
        or (syntax in _JPEG_2000 and tags.BitsStored == tags.BitsAllocated == 8)
    ):
        # Without its end marker, GDCM would make up the rest of a frame.
        whole_frames = takewhile(lambda data: b"\xff\xd9" in data[-16:], coded)
        return streamed(partial(_through_gdcm, tags), whole_frames)
    if syntax == uid.JPEGBaseline8Bit and tags.PhotometricInterpretation.startswith("YBR"):
        # The commonest cine. The JPEG library makes RGB of it much faster than pydicom does.
        return streamed(_from_jpeg, coded)
    if not syntax.is_compressed:
        return iter_pixels(path, indices=numbers)
    return _chosen(iter_pixels(path), numbers)


def _chosen(frames: Iterator[T], numbers: range) -> Iterator[T]:
    """In one pass: without an offset table, asking for a frame would search from the start."""
    return islice(frames, numbers[0], numbers[-1] + 1, numbers.step)


def _from_jpeg(data: bytes) -> Picture:
    return np.asarray(Image.open(io.BytesIO(data), formats=["JPEG"]))


def _through_gdcm(tags: Dataset, data: bytes) -> Picture:
    """Decode with the GDCM inside SimpleITK, which reads only whole files: so, a file a frame."""
    import SimpleITK as sitk

    single = Dataset()
    single.ensure_file_meta()
    single.file_meta.TransferSyntaxUID = tags.file_meta.TransferSyntaxUID
    single.SOPClassUID, single.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2"
    for name in (*_PIXEL_TAGS, "PixelRepresentation"):
        setattr(single, name, tags.get(name))
    single.PhotometricInterpretation = "MONOCHROME2"  # so that GDCM converts nothing
    if tags.SamplesPerPixel == 3:
        single.PhotometricInterpretation, single.PlanarConfiguration = "RGB", 0
    single.PixelData = encapsulate([data])
    with tempfile.TemporaryDirectory() as scratch:
        single.save_as(Path(scratch, "frame"), enforce_file_format=True)
        image = sitk.ReadImage(Path(scratch, "frame"), imageIO="GDCMImageIO")
    picture: Picture = sitk.GetArrayFromImage(image)[0]
    is_ybr = tags.PhotometricInterpretation.startswith("YBR_FULL")  # the decoder undoes RCT and ICT
    return convert_color_space(picture, "YBR_FULL", "RGB") if is_ybr else picture


def _palette(tags: Dataset) -> Bytes:
    indices = np.arange(1 << min(tags.BitsAllocated, 16), dtype=f"u{tags.BitsAllocated // 8}")
    colours = apply_color_lut(indices, tags)[:, :3]
    return np.asarray(colours >> 8 if colours.max() > 255 else colours, np.uint8)
