"""Finds the scanned region of a sweep: the shape that its echoes fill, less what is drawn on it."""

from dataclasses import replace

import numpy as np

from sonosweep.core.arrays import Bools, Bytes, Floats
from sonosweep.core.errors import InputError
from sonosweep.core.holes import without_lettered_holes
from sonosweep.core.region import Region
from sonosweep.core.sweep import Sweep
from sonosweep.screen.annotations import find_passing_marks, stroke_px
from sonosweep.screen.echoes import find_echoes
from sonosweep.screen.geometry import fit_shape

_SAMPLES = 12  # frames looked at, however long the sweep
_TEXT_SAMPLES = 25  # and for text that comes and goes


def find_region(sweep: Sweep) -> Region:
    """The scanned pixels of a sweep and the apex of its beams.

    The region is the rectangle, trapezoid or fan around the echoes, with its dark parts, and
    without the text and marks that stay in place on top of it. `sweep.window_px` bounds the search
    and `sweep.mask` replaces it. Without a pixel size, the region's millimetres are pixels.
    """
    mm_from_px = np.eye(2) if sweep.spacing_mm is None else sweep.mm_from_px
    frames, whole = _samples(sweep.frames), (0, 0, *sweep.shape[::-1])
    window = sweep.window_px or whole
    if sweep.mask is not None:
        outline = fit_shape(sweep.mask, mm_from_px)
        exact = _share_inside(outline.mask, sweep.mask) > 0.97
        region = replace(outline, mask=sweep.mask, shape=outline.shape if exact else "custom")
    elif found := _search(frames, window, mm_from_px):
        region = _without_passing_text(found, sweep.frames)
    else:
        raise _nothing_found(frames)
    if region.apex_mm is None and (sweep.mask is not None or window != whole):
        # A box chosen inside a fan has no slanting sides, yet its beams spread like the fan's.
        around = _search(frames, whole, mm_from_px)
        if around and around.apex_mm and _share_inside(region.mask, around.mask) > 0.8:
            return replace(region, shape="custom", apex_mm=around.apex_mm)
    return region


def _samples(frames: Bytes) -> Bytes:
    """Some evenly spread frames, but no black ones, beside which all text would seem to change."""
    some = frames[_spread_over(frames, _SAMPLES)]
    spans = np.ptp(some, axis=(1, 2))
    return np.asarray(some[spans >= spans.max() // 8])


def _spread_over(frames: Bytes, count: int) -> list[int]:
    return sorted({round(place) for place in np.linspace(0, len(frames) - 1, count).tolist()})


def _without_passing_text(region: Region, frames: Bytes) -> Region:
    left, top, right, bottom = region.box_px
    box, mask = np.s_[top:bottom, left:right], region.mask.copy()
    some = [frames[number][box] for number in _spread_over(frames, _TEXT_SAMPLES)]
    mask[box] &= ~find_passing_marks(some, mask[box].copy(), stroke_px(mask.shape))
    return replace(region, mask=without_lettered_holes(mask if mask.any() else region.mask))


def _search(frames: Bytes, window: tuple[int, ...], mm_from_px: Floats) -> Region | None:
    left, top, right, bottom = (max(edge, 0) for edge in window)
    inside = np.s_[..., top:bottom, left:right]
    if not frames[inside].size:
        raise InputError(
            f"The window {window} holds no pixel of a {frames.shape[2]} x {frames.shape[1]} frame.",
            hint="Give it as left, top, right and bottom, in pixels.",
        )
    echoes, marks = np.zeros((2, *frames.shape[1:]), bool)
    echoes[inside], marks[inside] = find_echoes(np.ascontiguousarray(frames[inside]))
    if not (echoes & ~marks).any():
        return None
    region = fit_shape(echoes, mm_from_px)
    return replace(region, mask=region.mask & ~marks)


def _share_inside(part: Bools, whole: Bools) -> float:
    return float(np.count_nonzero(part & whole) / np.count_nonzero(part))


def _nothing_found(frames: Bytes) -> InputError:
    if len(frames) == 1 or np.ptp(frames) == 0:
        return InputError(
            "The frames are blank: they show no echoes.",
            hint="Check that this is the right file, and that the probe touched the skin.",
        )
    return InputError(
        "No echoes change from frame to frame: the picture is frozen or blank.",
        hint="Record while the scanner is live and the probe moves.",
    )
