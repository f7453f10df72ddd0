import gzip
import os
import sys
import tracemalloc

import av
import clip_files as files
import cv2
import h5py
import numpy as np
import psutil
import pytest
import SimpleITK as sitk
from PIL import Image

import sonosweep
from sonosweep import InputError, Sweep, read_sweep, write_sweep
from sonosweep.io.images.labels import read_labels
from sonosweep.io.sweeps import loading as stack

FRAMES = files.texture(12)


def write(path, frames):
    if path.suffix == ".npy":
        np.save(path, np.asfortranarray(frames) if path.stem == "fortran" else frames)
    elif path.suffix == ".npz":
        np.savez_compressed(path, clip=frames, gain=np.ones(3))
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("scan/bmode", data=frames, compression="gzip")
    elif path.suffix in (".tif", ".gif", ".png"):
        first, *rest = map(Image.fromarray, frames)
        first.save(path, save_all=True, append_images=rest)
    elif path.suffix == ".dcm":
        files.save(files.cine(frames), path)
    elif path.suffix == ".mp4":
        files.write_video(path, frames)
    else:
        files.write_itk(path, frames, compress=path.name.startswith("packed"))
    return path


SIZED = [
    "a.nrrd",
    "packed.nrrd",
    "a.nhdr",
    "a.mha",
    "packed.mha",
    "packed.mhd",
    "a.nii",
    "a.nii.gz",
]
BARE = ["a.npy", "fortran.npy", "a.npz", "a.h5", "a.tif", "a.gif", "a.png"]


@pytest.mark.parametrize("name", SIZED + BARE)
def test_every_container_gives_back_the_frames(name, tmp_path):
    path = write(tmp_path / name, FRAMES)
    sweep = read_sweep(path)

    assert np.array_equal(sweep.frames, FRAMES)
    assert sweep.spacing_mm == (pytest.approx((0.1, 0.2)) if name in SIZED else None)
    assert np.array_equal(read_sweep(path, frames=range(3, 10, 2)).frames, FRAMES[3:10:2])


@pytest.mark.parametrize("name", ["a.nrrd", "packed.mha", "a.npy", "fortran.npy", "a.h5", "a.tif"])
def test_grey_stored_as_colour_is_the_same_grey(name, tmp_path):
    path = write(tmp_path / name, np.repeat(FRAMES[..., None], 3, axis=-1))

    assert np.array_equal(read_sweep(path).frames, FRAMES)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha", "a.nii.gz", "a.npy", "a.h5", "a.tif"])
@pytest.mark.parametrize(("kind", "gain", "offset"), [("u2", 200, 0), ("f4", 0.25, -64)])
def test_wider_types_are_scaled_alike_in_all_frames(name, kind, gain, offset, tmp_path):
    frames = FRAMES.copy()
    frames[3, 0, :2] = 0, 255
    path = write(tmp_path / name, frames.astype(kind) * gain + offset)

    assert np.array_equal(read_sweep(path).frames, frames)


@pytest.mark.parametrize(
    "name", ["packed.nrrd", "packed.mha", "a.nii.gz", "a.npy", "a.dcm", "a.mp4"]
)
def test_reading_holds_one_copy_of_the_frames(name, tmp_path):
    frames = np.tile(files.texture(1, 128, 160), (400, 1, 1))
    path = write(tmp_path / name, frames)
    read_sweep(path, frames=(0, 1))  # imports the reader

    tracemalloc.start()
    read_sweep(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 1.25 * frames.size


def test_a_stack_too_large_for_memory_lives_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(stack, "IN_MEMORY_PIXELS", 1000)
    sweep = read_sweep(write(tmp_path / "a.npy", FRAMES))

    assert isinstance(sweep.frames.base, np.memmap)
    assert np.array_equal(sweep.frames, FRAMES)


def test_nrrd_as_slicer_writes_a_sequence(tmp_path):
    header = (
        "NRRD0004\ntype: ushort\nendian: big\ndimension: 4\nsizes: 12 64 48 1\nencoding: gz\n"
        "kinds: list domain domain domain\nspace directions: none (0,0.01,0) (0.02,0,0) (0,0,1)\n"
        'space units: "cm" "cm" "cm"\naxis 0 index type:=numeric\n'
        f"axis 0 index values:={' '.join(str(n / 4) for n in range(12))}\n\n"
    )
    data = gzip.compress(FRAMES.transpose(1, 2, 0).astype(">u2").tobytes())
    (tmp_path / "a.seq.nrrd").write_bytes(header.encode() + data)
    sweep = read_sweep(tmp_path / "a.seq.nrrd")

    assert np.array_equal(sweep.frames, FRAMES)
    assert sweep.spacing_mm == pytest.approx((0.1, 0.2))
    assert sweep.times_s == pytest.approx(np.arange(12) / 4)


def test_nifti_in_metres_is_read_in_millimetres(tmp_path):
    path = files.write_itk(tmp_path / "a.nii", FRAMES, (1e-4, 2e-4))
    content = bytearray(path.read_bytes())
    content[123] = 1
    path.write_bytes(content)

    assert read_sweep(path).spacing_mm == pytest.approx((0.1, 0.2))


def test_a_written_sweep_comes_back_whole_and_opens_in_itk(tmp_path):
    times_s = 1e9 + np.arange(12) ** 1.5 / 7
    write_sweep(Sweep(FRAMES, (0.1, 0.2), shear_mm=0.01, times_s=times_s), tmp_path / "a.nrrd")
    sweep, image = read_sweep(tmp_path / "a.nrrd"), sitk.ReadImage(tmp_path / "a.nrrd")

    assert np.array_equal(sweep.times_s, times_s)
    assert sweep.mm_from_px == pytest.approx(np.array([[0.1, 0.01], [0, 0.2]]))
    assert np.array_equal(sitk.GetArrayFromImage(image), sweep.frames)
    assert image.TransformIndexToPhysicalPoint((10, 10, 0)) == pytest.approx((1.1, 2, 0))


def test_the_user_chooses_between_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", left=FRAMES, right=FRAMES[::-1])

    with pytest.raises(InputError, match=r"left, right.*dataset="):
        read_sweep(tmp_path / "a.npz")
    assert np.array_equal(read_sweep(tmp_path / "a.npz", dataset="right").frames, FRAMES[::-1])


def write_folder(folder, name="{}.png", skip=()):
    for number, frame in enumerate(FRAMES, start=1):
        if number not in skip:
            cv2.imwrite(str(folder / name.format(number)), frame)


def test_pictures_are_in_numeric_order_and_strays_are_left_out(tmp_path):
    write_folder(tmp_path)
    cv2.imwrite(str(tmp_path / "preview.png"), FRAMES[0])
    for name in ("._1.png", "Thumbs.db", "poses.csv"):
        (tmp_path / name).write_bytes(b"\0\5")

    assert np.array_equal(read_sweep(tmp_path).frames, FRAMES)


def test_a_gap_in_the_pictures_is_named_and_a_second_series_refused(tmp_path):
    write_folder(tmp_path, skip=(4, 5))
    assert read_sweep(tmp_path).findings[0].code == "missing_frames"

    write_folder(tmp_path, "label{}.png")
    with pytest.raises(InputError, match="more than one series"):
        read_sweep(tmp_path)


def test_an_animation_keeps_its_delays(tmp_path):
    first, *rest = map(Image.fromarray, FRAMES[:4])
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=[40, 100, 60, 40])

    assert read_sweep(tmp_path / "a.gif", frames=(1, 4)).times_s == pytest.approx([0.04, 0.14, 0.2])


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("50%d é.mp4", "libx264"),
        ("a.mov", "libx264"),
        ("a.avi", "mjpeg"),
        ("b.avi", "libx264"),
        ("a.mkv", "ffv1"),
        ("a.webm", "libvpx-vp9"),
        ("a.mpg", "mpeg2video"),
        ("a.ts", "libx264"),
    ],
)
def test_videos(name, codec, tmp_path):
    sweep = read_sweep(files.write_video(tmp_path / name, FRAMES, codec))

    assert np.abs(sweep.frames - FRAMES.astype(int)).mean() < 3
    assert np.diff(sweep.times_s) == pytest.approx([0.04] * 11)
    with pytest.raises(InputError, match=r"spacing_mm=.*depth_mm="):
        sweep.mm_from_px  # noqa: B018


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such a name")
def test_a_video_whose_name_is_not_utf8(tmp_path):
    path = files.write_video(tmp_path / "a.mp4", FRAMES).rename(tmp_path / os.fsdecode(b"\xe9.mp4"))

    assert len(read_sweep(path)) == 12


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_irregular_frame_times_are_kept(name, tmp_path):
    times_ms = np.cumsum([0, 20, 50, 33, 400, 17, 40, 40, 90, 25, 25, 60]).tolist()
    path = files.write_video(tmp_path / name, FRAMES, times_ms=times_ms)

    assert 1000 * read_sweep(path).times_s == pytest.approx(times_ms)
    assert 1000 * read_sweep(path, frames=(3, 7)).times_s == pytest.approx(times_ms[3:7])


def test_a_clip_stored_sideways_is_read_upright_with_its_pixel_shape(tmp_path):
    stored = np.rot90(FRAMES, -1, axes=(1, 2))
    path = files.write_video(tmp_path / "a.mp4", stored, rotation=90, aspect=2)
    sweep = read_sweep(path, spacing_mm=0.2)

    assert np.abs(sweep.frames - FRAMES.astype(int)).mean() < 3
    assert sweep.spacing_mm == pytest.approx((0.1, 0.2))


def test_a_clip_trimmed_without_recoding_is_not_taken_for_a_cut_one(tmp_path):
    whole = files.write_video(tmp_path / "whole.mp4", FRAMES)
    with av.open(whole) as source, av.open(tmp_path / "a.mp4", "w") as trimmed:
        stream = trimmed.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux())[:-1]:
            shift = round(3 * 0.04 / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            trimmed.mux(packet)

    assert np.array_equal(read_sweep(tmp_path / "a.mp4").frames, read_sweep(whole).frames[3:])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cut_video_is_refused_and_its_start_can_be_used(name, tmp_path):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = files.write_video(tmp_path / name, files.texture(40), "mpeg4", options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])

    with pytest.raises(InputError, match=r"of its 40 frames.*frames=slice.0, "):
        read_sweep(path)
    assert len(read_sweep(path, frames=(0, 20))) == 20


def test_a_video_whose_end_was_never_written_is_refused(tmp_path):
    path = files.write_video(
        tmp_path / "a.mp4", files.texture(40), options={"movflags": "faststart"}
    )
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))

    with pytest.raises(InputError, match="of its 40 frames"):
        read_sweep(path)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count untouched memory")
def test_blank_slices_of_labels_take_no_memory(tmp_path):
    labels = np.zeros((800, 500, 500), np.uint8)
    labels[::100, 200:300, 200:300] = 1
    sonosweep.Image(labels, np.diag([0.1, 0.1, 1, 1])).save(tmp_path / "labels.nrrd")
    before = psutil.Process().memory_info().rss

    read = read_labels(tmp_path / "labels.nrrd").layers[0]

    assert psutil.Process().memory_info().rss - before < labels.nbytes / 4
    assert np.array_equal(read[::50], labels[::50])
