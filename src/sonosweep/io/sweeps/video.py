"""Sweeps in video files, through FFmpeg."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, cast

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.plane import VideoPlane
from av.video.reformatter import VideoReformatter

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.sweep import Source, Sweep
from sonosweep.core.threads import thread_count
from sonosweep.io.errors import cut_short, memory_is_short, unsupported
from sonosweep.io.sweeps.loading import (
    Picture,
    Pictures,
    ReadOptions,
    check_limits,
    load,
    with_times,
)

_NO_TIMESTAMPS = av.format.Flags.no_timestamps.value  # as in bare H.264
_MAX_THREADS = 16  # each holds frames of its own, and FFmpeg advises no more
_BYTE_PLANES = ("gray", "yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p")


def read_video(path: Path, options: ReadOptions) -> Sweep:
    """Read the frames as a player turns and mirrors them, each with its own time."""
    with path.open("rb") as file:
        return read_video_stream(file, path, options)


def read_video_stream(file: BinaryIO, path: Path, options: ReadOptions) -> Sweep:
    """Read the video in an open file. `path` is for messages."""
    with _opened(file, path) as (container, stream):
        check_limits(1, (max(stream.codec_context.height, 1), max(stream.codec_context.width, 1)))
        aspect = float(stream.sample_aspect_ratio or 1)
        is_timed = not container.format.flags & _NO_TIMESTAMPS
        coded_s, count = _survey(container, stream)
    with _opened(file, path) as video:
        if (first := next(_frames(*video), None)) is None:
            raise ValueError("no frame could be decoded")
    turn, shape = _display_turn(first), (first.height, first.width)
    if _is_sideways(turn):
        aspect, shape = 1 / aspect, shape[::-1]
    shown_s: list[float | None] = []

    def pictures(numbers: range) -> Pictures:
        shown_s.clear()
        reformatter = VideoReformatter()
        with _opened(file, path) as video:
            decoder = video[1].codec_context
            decoder.thread_type = "FRAME" if len(numbers) > 1 else "NONE"
            decoder.thread_count = min(thread_count(), _MAX_THREADS)
            for number, frame in zip(range(numbers[-1] + 1), _frames(*video), strict=False):
                shown_s.append(frame.time)
                if number in numbers:
                    yield _turned(_picture(frame, reformatter), turn)

    numbers = options.numbers(count)
    source = Source(format="video", numbers=numbers, count=count, pixel_aspect=aspect)
    sweep = load(pictures, source, shape)
    # AVI has no times for frames that the decoder reorders, so there the coded order's serve.
    times_s = np.array(shown_s, float)
    if not (np.diff(times_s) >= 0).all():
        times_s = coded_s[: len(times_s)]
    if len(sweep) < len(numbers):
        # A clip that starts between key frames has coded frames that it never shows, but it ends.
        if count > len(coded_s) or not times_s[-1] >= coded_s[-1]:
            raise MemoryError if memory_is_short() else cut_short(path, len(shown_s), count)
        source = replace(source, numbers=numbers[: len(sweep)], count=len(shown_s))
    sweep = replace(sweep, source=source)
    return with_times(sweep, times_s[source.numbers] - times_s[0]) if is_timed else sweep


@contextmanager
def _opened(file: BinaryIO, path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    # A file object and no protocols, since FFmpeg takes some names and contents for addresses.
    file.seek(0)
    try:
        with av.open(file, "r", container_options={"protocol_whitelist": "none"}) as container:
            if not isinstance(stream := container.streams.best("video"), av.VideoStream):
                raise InputError(f"{path} holds no video.", hint="Give the clip's file.")
            if stream.codec_context is None:
                raise unsupported(path, "a rare video codec", "Convert it to H.264 or FFV1.")
            yield container, stream
    except (av.error.PatchWelcomeError, av.error.DecoderNotFoundError) as error:
        raise unsupported(path, "a rare video coding", "Convert it to H.264 or FFV1.") from error
    except av.error.OSError as error:  # FFmpeg gives the system's codes to bad data too
        raise ValueError(error.strerror) from error


def _frames(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """The frames in the order shown, from the first that can be decoded up to any damage."""
    has_begun = False
    for packet in container.demux(stream):
        try:
            frames = stream.decode(packet)
        except (av.error.InvalidDataError, av.error.PermissionError):
            if has_begun:
                return
            continue
        has_begun |= bool(frames)
        yield from frames


def _picture(frame: av.VideoFrame, reformatter: VideoReformatter) -> Picture:
    """RGB; or, for a frame without any colour, the same grey levels without that detour."""
    if frame.format.name in _BYTE_PLANES:
        luma, *chromas = map(_values, frame.planes)
        if luma.size > 255 and all(each.min() == 128 == each.max() for each in chromas):
            coding = frame.format.name, frame.color_range, frame.colorspace
            return np.asarray(cv2.LUT(luma, _greys(frame.width, frame.height, *coding)))
    return _rgb(frame, reformatter)


def _rgb(frame: av.VideoFrame, reformatter: VideoReformatter) -> Picture:
    """The levels stay as coded: mapping HLG or PQ to a screen would clip echoes."""
    return reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()


@lru_cache(maxsize=1)
def _greys(width: int, height: int, name: str, color_range: int, colorspace: int) -> Picture:
    """The grey level that `_rgb` gives each luma, so that it makes no step where colour appears."""
    ramp = av.VideoFrame(width, height, name)
    ramp.color_range, ramp.colorspace = color_range, colorspace
    luma, *chromas = map(_values, ramp.planes)
    luma[:] = np.resize(np.arange(256, dtype=np.uint8), luma.shape)
    for each in chromas:
        each[:] = 128
    return np.asarray(cv2.cvtColor(_rgb(ramp, VideoReformatter()), cv2.COLOR_RGB2GRAY).flat[:256])


def _values(plane: VideoPlane) -> Picture:
    padded: Picture = np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, -1)
    return padded[:, : plane.width]


def _display_turn(frame: av.VideoFrame) -> Floats:
    """The 2 x 2 part of the display matrix: a pixel (x, y) is shown at (x, y) @ turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return np.eye(2)
    return np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2] / 2**16


def _is_sideways(turn: Floats) -> bool:
    return bool(abs(turn[0, 1]) > abs(turn[0, 0]))


def _turned(picture: Picture, turn: Floats) -> Picture:
    if _is_sideways(turn):
        picture, turn = picture.swapaxes(0, 1), turn[::-1]
    return picture[:: -1 if turn[1, 1] < 0 else 1, :: -1 if turn[0, 0] < 0 else 1]


def _survey(container: InputContainer, stream: av.VideoStream) -> tuple[Floats, int]:
    """The times of the coded frames, and how many there should be. Nothing is decoded.

    Edit lists and dropped frames make counts differ, so only missing time shows a cut.
    """
    spans = [
        (packet.dts if packet.pts is None else packet.pts, packet.duration or 0)
        for packet in container.demux(stream)
        if packet.size and not packet.is_discard
    ]
    if not spans:
        raise ValueError("no frames")
    starts_s, lengths_s = np.array(spans, float).T * float(stream.time_base or 0)
    times_s, declared_s = np.sort(starts_s), _declared_s(container, stream)
    end_s = (starts_s + lengths_s).max() - min(times_s[0], 0)
    if not end_s + 2 * np.diff(times_s).max(initial=0) + 1e-3 < declared_s:
        return times_s, len(times_s)
    return times_s, max(len(times_s), round(declared_s * (stream.average_rate or 0)))


def _declared_s(container: InputContainer, stream: av.VideoStream) -> float:
    """How long the header says that the video lasts, or 0. The sound may last longer."""
    ticks = stream.frames if container.format.name == "avi" else stream.duration
    if ticks:
        return float(ticks * (stream.time_base or 0))
    if clock := stream.metadata.get("DURATION"):  # Matroska's, as hours:minutes:seconds
        return float(np.polyval(np.array(clock.split(":"), float), 60))
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
