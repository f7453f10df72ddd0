"""The compiled loop that writes frames into voxels.

Each frame visits the voxels near its plane and looks up their grey level, which leaves no holes
whatever the voxel size. A voxel between two neighbouring frames is shared between them by distance.
"""

import numpy as np
from numpy.typing import NDArray

from sonosweep.core.arrays import Bytes, Floats, Ints, Singles
from sonosweep.core.kernels import kernel

Words = NDArray[np.uint32]

MEAN, MAXIMUM, LATEST = range(3)
OUTSIDE, SHADOW, ECHO = range(3)

# The rows of a frame's `maps`: each is linear in a voxel's index (x, y, z, 1). Distances are signed
# and in voxels: to the frame's own plane, and to those of the frames before and after it.
# They are NumPy's integers, since Numba compiles a function anew for each Python integer.
COL, ROW, OWN, BEFORE, AFTER = np.arange(5)

# The columns of `limits`: how far the frame reaches behind and ahead of its plane, the widest gap
# to fill on either side, all in voxels, and the frame's weight.
BEHIND, AHEAD, GAP_BEFORE, GAP_AFTER, TRUST = range(5)

HALF_VOXEL = 0.5001  # a little more, so that a plane midway between two layers is not lost
_SHADOW_WEIGHT = 1e-4  # a shadow counts as scanned, but gives way to any echo
_LANES = 16  # voxels that the processor's vector instructions handle in one go, at most
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


@kernel
def pack(grey: Bytes, states: Bytes, words: Words) -> None:
    """Put each cell and the next into one word, so that two loads fetch all four round a point."""
    for at in range(len(words) - 1):
        words[at] = grey[at] | grey[at + 1] << 8 | states[at] << 16 | states[at + 1] << 24
    words[-1] = 0


@kernel
def insert(
    sums: Singles,
    cells: Words,
    maps: Floats,
    limits: Floats,
    boxes: Ints,
    variances: Floats,
    mode: int,
    linear: bool,
    first_row: int,
    end_row: int,
) -> None:
    """Add frames, in order, to some rows of `sums`: (channels, z, y, x).

    The channels are weight, weighted grey level and, if there is a third, weighted position error.
    `cells` is (frames, rows, cols), packed. `boxes` bounds each frame's voxels: (frames, 2, xyz).
    `variances` gives each frame's position variance as a quadratic form of (col, row, 1).
    """
    rows, cols = cells.shape[1:]
    numbers = np.zeros((4, sums.shape[3] + _LANES), np.float32)
    weights, values, acrosses, downs = numbers[0], numbers[1], numbers[2], numbers[3]
    fetched = np.zeros((3, sums.shape[3] + _LANES), np.uint32)
    places, aboves, belows = fetched[0], fetched[1], fetched[2]
    for frame in range(len(cells)):
        words, to, limit, box = cells[frame].ravel(), maps[frame], limits[frame], boxes[frame]
        for z in range(box[0, 2], box[1, 2]):
            for y in range(max(box[0, 1], first_row), min(box[1, 1], end_row)):
                low, high = float(box[0, 0]), box[1, 0] - 1.0
                low, high = _narrow(low, high, to, OWN, y, z, limit[BEHIND], limit[AHEAD])
                if low > high:
                    continue
                low, high = _narrow(low, high, to, COL, y, z, 0.0, cols - 1.0)
                low, high = _narrow(low, high, to, ROW, y, z, 0.0, rows - 1.0)
                if low > high:
                    continue
                x = int(np.ceil(low))
                count = int(high) + 1 - x
                padded = (count + _LANES - 1) // _LANES * _LANES
                _weigh(weights, padded, to, x, y, z, limit, linear and mode == MEAN)
                _locate(places, acrosses, downs, padded, to, x, y, z, rows, cols)
                for n in range(count):
                    aboves[n], belows[n] = words[places[n]], words[np.uint32(places[n] + cols)]
                _blend(weights, values, padded, aboves, belows, acrosses, downs, linear)
                if mode != MEAN:
                    _replace(sums, weights, values, count, x, y, z, mode)
                for n in range(count):
                    sums[0, z, y, np.uint64(x + n)] += weights[n]
                    sums[1, z, y, np.uint64(x + n)] += weights[n] * values[n]
                if len(sums) > 2:
                    for n in range(count):
                        col, row = _at(to, COL, x + n, y, z), _at(to, ROW, x + n, y, z)
                        sums[2, z, y, x + n] += weights[n] * _deviation(variances, frame, col, row)


@kernel
def grey_levels(weights: Singles, totals: Singles, grey: Bytes) -> None:
    """Fill a flat array of voxels: 0 where nothing was scanned, else 1 to 255."""
    for at in range(len(grey)):
        level = min(max(totals[at] / weights[at] + _HALF, _ONE), np.float32(255))
        grey[at] = np.int32(level if weights[at] > 0 else _ZERO)


@kernel
def _at(maps: Floats, which: np.int_, x: int, y: int, z: int) -> float:
    return float(maps[which, 0] * x + maps[which, 1] * y + maps[which, 2] * z + maps[which, 3])


@kernel
def _line(maps: Floats, which: np.int_, x: int, y: int, z: int) -> tuple[np.float32, np.float32]:
    """A map's value at a voxel, and its change from each voxel to the next along x."""
    return np.float32(_at(maps, which, x, y, z)), np.float32(maps[which, 0])


@kernel
def _narrow(
    low: float, high: float, maps: Floats, which: np.int_, y: int, z: int, least: float, most: float
) -> tuple[float, float]:
    """The part of `low <= x <= high` where a map lies between `least` and `most`."""
    start, slope = _at(maps, which, 0, y, z), maps[which, 0]
    if abs(slope) < 1e-12:
        return (low, high) if least <= start <= most else (1.0, 0.0)
    one, other = (least - start) / slope, (most - start) / slope
    return max(low, min(one, other)), min(high, max(one, other))


@kernel
def _weigh(
    weights: Singles, count: int, to: Floats, x: int, y: int, z: int, limit: Floats, blend: bool
) -> None:
    """The frame's weight in each voxel of a run, from its distance to it and to its neighbours."""
    own_0, own_step = _line(to, OWN, x, y, z)
    before_0, before_step = _line(to, BEFORE, x, y, z)
    after_0, after_step = _line(to, AFTER, x, y, z)
    gap_before, gap_after = np.float32(limit[GAP_BEFORE]), np.float32(limit[GAP_AFTER])
    trust = np.float32(limit[TRUST])
    for n in range(count):
        along = np.float32(np.int32(n))
        own = own_0 + own_step * along
        share = max(
            _share(own, before_0 + before_step * along, gap_before),
            _share(own, after_0 + after_step * along, gap_after),
        )
        near = _ONE - abs(own) * np.float32(1 / HALF_VOXEL)
        is_nearest = (share >= np.float32(1 - HALF_VOXEL)) | (near > 0)
        weights[n] = trust * (max(share, near) if blend else np.float32(is_nearest))


@kernel
def _share(own: np.float32, other: np.float32, widest: np.float32) -> np.float32:
    """A frame's share of a voxel that lies between it and a neighbour, given both distances."""
    gap = abs(own - other)
    return abs(other) / gap if (own * other < 0) & (gap <= widest) else _ZERO


@kernel
def _locate(
    places: Words,
    acrosses: Singles,
    downs: Singles,
    count: int,
    to: Floats,
    x: int,
    y: int,
    z: int,
    rows: int,
    cols: int,
) -> None:
    """The cell under each voxel of a run, and how far into that cell the voxel lies."""
    col_0, col_step = _line(to, COL, x, y, z)
    row_0, row_step = _line(to, ROW, x, y, z)
    for n in range(count):
        along = np.float32(np.int32(n))
        col = min(max(col_0 + col_step * along, _ZERO), np.float32(cols - 1.01))
        row = min(max(row_0 + row_step * along, _ZERO), np.float32(rows - 1.01))
        acrosses[n], downs[n] = col - np.floor(col), row - np.floor(row)
        places[n] = np.int32(row) * cols + np.int32(col)


@kernel
def _blend(
    weights: Singles,
    values: Singles,
    count: int,
    aboves: Words,
    belows: Words,
    acrosses: Singles,
    downs: Singles,
    linear: bool,
) -> None:
    """The grey level of each voxel of a run. Weights drop in shadows and outside the region."""
    for n in range(count):
        above, below, across, down = aboves[n], belows[n], acrosses[n], downs[n]
        nearest = below if down >= _HALF else above
        nearest = np.uint32(nearest >> 8) if across >= _HALF else nearest
        upper = _byte(above, 0) + across * (_byte(above, 1) - _byte(above, 0))
        lower = _byte(below, 0) + across * (_byte(below, 1) - _byte(below, 0))
        values[n] = upper + down * (lower - upper) if linear else _byte(nearest, 0)
        state = _byte(nearest, 2)
        weights[n] *= _ONE if state == np.float32(ECHO) else state * np.float32(_SHADOW_WEIGHT)


@kernel
def _byte(word: np.uint32, which: int) -> np.float32:
    return np.float32(np.int32(word >> 8 * which & 255))


@kernel
def _replace(
    sums: Singles, weights: Singles, values: Singles, count: int, x: int, y: int, z: int, mode: int
) -> None:
    """Empty each voxel of a run that the new value should replace, and drop the other values."""
    for n in range(count):
        held, total = sums[0, z, y, x + n], sums[1, z, y, x + n]
        wins = values[n] * held >= total if mode == MAXIMUM else weights[n] > held / 2
        if wins and weights[n] > 0:
            for channel in range(len(sums)):
                sums[channel, z, y, x + n] = 0
        else:
            weights[n] = 0


@kernel
def _deviation(forms: Floats, frame: int, col: float, row: float) -> float:
    point, variance = (col, row, 1.0), 0.0
    for one in range(3):
        for other in range(3):
            variance += point[one] * forms[frame, one, other] * point[other]
    return float(np.sqrt(max(variance, 0.0)))
