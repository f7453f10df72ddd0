"""Finds the text and lines that are drawn on a scanner's screen, so that no output shows them."""

import cv2
import numpy as np

from sonosweep.core.arrays import Bools, Bytes

MARK_CONTRAST = 40  # grey levels by which a drawn mark stands out from what is around it


def find_marks(frames: Bytes, echoes: Bools, noise: int, stroke: int) -> tuple[Bools, Bools]:
    """The marks, merged into blots that cannot be read, and all the pixels that stay as they are.

    A mark is a thin bright or dark line that stays in place; `stroke` is wider than such a line.
    """
    low, high, middle = frames.min(axis=0), frames.max(axis=0), frames[len(frames) // 2]
    change, window = high - low, (4 * stroke + 1,) * 2
    usual_change, grain = (
        float(np.median(values[echoes][::7]))
        for values in (change, cv2.absdiff(middle, cv2.blur(middle, window)))
    )
    # Near 1 if the frames show wholly different speckle; the less, the more of it stays by chance.
    renewal = min(usual_change / (4 * grain + 1), 1.0) ** 3
    still = change <= max(usual_change * renewal / 5, noise)
    if renewal < 0.1:
        still &= low >= min(np.percentile(high[echoes][::7], 99) + 10, 250)

    around = np.ones((2 * stroke + 1,) * 2, np.uint8)
    bright = cv2.morphologyEx(low, cv2.MORPH_TOPHAT, around)
    dark = cv2.subtract(cv2.morphologyEx(middle, cv2.MORPH_CLOSE, around), high)
    lines = still & (np.maximum(bright, dark) > MARK_CONTRAST)
    if len(frames) > 1:
        # Echoes show through thin smoothed letters, which yet outshine their neighbours in every
        # frame and change less than those do.
        steadier = change <= cv2.blur(change, window) * np.float32(0.6 * renewal)
        outshining = cv2.subtract(low, cv2.blur(high, window)) > MARK_CONTRAST / 3
        lines |= steadier & outshining & (bright > 2 * MARK_CONTRAST)
    lines = _without_specks(lines, stroke + 2)
    if lines.any():
        lines |= _rest_of_line(low * (lines & (bright > dark)), high, stroke)
    return morph(morph(lines, cv2.MORPH_CLOSE, 3 * stroke), cv2.MORPH_DILATE, stroke), still


def _rest_of_line(text: Bytes, high: Bytes, stroke: int) -> Bools:
    """A clock's last digits change, but they continue a line of text and are as bright as it."""
    ink = cv2.dilate(text, np.ones((3, 14 * stroke + 1), np.uint8))
    as_bright = (ink > 0) & (cv2.subtract(ink, high) < 16)
    tops = cv2.morphologyEx(high, cv2.MORPH_TOPHAT, np.ones((2 * stroke + 1,) * 2, np.uint8))
    return _without_specks(as_bright & (tops > MARK_CONTRAST / 2), stroke + 2)


def morph(mask: Bools, operation: int, size: int) -> Bools:
    """One of OpenCV's morphological operations, with a square of this size."""
    square = np.ones((size, size), np.uint8)
    if operation == cv2.MORPH_OPEN:  # a line along the frame's edge is as thin as any other
        result = cv2.morphologyEx(mask.view(np.uint8), operation, square, borderValue=(0,))
    else:
        result = cv2.morphologyEx(mask.view(np.uint8), operation, square)
    return np.asarray(result).view(bool)


def _without_specks(mask: Bools, largest: int) -> Bools:
    parts = np.asarray(cv2.connectedComponents(mask.view(np.uint8))[1], np.int32)[mask]
    kept = np.zeros_like(mask)
    kept[mask] = np.bincount(parts)[parts] > largest
    return kept
