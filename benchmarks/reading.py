"""How fast each format is read."""

import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import cv2
import h5py
import numpy as np
import pydicom
import SimpleITK as sitk
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from sonosweep import read_sweep


def time_reading(count: int = 100, rows: int = 480, cols: int = 640) -> dict[str, float]:
    """Frames read in a second, for each format: the best of three runs."""
    noise = np.random.default_rng(0).normal(size=(count, rows, cols)).astype(np.float32)
    smooth = np.array([cv2.GaussianBlur(frame, (0, 0), 1.5) for frame in noise])
    frames = (120 + 35 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)
    rates = {}
    for label, (name, write) in WRITERS.items():
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder, name), frames)
            seconds = []
            for _ in range(3):
                start = time.perf_counter()
                read_sweep(Path(folder, name))
                seconds.append(time.perf_counter() - start)
        rates[label] = count / min(seconds)
    return rates


def _itk(path: Path, frames: np.ndarray, compress: bool = False) -> None:
    sitk.WriteImage(sitk.GetImageFromArray(frames), path, compress)


def _hdf5(path: Path, frames: np.ndarray) -> None:
    with h5py.File(path, "w") as file:
        file["frames"] = frames


def _folder(path: Path, frames: np.ndarray) -> None:
    path.mkdir()
    for number, frame in enumerate(frames):
        cv2.imwrite(str(path / f"{number}.png"), frame)


def write_video(path: Path, frames: np.ndarray) -> None:
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", rate=30, options={"crf": "20", "preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:]
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        file.mux(stream.encode())


def _rf(path: Path, frames: np.ndarray) -> None:
    carrier = np.cos(1.3 * np.arange(frames.shape[1]))[:, None]
    np.save(path, (frames * (50 * carrier).astype(np.float32)).astype(np.int16))


def _dicom(path: Path, frames: np.ndarray, syntax: str = "", code: Callable | None = None) -> None:
    """With `code`, every frame is the first one, compressed."""
    cine = pydicom.Dataset()
    cine.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
    cine.set_pixel_data(frames, "RGB" if frames.ndim == 4 else "MONOCHROME2", 8)
    if code:
        cine.PixelData = encapsulate([code(frames[0])] * len(frames))
        cine["PixelData"].VR, cine.file_meta.TransferSyntaxUID = "OB", syntax
    if frames.ndim == 4 and syntax == uid.JPEGBaseline8Bit:
        cine.PhotometricInterpretation = "YBR_FULL_422"
    cine.save_as(path, enforce_file_format=True)


def _doppler(path: Path, frames: np.ndarray, **coding: object) -> None:
    screens = np.repeat(frames[..., None], 3, axis=-1)
    screens[:, 100:200, 100:300, 1:] = 0
    _dicom(path, screens, **coding)


def _pillow(kind: str, frame: np.ndarray, **options: object) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, kind, **options)
    return buffer.getvalue()


def _jpeg_ls(frame: np.ndarray) -> bytes:
    coder = av.CodecContext.create("jpegls", "w")
    (coder.height, coder.width), coder.pix_fmt = frame.shape, "gray"
    return bytes(coder.encode(av.VideoFrame.from_ndarray(frame, format="gray"))[0])


def _lossless_jpeg(frame: np.ndarray) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        sitk.WriteImage(sitk.GetImageFromArray(frame), f"{folder}/a.dcm", True, compressor="JPEG")
        return next(generate_frames(pydicom.dcmread(f"{folder}/a.dcm").PixelData))


def _rle(frame: np.ndarray) -> bytes:
    single = pydicom.Dataset()
    single.set_pixel_data(frame, "MONOCHROME2", 8)
    return pydicom.pixels.get_encoder(uid.RLELossless).encode(single)


_JPEG = {"syntax": uid.JPEGBaseline8Bit, "code": partial(_pillow, "JPEG", quality=90)}
_JPEG_2000 = {"syntax": uid.JPEG2000Lossless, "code": partial(_pillow, "JPEG2000", no_jp2=True)}
WRITERS = {
    "NRRD": ("a.nrrd", _itk),
    "NRRD, gzip": ("a.nrrd", partial(_itk, compress=True)),
    "MetaImage": ("a.mha", _itk),
    "MetaImage, zlib": ("a.mha", partial(_itk, compress=True)),
    "NIfTI, gzip": ("a.nii.gz", _itk),
    "NumPy": ("a.npy", np.save),
    "NumPy, RF": ("a.npy", _rf),
    "HDF5": ("a.h5", _hdf5),
    "TIFF": ("a.tif", _itk),
    "PNG folder": ("a", _folder),
    "MP4, H.264": ("a.mp4", write_video),
    "DICOM": ("a", _dicom),
    "DICOM, RGB with Doppler": ("a", _doppler),
    "DICOM, JPEG": ("a", partial(_dicom, **_JPEG)),
    "DICOM, colour JPEG with Doppler": ("a", partial(_doppler, **_JPEG)),
    "DICOM, RLE": ("a", partial(_dicom, syntax=uid.RLELossless, code=_rle)),
    "DICOM, lossless JPEG": ("a", partial(_dicom, syntax=uid.JPEGLosslessSV1, code=_lossless_jpeg)),
    "DICOM, JPEG-LS": ("a", partial(_dicom, syntax=uid.JPEGLSLossless, code=_jpeg_ls)),
    "DICOM, JPEG 2000": ("a", partial(_dicom, **_JPEG_2000)),
}
