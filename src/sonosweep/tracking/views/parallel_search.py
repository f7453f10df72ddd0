"""Where a pass may lie beside another: either way along, and with the probe either way round."""

import numpy as np
from scipy import fft

from sonosweep.core.arrays import Floats, Singles
from sonosweep.core.geometry import pose_from_rotvec_translation, transform_points
from sonosweep.tracking.views.arrangement import Arrangement
from sonosweep.tracking.views.stack import COARSE, Stack
from sonosweep.tracking.views.view import LOG_LENGTH, View, arcs

_STRETCHES = np.arange(-7, 8) * 0.15
_DOWN, _SINKING = 1 / 36, 3  # the step in depth as a share of the side, and how many either way
_REACH = 12  # slabs on either side of the chosen one; over more, two hands drift apart
_MIN_OVERLAP = 0.12  # of a picture
_MIN_SLABS = 4


def parallel_starts(fixed: View, moving: View, index: int, count: int) -> list[Arrangement]:
    """The best places for the stretch round this index in the moving view's coarse stack."""
    first, second = (view.stack(COARSE, view.shape[LOG_LENGTH]) for view in (fixed, moving))
    node, second = (
        int(second.keys[index]),
        second.select(slice(max(index - _REACH, 0), index + _REACH)),
    )
    step_mm, down_mm = first.smoothing_mm, _DOWN * fixed.side_mm
    sizes_mm = np.array([view.thumbnails.half_size_mm for view in (fixed, moving)])
    cols, half_mm = int(sizes_mm[:, 0].max() / step_mm) + 2, sizes_mm[:, 1].min()
    fixed_y, moving_y = (view.thumbnails.middle_mm(half_mm) for view in (fixed, moving))
    x_mm, y_mm = (
        np.linspace(-cols, cols, 2 * cols + 1) * step_mm,
        np.arange(-half_mm, half_mm, down_mm),
    )
    sunk_mm = np.arange(-_SINKING, _SINKING + 1) * down_mm

    still = _steadied(fixed, first, x_mm, fixed_y + y_mm)
    moved = np.array([_steadied(moving, second, x_mm, moving_y + y_mm + each) for each in sunk_mm])
    moved = np.array([moved, moved[..., ::-1]])
    # Both are (fixed slabs, moving slabs, ways round, steps down, shifts).
    table = _over_shifts(still, moved)
    areas = _over_shifts(
        *(np.float32(each != 0).mean(-3, keepdims=True) for each in (still, moved))
    )
    areas = areas[0, 0] * step_mm * down_mm / fixed.side_mm**2
    table *= (areas > _MIN_OVERLAP) / np.sqrt(areas.clip(_MIN_OVERLAP))

    along_mm = fixed.shares[first.keys] * np.exp(fixed.shape[LOG_LENGTH])
    runs_mm = (moving.shares[second.keys] - moving.shares[node]) * np.exp(moving.shape[LOG_LENGTH])
    rates = np.outer([1, -1], np.exp(_STRETCHES)).ravel()
    scores = np.array([_along(table, along_mm, rate * runs_mm) for rate in rates])
    starts = []
    for _ in range(count):
        rate, key, way, sunk, shift = np.unravel_index(scores.argmax(), scores.shape)
        if scores[rate, key, way, sunk, shift] <= 0:
            break
        same_sense = rates * rates[rate] > 0
        scores[same_sense, max(key - 2, 0) : key + 3, way, :, max(shift - 3, 0) : shift + 4] = 0
        aside_mm = (shift - scores.shape[-1] // 2) * step_mm
        pose = arcs(fixed.shape, fixed.shares[first.keys[[key]]])[0]
        pose = pose @ pose_from_rotvec_translation(
            [0, 0, 0, aside_mm, fixed_y - moving_y - sunk_mm[sunk], 0]
        )
        pose = pose * [(-1) ** way, 1, np.sign(rates[rate]), 1] @ moving.sways[node]
        shapes = np.append(
            fixed.shape, moving.shape + np.log(abs(rates[rate])) * np.eye(4)[LOG_LENGTH]
        )
        starts.append(Arrangement.of(fixed, moving, shapes, node, pose, is_crossing=False))
    return starts


def _steadied(view: View, stack: Stack, x_mm: Floats, y_mm: Floats) -> Singles:
    """The slabs on a grid, with their sway undone: (keys, rows, cols)."""
    grid = np.stack(np.meshgrid(x_mm, y_mm, 0), axis=-1)[:, :, 0]
    points = (transform_points(back, grid) for back in np.linalg.inv(view.sways[stack.keys]))
    return np.array([stack.at(index, each[..., :2]) for index, each in enumerate(points)])


def _over_shifts(fixed: Singles, moving: Singles) -> Singles:
    """The products of every slab with every other, at every shift along x, the middle one none."""
    size = 2 * fixed.shape[-1]
    spectra = np.einsum(
        "ayf,wsbyf->abwsf", fft.rfft(fixed, size), fft.rfft(moving, size).conj(), optimize=True
    )
    return np.asarray(fft.fftshift(fft.irfft(spectra, size), axes=-1))


def _along(table: Singles, along_mm: Floats, runs_mm: Floats) -> Singles:
    """The score of the moving slabs at `runs_mm` from each fixed one."""
    places = np.interp(along_mm[:, None] + runs_mm, along_mm, np.arange(len(along_mm)), -1, -1)
    met, inside = np.rint(places).astype(int), places >= 0
    sums = np.zeros((len(along_mm), *table.shape[2:]), np.float32)
    for slab, rows in enumerate(inside.T):
        sums[rows] += table[met[rows, slab], slab]
    # Slabs that meet the same fixed one tell no more than one of them.
    counts, distinct = inside.sum(axis=1), (inside & (np.diff(met, prepend=-2) != 0)).sum(axis=1)
    weights = (distinct >= _MIN_SLABS) * np.sqrt(distinct) / counts.clip(1)
    return np.asarray(sums * weights[:, None, None, None].astype(np.float32))
