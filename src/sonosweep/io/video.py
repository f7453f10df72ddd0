"""Sweeps in video files, through the FFmpeg inside OpenCV."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from sonosweep.core.arrays import Floats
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
        coded_s, count = _survey(video)
    shown_s: list[float] = []

    def pictures(numbers: range) -> Pictures:
        shown_s.clear()
        with _capture(file) as video:
            while len(shown_s) <= numbers[-1] and video.grab():
                shown_s.append(video.get(cv2.CAP_PROP_POS_MSEC) / 1000)
                if len(shown_s) - 1 in numbers:
                    yield cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2RGB)

    numbers = request.numbers(count)
    source = Source(format="video", numbers=numbers, count=count, pixel_aspect=aspect)
    sweep = load(pictures, source, shape)
    if len(sweep) < len(numbers):
        if count > len(coded_s) or not _is_trimmed(file):
            raise cut_short(path, len(shown_s), count)
        source = replace(source, numbers=numbers[: len(sweep)], count=len(shown_s))
    # AVI has no times for frames that the decoder reorders, so there the coded order's serve.
    times_s = np.array(shown_s) if (np.diff(shown_s) >= 0).all() else coded_s
    return with_times(replace(sweep, source=source), times_s[source.numbers] - times_s[0])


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


def _is_trimmed(file: io.BufferedIOBase) -> bool:
    """Whether the clip starts between key frames, and so holds coded frames that it never shows."""
    with _capture(file) as video:
        return video.grab() and video.get(cv2.CAP_PROP_FRAME_TYPE) in (ord("P"), ord("B"))


def _survey(video: cv2.VideoCapture) -> tuple[Floats, int]:
    """The times of the coded frames, and how many there should be. Nothing is decoded.

    Some containers declare only a duration, so fewer frames alone prove nothing at an uneven rate.
    """
    declared, rate = int(video.get(cv2.CAP_PROP_FRAME_COUNT)), video.get(cv2.CAP_PROP_FPS)
    video.set(cv2.CAP_PROP_FORMAT, -1)
    times_ms = [video.get(cv2.CAP_PROP_POS_MSEC) for _ in iter(video.grab, False)]
    if not len(times_s := np.sort(times_ms) / 1000):
        raise ValueError("no frames")
    end_s = times_s[-1] + 2 * np.diff(times_s).max(initial=0)
    is_cut = max(len(times_s), end_s * rate + 2) < declared
    return times_s, declared if is_cut else len(times_s)
