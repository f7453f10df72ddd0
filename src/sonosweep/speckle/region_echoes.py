"""Tells echoes from the rest of a scanner's screen.

Echoes cover areas and change as the probe moves. Text, rulers and traces are thin; grey bars and
banners stay as they are; clocks and icons are small and stand apart.
"""

import cv2
import numpy as np

from sonosweep.core.arrays import Bools, Bytes

_MARK_CONTRAST = 40  # grey levels by which a drawn mark stands out from what is around it
_LEAST_SHARE = 0.005  # of the frame, below which what changes is a clock or a cursor


def find_echoes(frames: Bytes) -> tuple[Bools, Bools]:
    """The pixels that surely show echoes, and those hidden by marks, from a few spread frames."""
    low, high = frames.min(axis=0), frames.max(axis=0)
    change = high - low
    stroke = 2 * max(round(min(low.shape) / 200), 1) + 1  # wider than the lines of a letter
    background, noise = _background(high, change)
    lit = (_morph(frame > background, cv2.MORPH_CLOSE, 3) for frame in frames)
    areas = [_morph(each, cv2.MORPH_OPEN, stroke) for each in lit]
    echoes = np.logical_or.reduce(areas) & _above_ringing(high, background)
    if len(frames) > 1:
        echoes &= cv2.blur((change > noise) * np.uint8(255), (stroke, stroke)) > 64
    if not echoes.any():
        return echoes, echoes

    # The more frames, the less likely that speckle stays as it is by chance. With very few, a mark
    # must also be among the brightest things in the picture, or black.
    still = change <= max(np.median(change[echoes][::7]) * len(frames) / 60, noise)
    if len(frames) < 5:
        brightest = low >= np.percentile(high[echoes][::7], 99.5)
        still &= (brightest | (high <= background)) if len(frames) > 1 else brightest
    marks = _marks(low, frames[len(frames) // 2], still, stroke)
    furniture = marks | (still & (low > background + _MARK_CONTRAST))
    echoes = _morph(_morph(echoes, cv2.MORPH_CLOSE, 3) & ~marks, cv2.MORPH_OPEN, stroke)
    typical = np.median([np.count_nonzero(area & echoes) for area in areas])
    sparse = bool(typical < 0.3 * np.count_nonzero(echoes))
    return _main_parts(echoes, furniture, stroke, sparse), marks


def _background(high: Bytes, change: Bytes) -> tuple[int, int]:
    """The highest grey level of the empty screen, and how much a frame grabber's noise moves it."""
    rim = np.ones(high[::4, ::4].shape, bool)
    width = max(min(rim.shape) // 12, 1)
    rim[width:-width, width:-width] = False
    levels, changes = high[::4, ::4][rim].astype(int), change[::4, ::4][rim]
    steady = (changes <= 8) & (levels <= 64)
    usual = np.convolve(np.bincount(levels[steady], minlength=3), [1, 2, 1], "same").argmax()
    empty = steady & (abs(levels - usual) <= 2)
    if empty.mean() < 0.2:  # the echoes reach the edges
        return 0, 0
    noise = int(2 * np.percentile(changes[empty], 60))
    return int(usual) + noise // 2, noise


def _above_ringing(high: Bytes, background: int) -> Bools:
    """Leaves out the faint halo that lossy coding spreads round a bright edge."""
    level = np.maximum(high, background) - np.uint8(background)
    near, far = (cv2.dilate(level, np.ones((size, size), np.uint8)) for size in (7, 33))
    return np.asarray((level > near // 5) & (level > far // 25))


def _marks(low: Bytes, frame: Bytes, still: Bools, stroke: int) -> Bools:
    """Thin bright or dark lines that stay in place, merged into blots that cannot be read."""
    around = np.ones((2 * stroke + 1,) * 2, np.uint8)
    bright = cv2.morphologyEx(low, cv2.MORPH_TOPHAT, around) > _MARK_CONTRAST
    dark = cv2.morphologyEx(frame, cv2.MORPH_BLACKHAT, around) > _MARK_CONTRAST
    lines = still & (bright | dark)
    if not lines.any():
        return lines
    _, parts, stats, _ = cv2.connectedComponentsWithStats(lines.view(np.uint8))
    lines[lines] = stats[parts[lines], cv2.CC_STAT_AREA] > stroke + 2  # smaller ones are chance
    words = _morph(lines, cv2.MORPH_CLOSE, 3 * stroke)
    return _morph(words, cv2.MORPH_DILATE, stroke)


def _main_parts(echoes: Bools, furniture: Bools, stroke: int, sparse: bool) -> Bools:
    """The largest patch of echoes, and those that a dark gap has cut off from it.

    In a `sparse` picture, such as wires in water, every patch counts that is not beside furniture.
    """
    joined = _morph(echoes, cv2.MORPH_CLOSE, stroke)
    count, parts = cv2.connectedComponents(joined.view(np.uint8))
    sizes = np.bincount(parts[echoes], minlength=count)
    keep = sizes >= 0.1 * sizes.max()
    if sparse:
        beside = _morph(furniture, cv2.MORPH_DILATE, 5 * stroke)
        keep |= np.bincount(parts[echoes & beside], minlength=count) == 0
    if sizes[keep].sum() < _LEAST_SHARE * echoes.size:
        return np.zeros_like(echoes)
    return np.asarray(echoes & keep.take(parts))


def _morph(mask: Bools, operation: int, size: int) -> Bools:
    square = np.ones((size, size), np.uint8)
    if operation == cv2.MORPH_OPEN:  # a line along the frame's edge is as thin as any other
        result = cv2.morphologyEx(mask.view(np.uint8), operation, square, borderValue=(0,))
    else:
        result = cv2.morphologyEx(mask.view(np.uint8), operation, square)
    return np.asarray(result).view(bool)
