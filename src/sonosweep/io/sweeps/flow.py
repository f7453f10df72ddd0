"""Tells colour flow from the other colours on a scanner's screen.

Flow covers areas, is pure red or blue at least near the wall, varies within each area, and changes
from frame to frame. Text, callipers, traces and the colour box are thin or of one flat colour, and
the colour bar is a rectangle that stays as it is.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np
from cv2.typing import MatLike

from sonosweep.core.arrays import Bools, Bytes
from sonosweep.core.flow import STRONGEST, Flow, FlowPicture
from sonosweep.screen.annotations import morph, stroke_px

_COLOURED, _PURE = 0.35, 0.7  # saturations: of any pixel of flow, and of its reds and blues
_PURE_SHARE = 0.15  # of an area
_FLAT = 2  # of 127: how far lossy coding moves half the pixels of a drawn colour
_INK = 45  # of 127: letters are at least so bright, while slow flow is flat but dim
_SOLID, _RECTANGULAR = 0.85, 0.93  # shares of the convex hull, and of the bounding box
_COMPACT = 0.6  # the least share of a patch of colour that a small area of flow makes up
_SPREAD_PX = 5  # lossy coding spreads the colour of the finest line so wide
_SAMPLES = 16


def flow_in(rgb: Bytes, overlay: Bytes) -> FlowPicture | None:
    """The flow in one picture, given where its colour is not that of the grey scale."""
    stroke = max(stroke_px(overlay.shape), _SPREAD_PX)
    # Colours lie far apart on a screen, so each piece is looked at in a box of its own.
    pieces = [*_thick_pieces(overlay, stroke)]
    if not pieces:
        return None
    extents = np.array([extent for _, extent in pieces])
    first, last = extents[:, :2].min(axis=0), (extents[:, :2] + extents[:, 2:]).max(axis=0)
    rows, cols = _widened([*first, *last - first], 2 * stroke)
    flow = None
    for outline, _ in pieces:
        left, top, width, height = cv2.boundingRect(outline)
        box = np.s_[
            max(top - stroke, rows.start) : min(top + height + stroke, rows.stop),
            max(left - stroke, cols.start) : min(left + width + stroke, cols.stop),
        ]
        piece, corner = np.zeros_like(overlay[box]), (-box[1].start, -box[0].start)
        cv2.drawContours(piece, [outline], 0, (1,), cv2.FILLED, offset=corner)
        for near, values in _flow_areas(rgb[box], overlay[box], piece, stroke):
            flow = np.zeros(overlay.shape, np.int8) if flow is None else flow
            np.copyto(flow[box][near], values, where=values != 0)
    return flow


def _thick_pieces(overlay: Bytes, stroke: int) -> Iterator[tuple[MatLike, list[int]]]:
    """The outline of each piece that is thicker than a stroke somewhere, and the extent of that."""
    for outline in cv2.findContours(overlay, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if min((extent := cv2.boundingRect(outline))[2:]) > stroke // 2:
            box = _widened(extent, 1)
            left, top, cols, rows = cv2.boundingRect(cv2.erode(overlay[box], _disc(stroke)))
            if cols:
                yield outline, [left + box[1].start, top + box[0].start, cols, rows]


def _flow_areas(
    rgb: Bytes, overlay: Bytes, piece: Bytes, stroke: int
) -> Iterator[tuple[tuple[slice, slice], FlowPicture]]:
    """Where each area of flow within a `piece` of the overlay lies, and its values there."""
    _, saturation, value = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV))
    coloured = ((overlay > 0) & (saturation > 255 * _COLOURED)).view(np.uint8)
    thick = cv2.morphologyEx(coloured, cv2.MORPH_OPEN, _disc(stroke), borderValue=(0,))
    # Lossy coding spreads a line's colour, but at half its height the line is still thin.
    chroma = cv2.multiply(saturation, value, scale=1 / 255) * coloured
    sharp = chroma > cv2.dilate(chroma, _disc(_SPREAD_PX)) // 2
    cores = cv2.erode(sharp.view(np.uint8), _disc(stroke + 2))
    _, areas, extents, _ = cv2.connectedComponentsWithStats(thick)
    _, patches, patch_extents, _ = cv2.connectedComponentsWithStats(coloured)
    for number in np.unique(areas[np.logical_and(cores, thick) & (piece > 0)]):
        near = _widened(extents[number, :4].tolist(), stroke)
        area = areas[near] == number
        colours = rgb[near][area].astype(np.float32)
        if not _is_red_or_blue(colours, saturation[near][area]):
            continue
        values = np.zeros(area.shape, np.int8)
        values[area] = _signed_strength(colours)
        values = _without_narrow_holes(values, stroke)
        size, joined = len(colours), patch_extents[patches[near][area][0], cv2.CC_STAT_AREA]
        is_junction = size < (4 * stroke) ** 2 and size < _COMPACT * joined  # of thin strokes
        if not (is_junction or _is_drawn(values, area & sharp[near], stroke)):
            yield near, values


def changing_flow(packed: Sequence[bytes], shape: tuple[int, ...]) -> Flow | None:
    """The flow of a clip's frames, less the colours that stay just as they are."""
    if not (shown := [number for number, each in enumerate(packed) if each]):
        return None
    flow = Flow(tuple(packed), np.ones(shape, bool))
    pairs = (pair for pair in pairwise(shown) if pair[1] == pair[0] + 1)
    if len(packed) > 2 and not any(np.logical_and(flow[a], flow[b]).any() for a, b in pairs):
        return None  # specks that lossy coding made of a mark: flow lasts
    if len(shown) < 3:
        return flow
    some = np.array([flow[number] for number in shown[:: -(-len(shown) // _SAMPLES)]], np.int16)
    often = (some != 0).mean(axis=0)
    change = np.ptp(np.sort(some, axis=0)[[len(some) // 8, -1 - len(some) // 8]], axis=0)
    fixed, stroke = np.zeros(shape, bool), stroke_px(shape)
    count, areas = cv2.connectedComponents((often > 0.85).view(np.uint8))
    for number in range(1, count):
        if np.median(change[area := areas == number]) <= 3 * _FLAT:
            around = morph(area, cv2.MORPH_DILATE, 2 * stroke + 5)
            rim = often[around & ~morph(area, cv2.MORPH_DILATE, 3)]
            if rim.sum() <= 0.1 * len(rim):  # saturated flow may stay too, but its rim moves
                fixed |= around
    return flow.within(~fixed)


def _disc(width: int) -> Bytes:
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width)), np.uint8)


def _widened(extent: Sequence[int], by: int) -> tuple[slice, slice]:
    left, top, cols, rows = extent
    return np.s_[max(top - by, 0) : top + rows + by, max(left - by, 0) : left + cols + by]


def _is_red_or_blue(colours: np.ndarray, saturation: Bytes) -> bool:
    """Yellow, green and cyan on their own are those of text and traces, and no tint is so pure."""
    red, green, blue = colours.T
    pure = (saturation > 255 * _PURE) & (green < 0.7 * np.maximum(red, blue))
    return bool(pure.mean() >= _PURE_SHARE)


def _signed_strength(colours: np.ndarray) -> FlowPicture:
    """Maps run from dark to bright red and on to yellow, and from blue to cyan or green."""
    red, green, blue = colours.T
    two_brightest = red + green + blue - np.minimum(np.minimum(red, green), blue)
    strength = (two_brightest * STRONGEST / 510).round().clip(1)
    is_warm = (red > 0.7 * blue) & (red > 0.6 * green)  # power Doppler starts from purple
    return np.asarray(np.where(is_warm, strength, -strength), np.int8)


def _without_narrow_holes(values: FlowPicture, stroke: int) -> FlowPicture:
    """Fill what a letter's stroke could have cut out of an area, so that it spells nothing."""
    area = (values != 0).view(np.uint8)
    edges = cv2.findContours(area, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    enclosed = cv2.drawContours(np.zeros_like(area), edges, -1, (1,), cv2.FILLED)
    window = (2 * stroke + 1,) * 2
    holes = (enclosed > area) & morph(area > 0, cv2.MORPH_CLOSE, window[0])
    strength, sign, share = (
        cv2.blur(each.astype(np.float32), window)[holes] for each in (abs(values), values, area)
    )
    filled = values.copy()
    filled[holes] = np.copysign(np.rint(strength / share.clip(1e-6)), sign)
    return filled


def _is_drawn(values: FlowPicture, sharp: Bools, stroke: int) -> bool:
    """Whether an area is letters, a panel or a bar. `sharp` leaves out colour that has spread."""
    area: Bools = values != 0
    core = morph(sharp, cv2.MORPH_ERODE, 3)
    inner = values[core if core.any() else sharp].astype(np.int16)
    level = np.median(inner)
    is_flat = np.median(abs(inner - level)) <= _FLAT
    points = cv2.findNonZero(area.view(np.uint8))
    left, top, cols, rows = cv2.boundingRect(points)
    if np.count_nonzero(area) > _RECTANGULAR * cols * rows:
        block = values[top : top + rows, left : left + cols].astype(np.int16)
        steps = (abs(block - np.median(block, axis, keepdims=True)) for axis in (0, 1))
        return any(np.count_nonzero(each <= _FLAT) >= 0.8 * each.size for each in steps)
    hull = cv2.fillConvexPoly(np.zeros(area.shape, np.uint8), cv2.convexHull(points), (1,))
    is_strokes = not morph(area, cv2.MORPH_ERODE, 5 * stroke).any()
    is_letters = is_strokes and sharp.sum() < _SOLID * cv2.countNonZero(hull)
    return bool(is_flat and abs(level) >= _INK and is_letters)
