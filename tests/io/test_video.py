"""Videos as phones, editors and scanners write them."""

import io

import av
import clip_files as files
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc
from pydicom import uid

from sonosweep import InputError, read_sweep

FRAMES = files.texture(12)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_a_clip_is_turned_and_mirrored_as_a_player_shows_it(quarters, mirrored, tmp_path):
    path = files.write_video(tmp_path / "a.mp4", FRAMES, rotation=90 * quarters, mirrored=mirrored)
    shown = np.rot90(FRAMES, quarters, axes=(1, 2))[..., :: -1 if mirrored else 1]

    assert np.abs(read_sweep(path).frames - shown.astype(int)).mean() < 3


@pytest.mark.parametrize("transfer", [ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084])
def test_high_dynamic_range_keeps_every_grey_level(transfer, tmp_path):
    frame = av.VideoFrame(256, 32, "yuv420p10le")
    for plane, levels in zip(frame.planes, (np.linspace(64, 940, 256), 512, 512), strict=True):
        np.frombuffer(plane, "<u2").reshape(plane.height, -1)[:, : plane.width] = np.rint(levels)
    with av.open(tmp_path / "a.mov", "w") as file:
        stream = file.add_stream("libx264", rate=25, options={"qp": "0"}, width=256, height=32)
        stream.codec_context.pix_fmt, stream.codec_context.color_trc = "yuv420p10le", transfer
        stream.codec_context.color_primaries = ColorPrimaries.BT2020
        file.mux(stream.encode(frame) + stream.encode())

    assert np.abs(read_sweep(tmp_path / "a.mov").frames - np.arange(256)).max() <= 2


@pytest.mark.parametrize("tags", [{"FrameTime": 50}, {}])
def test_bare_h264_in_dicom_has_the_times_of_its_tags_or_none(tags, tmp_path):
    video = files.write_video(io.BytesIO(), FRAMES, format="h264").getvalue()
    data = files.cine(np.stack([FRAMES] * 3, -1), "RGB", **tags)
    data.PhotometricInterpretation = "YBR_PARTIAL_420"
    sweep = read_sweep(files.save(data, tmp_path / "a", uid.MPEG4HP41, [video]))

    assert np.abs(sweep.frames - FRAMES.astype(int)).mean() < 3
    assert sweep.times_s == pytest.approx(0.05 * np.arange(12)) if tags else sweep.times_s is None
    assert not sweep.findings


def with_sound(path, video=None):
    """Two seconds of silence, beside the packets of another file."""
    with av.open(path, "w") as file:
        sound = file.add_stream("aac", rate=8000, layout="mono")
        if video:
            with av.open(video) as source:
                stream = file.add_stream_from_template(source.streams.video[0])
                for packet in list(source.demux())[:-1]:
                    packet.stream = stream
                    file.mux(packet)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), "f4"), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        file.mux(sound.encode(silence) + sound.encode())
    return path


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_sound_that_outlasts_the_pictures_is_no_cut(name, tmp_path):
    path = with_sound(tmp_path / name, files.write_video(tmp_path / "mute.mp4", FRAMES))

    assert len(read_sweep(path)) == 12


def test_sound_alone_and_an_unknown_codec_are_not_called_damaged(tmp_path):
    with pytest.raises(InputError, match="no video"):
        read_sweep(with_sound(tmp_path / "a.mp4"))

    path = files.write_video(tmp_path / "a.avi", FRAMES, "mjpeg")
    path.write_bytes(path.read_bytes().replace(b"MJPG", b"QQQ7"))
    with pytest.raises(InputError, match="codec, which cannot be read"):
        read_sweep(path)


@pytest.mark.parametrize("name", ["a.ts", "a.mkv"])
def test_a_recording_that_starts_between_key_frames_is_read_from_the_next(name, tmp_path):
    with av.open(tmp_path / name, "w") as file:
        options = {"crf": "8", "x264-params": "keyint=4:scenecut=0:bframes=0"}
        stream = file.add_stream("libx264", rate=25, options=options, width=64, height=48)
        frames = [av.VideoFrame.from_ndarray(frame, format="gray") for frame in FRAMES]
        file.mux([packet for frame in [*frames, None] for packet in stream.encode(frame)][2:])

    assert np.abs(read_sweep(tmp_path / name).frames - FRAMES[4:].astype(int)).mean() < 3


@pytest.mark.parametrize("shape", [(48, 64), (37, 51)])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("planes", ["yuv420p", "yuv422p", "yuv444p"])
def test_grey_levels_do_not_step_when_a_coloured_mark_appears(planes, full_range, shape, tmp_path):
    levels = np.random.default_rng(0).integers(0, 256, shape)
    with av.open(tmp_path / "a.mkv", "w") as file:
        stream = file.add_stream("ffv1", rate=25, width=shape[1], height=shape[0], pix_fmt=planes)
        stream.codec_context.color_range = 1 + full_range
        for mark in (128, 250):
            frame = av.VideoFrame(*shape[::-1], planes)
            frame.color_range = stream.codec_context.color_range
            for plane, values in zip(frame.planes, (levels, 128, 128), strict=True):
                rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
                rows[:, : plane.width] = values
            rows[0, 0] = mark
            file.mux(stream.encode(frame))
        file.mux(stream.encode())

    plain, marked = read_sweep(tmp_path / "a.mkv").frames[:, 8:]

    assert np.array_equal(plain, marked)
    expected = levels if full_range else ((levels - 16) * 255 / 219).clip(0, 255)
    assert np.abs(plain - expected[8:]).max() < 2.5
