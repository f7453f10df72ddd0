"""Sweeps in video files, through the FFmpeg inside OpenCV."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from sonosweep.core.sweep import Source, Sweep
from sonosweep.io.faults import cut_short
from sonosweep.io.stack import Pictures, Request, check_limits, load, with_times


def read_video(path: Path, request: Request) -> Sweep:
    """Read the frames upright, each with its own time."""
    with path.open("rb") as file:
        return read_video_stream(file, path, request)


def read_video_stream(file: io.BufferedIOBase, path: Path, request: Request) -> Sweep:
    """Read the video in an open file. `path` is for messages."""
    with _capture(file) as video:
        shape = int(video.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(video.get(cv2.CAP_PROP_FRAME_WIDTH))
        check_limits(1, shape)
        aspect = _pixel_aspect(video)
        count, is_cut = _count_frames(video)
    times_s: list[float] = []

    def pictures(numbers: range) -> Pictures:
        times_s.clear()
        with _capture(file) as video:
            while len(times_s) <= numbers[-1] and video.grab():
                times_s.append(video.get(cv2.CAP_PROP_POS_MSEC) / 1000)
                if len(times_s) - 1 in numbers:
                    yield cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2RGB)

    numbers = request.numbers(count)
    source = Source(format="video", numbers=numbers, count=count, pixel_aspect=aspect)
    sweep = load(pictures, source, shape)
    if len(sweep) < len(numbers):
        # A clip that was trimmed without recoding keeps packets from before its start.
        if is_cut or len(times_s) < count - _packets_before_start(file):
            raise cut_short(path, len(times_s), count)
        source = replace(source, numbers=numbers[: len(sweep)], count=len(times_s))
    return with_times(replace(sweep, source=source), np.array(times_s)[source.numbers])


@contextmanager
def _capture(file: io.BufferedIOBase) -> Iterator[cv2.VideoCapture]:
    # A file object, since FFmpeg takes some names for patterns or network addresses.
    file.seek(0)
    video = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
    try:
        if not video.isOpened():
            raise ValueError("FFmpeg cannot open it")
        yield video
    finally:
        video.release()


def _pixel_aspect(video: cv2.VideoCapture) -> float:
    width, height = video.get(cv2.CAP_PROP_SAR_NUM), video.get(cv2.CAP_PROP_SAR_DEN)
    if min(width, height) <= 0:
        return 1.0
    return height / width if video.get(cv2.CAP_PROP_ORIENTATION_META) % 180 else width / height


def _packet_times_s(video: cv2.VideoCapture) -> list[float]:
    """The time of every coded frame. Nothing is decoded, so this is quick."""
    video.set(cv2.CAP_PROP_FORMAT, -1)
    times_s = []
    while video.grab():
        times_s.append(video.get(cv2.CAP_PROP_POS_MSEC) / 1000)
    return times_s


def _packets_before_start(file: io.BufferedIOBase) -> int:
    with _capture(file) as video:
        return sum(time < 0 for time in _packet_times_s(video)[1:])


def _count_frames(video: cv2.VideoCapture) -> tuple[int, bool]:
    """The most frames there can be, and whether the file ends before it says it does.

    Some containers declare only a duration, so fewer frames alone prove nothing at an uneven rate.
    """
    declared, rate = int(video.get(cv2.CAP_PROP_FRAME_COUNT)), video.get(cv2.CAP_PROP_FPS)
    times_s = np.sort(_packet_times_s(video))
    if not len(times_s):
        raise ValueError("no frames")
    longest_s = np.diff(times_s[1:]).max(initial=0)
    is_cut = len(times_s) < declared and (times_s[-1] + 2 * longest_s) * rate + 2 < declared
    return (declared if is_cut else len(times_s)), bool(is_cut)
