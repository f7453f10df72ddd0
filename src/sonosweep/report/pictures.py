"""Grey pictures for people: a slice with a scale bar, and the scanned region."""

import math

import cv2
import numpy as np

from sonosweep.core.arrays import Bools, Bytes
from sonosweep.core.tracked_sweep import TrackedSweep

_STRIP_PX = 34
_MIN_WIDTH_PX = 260
UNSCANNED_BGR = (84, 56, 32)
_WHITE = (255, 255, 255)


def slice_png(grey: Bytes, pixel_mm: float, note: str = "") -> bytes:
    """A picture with square pixels as a PNG file, above a strip with a scale bar and a note.

    Unscanned pixels are blue, since black would pass for fluid. A small picture is enlarged
    by a whole factor.
    """
    return scaled_png(painted(grey, grey > 0), pixel_mm, note, max(1, 600 // max(grey.shape)))


def scaled_png(bgr: Bytes, pixel_mm: float, note: str, zoom: int) -> bytes:
    """A colour picture, enlarged, above a strip with a scale bar and a note."""
    shown = cv2.resize(np.ascontiguousarray(bgr), None, fx=zoom, fy=zoom)
    rows, cols = shown.shape[:2]
    canvas = np.zeros((rows + _STRIP_PX, max(cols, _MIN_WIDTH_PX), 3), np.uint8)
    canvas[:rows] = UNSCANNED_BGR
    canvas[:rows, :cols] = shown
    bar_mm = _round_down(canvas.shape[1] / 4 * pixel_mm / zoom)
    end = 10 + round(bar_mm / pixel_mm * zoom)
    canvas[rows + 15 : rows + 19, 10:end] = _WHITE
    words = f"{bar_mm:g} mm   {note}"
    cv2.putText(canvas, words, (end + 8, rows + 22), cv2.FONT_HERSHEY_SIMPLEX, 0.45, _WHITE)
    return cv2.imencode(".png", canvas)[1].tobytes()


def region_png(scan: TrackedSweep) -> bytes:
    """The middle frame, with its text and everything outside the scanned region painted over."""
    usable = np.flatnonzero(scan.trajectory.usable)
    frames, middle = scan.sweep.frames, int(usable[len(usable) // 2])
    colour = painted(frames[middle], scan.shareable.mask(middle))
    size_mm = np.diag(scan.region.mm_from_px) * scan.sweep.shape[::-1]
    size = np.ceil(size_mm * 480 / size_mm.max()).astype(int).tolist()
    small = cv2.resize(colour, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".png", small)[1].tobytes()


def painted(grey: Bytes, scanned: Bools) -> Bytes:
    """A grey picture as BGR, blue where it was not scanned."""
    return np.where(scanned[..., None], grey[..., None], np.array(UNSCANNED_BGR, np.uint8))


def _round_down(length: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that fits."""
    power = 10.0 ** math.floor(math.log10(length))
    return next((step * power for step in (5, 2) if step * power <= length), power)
