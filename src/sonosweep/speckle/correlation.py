"""Aligns two textures in their plane and correlates their patches, without resampling either.

Resampling blurs speckle, and the loss would read as travel. So each patch is correlated at the
3 x 3 whole shifts about its expected place, and a surface is laid through those nine numbers. The
motion is the one at which the surfaces' sum peaks. No patch chooses a peak of its own, so faint
correlations are neither raised by chance nor left out.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from sonosweep.core.arrays import Bools, Floats, Ints, Singles
from sonosweep.core.kernels import kernel
from sonosweep.speckle.filtering import Texture
from sonosweep.speckle.patches import PatchGrid

_SEARCH_BELOW = 0.5  # a weaker match may be a side lobe, with the true peak farther off
_SEARCH_HALVED_PX = 12
_ROUNDS, _SETTLED_PX = 10, 0.005
# Lifting the correlations by this share of the peak before fitting a Gaussian suits the shape of
# band-passed speckle, which lies between a Gaussian and a parabola.
_LIFT = 0.7
_PATCH_SCATTER_PX = 2.5  # unrelated patches' correlation scatters by this over their size
_STRAY_PX = 0.5  # a clear patch this far from the common motion counts half
TYPICAL_QUANTILE = 2 / 3


@dataclass(frozen=True, eq=False)
class Match:
    """`correlations` has one value a patch, NaN where there is none, and `typical` is their upper
    tercile, which a picture that is half noise still has.

    `motion`, 2 x 3, takes (1, x, y) of a patch of the new frame, from the patches' centroid, to how
    far its content lay from there in the old frame. All are in working pixels. Being affine, it
    also absorbs the strain that probe pressure causes.
    """

    motion: Floats
    correlations: Singles
    typical: float


def match(
    new: Texture, old: Texture, grid: PatchGrid, guess: Floats, own_peaks: bool = False
) -> Match:
    """Refine a guess at the motion that is right to a pixel or two.

    With `own_peaks` each patch is read at its own peak, as version 1 probe files need.
    """
    motion = guess.copy()
    correlations, typical = _match(
        new.values,
        old.values,
        np.isfinite(new.features[:, 0] + old.features[:, 0]),
        grid.corners,
        grid.affine_terms,
        grid.allowed,
        grid.size,
        motion,
        own_peaks,
    )
    return Match(motion, correlations, typical)


def search(
    new: Texture, old: Texture, grid: PatchGrid, guess: Floats, own_peaks: bool = False
) -> Match:
    """As `match`, but look farther afield when the guess leads to no strong match."""
    near = match(new, old, grid, guess, own_peaks)
    if near.typical >= _SEARCH_BELOW:
        return near
    before, after = (cv2.pyrDown(texture.values * grid.inside) for texture in (old, new))
    reach = max(min(_SEARCH_HALVED_PX, min(after.shape) // 4), 1)
    scores = cv2.matchTemplate(before, after[reach:-reach, reach:-reach], cv2.TM_CCORR)
    wide = np.zeros((2, 3))
    wide[:, 0] = 2 * (np.array(cv2.minMaxLoc(scores)[3]) - reach)
    return max(near, match(new, old, grid, wide, own_peaks), key=lambda found: found.typical)


def chance_correlation(grid: PatchGrid) -> float:
    """The typical correlation that `search` may find between unrelated frames, at most."""
    return float(_PATCH_SCATTER_PX / grid.size * (0.45 + 4.5 / np.sqrt(len(grid.corners))))


@kernel
def _match(
    new: Singles,
    old: Singles,
    valid: Bools,
    corners: Ints,
    terms: Floats,
    allowed: Bools,
    size: int,
    motion: Floats,
    own_peaks: bool,
) -> tuple[Singles, float]:
    count = len(corners)
    patch_buffer = np.zeros(size * (size + 2), np.float32)
    window_buffer = np.zeros((size + 2) ** 2, np.float32)
    nine = np.empty(9)
    tried = np.full((count, 2), 1e9)
    local = np.empty((count, 4))
    surfaces = np.full((count, 7), np.nan)
    heights = np.full(count, np.nan, np.float32)
    change = np.inf
    for round_ in range(_ROUNDS + 1):
        for patch in range(count):
            want_x, want_y = _expected(motion, terms, patch)
            off = max(abs(want_x - tried[patch, 0]), abs(want_y - tried[patch, 1]))
            if valid[patch] and off >= 0.6:
                tried[patch, 0], tried[patch, 1] = np.rint(want_x), np.rint(want_y)
                x, y = corners[patch, 0], corners[patch, 1]
                old_x, old_y = x + int(tried[patch, 0]), y + int(tried[patch, 1])
                surfaces[patch, 0] = np.nan
                if _within(allowed, x, y) and _within(allowed, old_x, old_y):
                    _correlate(
                        new, old, x, y, old_x, old_y, size, patch_buffer, window_buffer, nine
                    )
                    _fit_surface(nine, surfaces[patch])
            along_x, along_y = want_x - tried[patch, 0], want_y - tried[patch, 1]
            heights[patch] = _evaluate(surfaces[patch], along_x, along_y, local[patch])
        typical = _quantile(heights)
        if round_ == _ROUNDS or change < _SETTLED_PX:
            break
        change = _refit(motion, terms, heights, local, typical, round_ > 0)
    if own_peaks:
        for patch in range(count):
            heights[patch] = _own_peak(surfaces[patch], local[patch])
        typical = _quantile(heights)
    return heights, typical


@kernel
def _expected(motion: Floats, terms: Floats, patch: int) -> tuple[float, float]:
    x, y = terms[patch, 1], terms[patch, 2]
    return (
        motion[0, 0] + motion[0, 1] * x + motion[0, 2] * y,
        motion[1, 0] + motion[1, 1] * x + motion[1, 2] * y,
    )


@kernel
def _within(allowed: Bools, x: int, y: int) -> bool:
    return 0 <= y < allowed.shape[0] and 0 <= x < allowed.shape[1] and bool(allowed[y, x])


@kernel
def _quantile(values: Singles) -> float:
    """The typical one of the numbers, to 1/1024, or 0 where there are too few."""
    counts, total = np.zeros(1025, np.int32), 0
    for value in values:
        if not np.isnan(value):
            counts[int(min(max(value, 0), 1) * 1024)] += 1
            total += 1
    below = 0
    for level in range(1025 if total >= 4 else 0):
        below += counts[level]
        if below >= TYPICAL_QUANTILE * total:
            return level / 1024
    return 0.0


@kernel
def _correlate(
    new: Singles,
    old: Singles,
    x: int,
    y: int,
    old_x: int,
    old_y: int,
    size: int,
    patch: Singles,
    window: Singles,
    nine: Floats,
) -> None:
    """Pearson's correlation at the nine shifts, row by row."""
    # With both laid out flat at one row length, each shift is one long dot product.
    wide, zero, one = size + 2, 0 * size, size // size  # a literal would be compiled apart
    _copy_square(new, x, y, size, patch, wide)
    _copy_square(old, old_x - 1, old_y - 1, wide, window, wide)
    middle, lower = window[wide:], window[2 * wide :]
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = np.float32(0)
    for at in range(size * wide - 2):
        value = patch[at]
        s0 += value * window[at]
        s1 += value * window[at + 1]
        s2 += value * window[at + 2]
        s3 += value * middle[at]
        s4 += value * middle[at + 1]
        s5 += value * middle[at + 2]
        s6 += value * lower[at]
        s7 += value * lower[at + 1]
        s8 += value * lower[at + 2]
    area = size * size
    total, squares = _sums(patch, zero, size * wide, one)
    mean, power = total / area, squares - total * total / area
    # A shifted patch is the window without two of its rows and two of its columns.
    whole = _sums(window, zero, wide * wide, one)
    lines = (0, 1, size, size + 1)
    rows, cols = _edge_sums(window, size, wide, one), _edge_sums(window, size, one, wide)
    left_out = ((2, 3), (0, 3), (0, 1))
    for shift, product in enumerate((s0, s1, s2, s3, s4, s5, s6, s7, s8)):
        total, squares = whole
        for row in left_out[shift // 3]:
            total, squares = total - rows[row][0], squares - rows[row][1]
            for col in left_out[shift % 3]:
                corner = window[lines[row] * wide + lines[col]]
                total, squares = total + corner, squares + corner * corner
        for col in left_out[shift % 3]:
            total, squares = total - cols[col][0], squares - cols[col][1]
        old_power = squares - total * total / area
        nine[shift] = (product - mean * total) / np.sqrt(max(power * old_power, 1e-20))


@kernel
def _copy_square(picture: Singles, x: int, y: int, size: int, flat: Singles, wide: int) -> None:
    # Unsigned indices spare the check for negative ones, which would keep the loop scalar.
    for row in range(size):
        source, start, target = np.uint64(y + row), np.uint64(x), np.uint64(row * wide)
        for col in range(np.uint64(size)):
            flat[target + np.uint64(col)] = picture[source, start + np.uint64(col)]


@kernel
def _edge_sums(
    window: Singles, size: int, across: int, along: int
) -> tuple[tuple[float, float], ...]:
    """`_sums` of the first two and the last two rows or columns."""
    return (
        _sums(window, 0 * across, size + 2, along),
        _sums(window, across, size + 2, along),
        _sums(window, size * across, size + 2, along),
        _sums(window, (size + 1) * across, size + 2, along),
    )


@kernel
def _sums(flat: Singles, start: int, count: int, stride: int) -> tuple[float, float]:
    """The sum of some evenly spaced values, and that of their squares."""
    total = squares = np.float32(0)
    for step in range(count):
        value = flat[np.uint64(start + step * stride)]
        total += value
        squares += value * value
    return float(total), float(squares)


@kernel
def _fit_surface(nine: Floats, surface: Floats) -> None:
    """A Gaussian through the nine correlations, lifted: its logarithm's Taylor coefficients."""
    top, bottom = 0.2, 1.0
    for value in nine:
        top, bottom = max(top, value), min(bottom, value)
    lift = max(_LIFT * top, 0.3 * top - bottom)
    centre = np.log(nine[4] + lift)
    left, right = np.log(nine[3] + lift), np.log(nine[5] + lift)
    up, down = np.log(nine[1] + lift), np.log(nine[7] + lift)
    twist = np.log((nine[2] + lift) * (nine[6] + lift) / (nine[0] + lift) / (nine[8] + lift)) / 4
    surface[0], surface[1], surface[2] = centre, (right - left) / 2, (down - up) / 2
    surface[3], surface[4] = 2 * centre - left - right, 2 * centre - up - down
    surface[5], surface[6] = twist, lift


@kernel
def _evaluate(surface: Floats, x: float, y: float, local: Floats) -> float:
    """The correlation at (x, y). `local` gets its slopes and its downward bends along x and y."""
    if np.isnan(surface[0]):
        return np.nan
    slope_x = surface[1] - surface[3] * x - surface[5] * y
    slope_y = surface[2] - surface[4] * y - surface[5] * x
    lifted = np.exp(surface[0] + ((surface[1] + slope_x) * x + (surface[2] + slope_y) * y) / 2)
    local[0], local[1] = lifted * slope_x, lifted * slope_y
    local[2], local[3] = lifted * surface[3], lifted * surface[4]
    return float(min(max(lifted - surface[6], -1.0), 1.0))


@kernel
def _own_peak(surface: Floats, local: Floats) -> float:
    """The surface's greatest height within a pixel of its middle."""
    bend_x, bend_y = max(surface[3], 0.02), max(surface[4], 0.02)
    x = y = 0.0
    for _ in range(3):
        x = min(max((surface[1] - surface[5] * y) / bend_x, -1.0), 1.0)
        y = min(max((surface[2] - surface[5] * x) / bend_y, -1.0), 1.0)
    return _evaluate(surface, x, y, local)


@kernel
def _refit(
    motion: Floats, terms: Floats, heights: Singles, local: Floats, typical: float, robust: bool
) -> float:
    """One Newton step of the affine motion up the surfaces' weighted sum. Returns its size."""
    normal, gradient = np.zeros((2, 3, 3)), np.zeros((2, 3))
    # Capping the weights keeps a few static patches, such as reverberations, from holding it back.
    cap = min(max(typical, 0.3), 0.97)
    for patch in range(len(terms)):
        if np.isnan(heights[patch]):
            continue
        shared = min(max(heights[patch], 0.05), cap)
        weight = shared / (1 - shared * shared)
        bends = max(local[patch, 2], 0.01), max(local[patch, 3], 0.01)
        if robust:  # a faint patch strays by chance, which is no reason to doubt it
            stray = (local[patch, 0] / bends[0]) ** 2 + (local[patch, 1] / bends[1]) ** 2
            weight /= 1 + stray * shared**4 / _STRAY_PX**2
        for axis in range(2):
            for i in range(3):
                gradient[axis, i] += weight * terms[patch, i] * local[patch, axis]
                for j in range(3):
                    normal[axis, i, j] += weight * bends[axis] * terms[patch, i] * terms[patch, j]
    change = 0.0
    for axis in range(2):
        for i in range(3):  # damped, for when the valid patches lie along one line
            normal[axis, i, i] += 1e-6 + (25 * normal[axis, 0, 0] if i else 0)
        step = np.zeros(3)
        for _ in range(10):  # Gauss-Seidel: the terms are nearly orthogonal
            for i in range(3):
                row = normal[axis, i]
                reached = row[0] * step[0] + row[1] * step[1] + row[2] * step[2]
                step[i] += (gradient[axis, i] - reached) / row[i]
        size = abs(step[0]) + abs(step[1] * terms[0, 1]) + abs(step[2] * terms[0, 2])
        for i in range(3):
            motion[axis, i] += step[i] / max(size, 1.0)
        change = max(change, size)
    return change
