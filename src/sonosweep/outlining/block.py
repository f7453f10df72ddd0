"""The echoes in a box of voxels around a structure."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Floats, Ints, Singles
from sonosweep.core.geometry import invert, transform_points
from sonosweep.core.kernels import kernel
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.volume.grid import VoxelGrid
from sonosweep.volume.volumetry.measure import is_placed

_WIDEST_GAP_MM = 8.0  # between frames; anatomy is not guessed across more
_LEAST_MOVE = 0.2  # of a voxel, for a frame to add anything to the one before
_CORNERS = np.argwhere(np.ones((2, 2, 2)))


@dataclass(frozen=True, eq=False)
class Block:
    """Grey levels, (z, y, x), which are 0 where nothing was `scanned`."""

    grid: VoxelGrid
    grey: Singles
    scanned: Bools

    def filled(self) -> tuple[Singles, Floats]:
        """The grey level of each voxel's nearest scanned one, and the distance to it in voxels."""
        if self.scanned.all():
            return self.grey, np.zeros(self.grey.shape)
        away, nearest = ndimage.distance_transform_edt(~self.scanned, return_indices=True)
        return self.grey[tuple(nearest)], away


def sample(scan: TrackedSweep, grid: VoxelGrid, compression: float | None = None) -> Block:
    """Average the frames in each voxel, and interpolate along z between frames that lie apart.

    With `compression`, the D of `grey = D ln(power)`, it is the power that is averaged.
    """
    levels = np.arange(256, dtype=np.float32)
    if compression:
        levels = np.exp((levels - 255) / np.float32(compression))
    steps_mm = np.linalg.norm(np.diff(scan.trajectory.centres_mm, axis=0), axis=1)
    widest = math.ceil(_WIDEST_GAP_MM / grid.voxel_mm)
    spare = min(math.ceil(steps_mm.max() / grid.voxel_mm), widest)
    padded = grid.between(grid.low - [0, 0, spare], grid.high + np.array([0, 0, spare]))
    sums, weights = np.zeros((2, *padded.shape), np.float32)
    side = np.maximum(grid.voxel_mm / 1.5 // np.linalg.norm(scan.region.mm_from_px, axis=0), 1)
    index_from_frame = np.linalg.inv(padded.world_from_index) @ scan.trajectory.poses
    for frame, (left, top, right, bottom) in _moving(scan, padded):
        cells = np.array([right - left, bottom - top]) // side.astype(int)
        if not cells.all():
            continue
        cols, rows = (cells * side).astype(int)
        window = np.s_[top : top + rows, left : left + cols]
        shown = scan.region.mask[window].astype(np.float32)
        values = cv2.LUT(scan.sweep.frames[frame][window], levels) * shown
        px_from_cell = np.column_stack([np.diag(side), [left, top] + (side - 1) / 2])
        mm_from_cell = np.vstack([scan.region.mm_from_px @ px_from_cell, [0, 0, 0], [0, 0, 1]])
        values, shown = (
            np.asarray(cv2.resize(each, cells.tolist(), None, 0, 0, cv2.INTER_AREA), np.float32)
            for each in (values, shown)
        )
        _splat(sums, weights, values, shown, index_from_frame[frame, :3] @ mm_from_cell)
    scanned = weights > 0.02
    means = np.divide(sums, weights, out=np.zeros_like(sums), where=scanned)
    _bridge(means, scanned, widest)
    means, scanned = means[spare : len(means) - spare], scanned[spare : len(means) - spare]
    if compression:
        means = 255 + compression * np.log(means, out=np.zeros_like(means), where=scanned)
    return Block(grid, means * scanned, scanned)


def points_mm(grid: VoxelGrid, index: Floats | Ints) -> Floats:
    """The places in the world of array indices, (points, 3) as (z, y, x)."""
    return transform_points(grid.world_from_index, index[:, ::-1])


def indices(grid: VoxelGrid, places_mm: Floats) -> Floats:
    """The array indices, as (z, y, x), of places in the world."""
    return ((places_mm - grid.world_from_index[:3, 3]) @ grid.axes / grid.voxel_mm)[..., ::-1]


def crossings(scan: TrackedSweep, grid: VoxelGrid) -> list[tuple[int, Ints]]:
    """The frames that cut the box, each with the left, top, right and bottom of a window on it."""
    corners = points_mm(grid, _CORNERS * (np.array(grid.shape) + 1) - 1)
    seen = transform_points(invert(scan.trajectory.poses), corners)
    pixels = seen[..., :2] @ np.linalg.inv(scan.region.mm_from_px).T
    box = np.reshape(scan.region.box_px, (2, 2))
    low, high = np.floor(pixels.min(axis=1)).clip(*box), np.ceil(pixels.max(axis=1)).clip(*box)
    cuts = (
        (seen[..., 2].min(axis=1) < 0) & (seen[..., 2].max(axis=1) > 0) & (low < high).all(axis=1)
    )
    windows = np.hstack([low, high]).astype(np.int64)
    return [(int(n), windows[n]) for n in np.flatnonzero(cuts) if is_placed(scan, int(n))]


def _moving(scan: TrackedSweep, grid: VoxelGrid) -> list[tuple[int, Ints]]:
    """The crossings without those of a pause, which would cost time and outweigh the rest."""
    places = transform_points(scan.trajectory.poses, scan.region.points_mm[::57])
    kept: list[tuple[int, Ints]] = []
    for frame, window in crossings(scan, grid):
        if not kept or abs(places[frame] - places[kept[-1][0]]).max() > _LEAST_MOVE * grid.voxel_mm:
            kept.append((frame, window))
    return kept


@kernel
def _splat(
    sums: Singles, weights: Singles, values: Singles, shares: Singles, index_from_cell: Floats
) -> None:
    """Share each cell among the eight voxels around it."""
    depth, height, width = sums.shape
    m = index_from_cell
    for row in range(values.shape[0]):
        for col in range(values.shape[1]):
            x = m[0, 0] * col + m[0, 1] * row + m[0, 2]
            y = m[1, 0] * col + m[1, 1] * row + m[1, 2]
            z = m[2, 0] * col + m[2, 1] * row + m[2, 2]
            i, j, k = math.floor(x), math.floor(y), math.floor(z)
            for c in range(max(k, 0), min(k + 2, depth)):
                for b in range(max(j, 0), min(j + 2, height)):
                    for a in range(max(i, 0), min(i + 2, width)):
                        part = (1 - abs(x - a)) * (1 - abs(y - b)) * (1 - abs(z - c))
                        sums[c, b, a] += part * values[row, col]
                        weights[c, b, a] += part * shares[row, col]


@kernel
def _bridge(means: Singles, scanned: Bools, widest: int) -> None:
    """Fill each gap along z with a straight line."""
    last = np.full(means.shape[1:], -widest - 1)
    for z in range(means.shape[0]):
        for y in range(means.shape[1]):
            for x in range(means.shape[2]):
                if scanned[z, y, x]:
                    start = last[y, x]
                    if z - start <= widest:
                        slope = (means[z, y, x] - means[start, y, x]) / (z - start)
                        for between in range(start + 1, z):
                            means[between, y, x] = means[start, y, x] + slope * (between - start)
                            scanned[between, y, x] = True
                    last[y, x] = z
