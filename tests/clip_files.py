"""Small clips, written by other people's libraries, for the tests of reading."""

import io
from fractions import Fraction

import av
import cv2
import numpy as np
import pydicom
import SimpleITK as sitk
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from scipy.spatial.transform import Rotation

PATIENT, PATIENT_ID = "Quillfeather^Ada", "MRN-5512093"


def texture(count=6, rows=48, cols=64, seed=0):
    """Frames of smooth noise that all differ."""
    noise = np.random.default_rng(seed).normal(size=(count, rows, cols))
    smooth = np.array([cv2.GaussianBlur(frame, (0, 0), 1.2) for frame in noise])
    return (120 + 40 * smooth / smooth.std()).clip(1, 255).astype(np.uint8)


def hand_poses(count=6):
    """A sweep that moves along and turns about every axis."""
    steps = np.arange(count)[:, None]
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec([20, -35, 50] + steps * [1, 0.5, -1], True).as_matrix()
    poses[:, :3, 3] = [61.5, -27.25, 140] + steps * [0.125, -0.25, 0.5]
    return poses


def write_itk(path, frames, spacing=(0.1, 0.2), compress=False):
    image = sitk.GetImageFromArray(frames, isVector=frames.ndim == 4)
    image.SetSpacing((*spacing, 1.0))
    sitk.WriteImage(image, path, compress)
    return path


def write_plus(path, frames, fields=(), **by_frame):
    """A PLUS sequence. Each keyword has a value for every frame."""
    lines = ["ObjectType = Image", "NDims = 3", "DimSize = {2} {1} {0}".format(*frames.shape)]
    lines += [f"ElementType = {'MET_UCHAR' if frames.dtype == np.uint8 else 'MET_SHORT'}", *fields]
    for name, values in by_frame.items():
        for number, value in enumerate(values):
            lines.append(f"Seq_Frame{number:04d}_{name} = {' '.join(map(str, np.ravel(value)))}")
    path.write_bytes("\n".join([*lines, "ElementDataFile = LOCAL\n"]).encode() + frames.tobytes())
    return path


def write_xml(path, image_to_probe, more=""):
    matrix = " ".join(map(str, image_to_probe.flat))
    path.write_text(
        "<PlusConfiguration><CoordinateDefinitions>"
        f'<Transform From="Image" To="Probe" Matrix="{matrix}"/>'
        f"</CoordinateDefinitions>{more}</PlusConfiguration>"
    )
    return path


def write_video(
    path, frames, codec="libx264", times_ms=None, rotation=0, mirrored=False, aspect=1, **container
):
    """A player turns the frames anticlockwise by `rotation` degrees, and then mirrors them."""
    with av.open(path, "w", **container) as file:
        stream = file.add_stream(codec, rate=25, options={"crf": "8"} if codec == "libx264" else {})
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.bit_rate = 0 if codec == "libx264" else 4_000_000
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        if times_ms is not None:
            stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        for number, pixels in enumerate(frames):
            kind = "gray" if pixels.ndim == 2 else "rgb24"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format=kind)
            if times_ms is not None:
                frame.pts, frame.time_base = times_ms[number], Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def region(box, cm=(0.01, 0.02), spatial_format=1, data_type=1, units=3):
    """An item of Sequence of Ultrasound Regions; the box's last column and row are inside it."""
    item = pydicom.Dataset()
    item.RegionSpatialFormat, item.RegionDataType = spatial_format, data_type
    item.RegionLocationMinX0, item.RegionLocationMinY0 = box[:2]
    item.RegionLocationMaxX1, item.RegionLocationMaxY1 = box[2:]
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = units
    item.PhysicalDeltaX, item.PhysicalDeltaY = cm
    return item


def cine(pixels, colours="MONOCHROME2", regions=None, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID, data.Modality = uid.UltrasoundMultiFrameImageStorage, "US"
    data.PatientName, data.PatientID = PATIENT, PATIENT_ID
    data.set_pixel_data(pixels, colours, 8 * pixels.itemsize)
    whole = [region((0, 0, data.Columns - 1, data.Rows - 1))]
    data.SequenceOfUltrasoundRegions = whole if regions is None else regions
    data.update(tags)
    return data


def save(data, path, syntax=None, coded=None):
    if syntax:
        data.file_meta.TransferSyntaxUID = syntax
    if coded:
        data.PixelData = encapsulate(coded, has_bot=False)
        data["PixelData"].VR = "OB"
    data.save_as(path, enforce_file_format=True)
    return path


def coded_by_pillow(frame, kind, **options):
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, kind, **options)
    return buffer.getvalue()


def coded_as_jpeg_ls(frame):
    coder, kind = av.CodecContext.create("jpegls", "w"), "gray" if frame.ndim == 2 else "rgb24"
    (coder.height, coder.width), coder.pix_fmt = frame.shape[:2], kind
    return bytes(coder.encode(av.VideoFrame.from_ndarray(frame, format=kind))[0])


def coded_as_lossless_jpeg(frame, folder):
    path = folder / "coded.dcm"
    sitk.WriteImage(sitk.GetImageFromArray(frame, frame.ndim == 3), path, True, compressor="JPEG")
    data = pydicom.dcmread(path)
    assert data.file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1
    return next(generate_frames(data.PixelData, number_of_frames=1))
