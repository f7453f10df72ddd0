"""The compiled loop that writes frames into voxels.

Each frame visits the voxels near its plane and looks up their grey level, which leaves no holes
whatever the voxel size. A voxel between two neighbouring frames is shared between them by distance.
"""

import numpy as np

from sonosweep.core.arrays import Bytes, Floats, Ints, Singles
from sonosweep.core.kernels import kernel

MEAN, MAXIMUM, LATEST = range(3)
OUTSIDE, SHADOW, ECHO = range(3)

# The rows of a frame's `maps`: each is linear in a voxel's index (x, y, z, 1). Distances are signed
# and in voxels: to the frame's own plane, and to those of the frames before and after it.
COL, ROW, OWN, BEFORE, AFTER = range(5)

# The columns of `limits`: how far the frame reaches behind and ahead of its plane, the widest gap
# to fill on either side, all in voxels, and the frame's weight.
BEHIND, AHEAD, GAP_BEFORE, GAP_AFTER, TRUST = range(5)

HALF_VOXEL = 0.5001  # a little more, so that a plane midway between two layers is not lost
_SHADOW_WEIGHT = 1e-4  # a shadow counts as scanned, but gives way to any echo


@kernel
def insert(
    sums: Singles,
    cells: Bytes,
    maps: Floats,
    limits: Floats,
    boxes: Ints,
    variances: Floats,
    mode: int,
    linear: bool,
    first_row: int,
    end_row: int,
) -> None:
    """Add frames, in order, to some rows of `sums`: (z, y, x, channels).

    The channels are weight, weighted grey level and, if there is a third, weighted position error.
    `cells` is (frames, 2, rows, cols). `boxes` bounds each frame's voxels: (frames, 2, xyz).
    `variances` gives each frame's position variance as a quadratic form of (col, row, 1).
    """
    last_row, last_col = cells.shape[2] - 1.001, cells.shape[3] - 1.001
    blend = linear and mode == MEAN
    for frame in range(len(cells)):
        grey, states, to, form = cells[frame, 0], cells[frame, 1], maps[frame], variances[frame]
        limit, box = limits[frame], boxes[frame]
        gap_before, gap_after, trust = limit[GAP_BEFORE], limit[GAP_AFTER], limit[TRUST]
        d_col, d_row, d_own = to[COL, 0], to[ROW, 0], to[OWN, 0]
        d_before, d_after = to[BEFORE, 0], to[AFTER, 0]
        for z in range(box[0, 2], box[1, 2]):
            for y in range(max(box[0, 1], first_row), min(box[1, 1], end_row)):
                own_0 = _at_row(to, OWN, y, z)
                low, high = float(box[0, 0]), box[1, 0] - 1.0
                low, high = _narrow(low, high, own_0, d_own, limit[BEHIND], limit[AHEAD])
                if low > high:
                    continue
                col_0, row_0 = _at_row(to, COL, y, z), _at_row(to, ROW, y, z)
                low, high = _narrow(low, high, col_0, d_col, 0.001, last_col)
                low, high = _narrow(low, high, row_0, d_row, 0.001, last_row)
                if low > high:
                    continue
                before_0, after_0 = _at_row(to, BEFORE, y, z), _at_row(to, AFTER, y, z)
                line = sums[z, y]
                for x in range(np.uint64(np.ceil(low)), np.uint64(high + 1)):
                    own = own_0 + d_own * x
                    share = max(
                        _share(own, before_0 + d_before * x, gap_before),
                        _share(own, after_0 + d_after * x, gap_after),
                    )
                    near = 1 - abs(own) * (1 / HALF_VOXEL)
                    weight = max(share, near) if blend else 1.0 * (share >= 0.4999 or near > 0)
                    col, row = col_0 + d_col * x, row_0 + d_row * x
                    nearest = np.uint32(row + 0.5), np.uint32(col + 0.5)
                    state = states[nearest]
                    if weight <= 0 or state == OUTSIDE:
                        continue
                    value = _bilinear(grey, col, row) if linear else float(grey[nearest])
                    weight *= trust if state == ECHO else trust * _SHADOW_WEIGHT
                    if mode != MEAN:
                        held = line[x, 0]
                        if mode == MAXIMUM and value * held < line[x, 1]:
                            continue
                        if mode == LATEST and state == SHADOW and held > 1.5 * _SHADOW_WEIGHT:
                            continue
                        for channel in range(line.shape[1]):
                            line[x, channel] = 0
                    line[x, 0] += weight
                    line[x, 1] += weight * value
                    if line.shape[1] > 2:
                        line[x, 2] += weight * _deviation(form, col, row)


@kernel
def grey_levels(sums: Singles, grey: Bytes) -> None:
    """Fill `grey`, (y, x), from one layer of sums: 0 where nothing was scanned, else 1 to 255."""
    for y in range(grey.shape[0]):
        for x in range(grey.shape[1]):
            weight = sums[y, x, 0]
            grey[y, x] = min(max(sums[y, x, 1] / weight + 0.5, 1.0), 255.0) if weight > 0 else 0.0


@kernel
def _at_row(maps: Floats, which: int, y: int, z: int) -> float:
    return float(maps[which, 1] * y + maps[which, 2] * z + maps[which, 3])


@kernel
def _narrow(
    low: float, high: float, start: float, slope: float, least: float, most: float
) -> tuple[float, float]:
    """The part of `low <= x <= high` where `least <= start + slope * x <= most`."""
    if abs(slope) < 1e-12:
        return (low, high) if least <= start <= most else (1.0, 0.0)
    one, other = (least - start) / slope, (most - start) / slope
    return max(low, min(one, other)), min(high, max(one, other))


@kernel
def _share(own: float, other: float, widest: float) -> float:
    """A frame's share of a voxel that lies between it and a neighbour, given both distances."""
    gap = abs(own - other)
    return abs(other) / gap if own * other < 0 and gap <= widest else 0.0


@kernel
def _bilinear(grey: Bytes, col: float, row: float) -> float:
    left, top = np.uint32(col), np.uint32(row)
    right, bottom = left + np.uint32(1), top + np.uint32(1)
    across, down = col - left, row - top
    upper = (1 - across) * grey[top, left] + across * grey[top, right]
    lower = (1 - across) * grey[bottom, left] + across * grey[bottom, right]
    return float(upper + down * (lower - upper))


@kernel
def _deviation(form: Floats, col: float, row: float) -> float:
    variance = form[2, 2] + col * (form[0, 0] * col + 2 * (form[0, 1] * row + form[0, 2]))
    return float(np.sqrt(max(variance + row * (form[1, 1] * row + 2 * form[1, 2]), 0.0)))
