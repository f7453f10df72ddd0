"""Grows a solid from its guide, for as far as edges wall it in."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Floats, Singles
from sonosweep.core.geometry import transform_points
from sonosweep.outlining.block import indices, points_mm, sample
from sonosweep.outlining.cut import best_solid
from sonosweep.outlining.edges import saturated, steepness
from sonosweep.outlining.guide import Guide, Limits
from sonosweep.volume.grid import VoxelGrid, hull_mm, mean_axes

PRICE = 0.58  # of surface; a part joins if about this share of its surface is on an edge
_VOXELS_PER_RADIUS = 10
_REACH = 8  # voxels a step. A cavity behind a gap in the wall does not pay within so few
_MAX_VOXELS = 1_500_000
_MAX_BOXES = 12
_CLEAR_OF_EDGE = 0.35  # an edge is clear at this share of the guide's own steepness,
_CLEAR_OF_CLUTTER = 2.0  # and at this many times the usual steepness nearby


@dataclass(frozen=True, eq=False)
class Field:
    """The edges in a box, and where a solid may lie. `sign` is 1 if its outside is brighter."""

    grid: VoxelGrid
    edge: Singles
    pull: Singles
    sign: int
    scanned: Bools
    allowed: Bools
    limits: Limits


def grow(guide: Guide, finest_mm: float) -> tuple[Field, Bools]:
    """The solid, in a box that grows with it and whose voxels suit its thickness."""
    axes = mean_axes(guide.sections.poses)
    hull = transform_points(guide.scan.usable_poses, hull_mm(guide.scan.region))
    scanned_mm = hull.reshape(-1, 3) @ axes
    held_mm, radius_mm = guide.rim[0], float(guide.sections.radii_mm.max())
    last: tuple[Field, Bools] | None = None
    for _ in range(_MAX_BOXES):
        voxel_mm = max(radius_mm / _VOXELS_PER_RADIUS, finest_mm)
        field = _field(guide, _box(held_mm @ axes, scanned_mm, axes, voxel_mm))
        start = field.limits.start
        if last:
            at = indices(last[0].grid, points_mm(field.grid, np.argwhere(np.ones_like(start))))
            kept = ndimage.map_coordinates(last[1].astype(np.float32), at.T, order=1) > 0.5
            start = kept.reshape(start.shape) & field.allowed | field.limits.inside
        solid = spread(field, start, PRICE)
        last = field, solid
        if not solid.any():
            break
        voxels = np.argwhere(solid)
        held_mm = np.vstack([points_mm(field.grid, voxels), guide.rim[0]])
        thickest = ndimage.distance_transform_edt(solid).max()
        room = np.minimum(voxels.min(axis=0), solid.shape - voxels.max(axis=0) - 1).min()
        if room > 2 and thickest < 1.5 * _VOXELS_PER_RADIUS:
            break
        radius_mm = max(radius_mm, thickest * field.grid.voxel_mm)
    assert last
    return last


def spread(field: Field, start: Bools, price: float, steps: int = 1000) -> Bools:
    """Improve a solid within reach of itself, and go on wherever it has advanced."""
    solid, visited = start.copy(), start.copy()
    advanced = start
    for _ in range(steps):
        fronts = ndimage.find_objects(ndimage.label(ndimage.maximum_filter(advanced, 5))[0])
        advanced = np.zeros_like(solid)
        for front in fronts:
            window = tuple(slice(max(s.start - _REACH, 0), s.stop + _REACH) for s in front)
            before, pinned = solid[window], field.limits.inside[window]
            if not before.any():
                continue
            away = ndimage.distance_transform_edt(~before)
            most = (away <= _REACH) & field.allowed[window]
            after = best_solid(field.pull[:, *window], price, before, pinned, most)
            after = _joined(after, before)
            advanced[window] |= after & (away > _REACH / 2) & ~visited[window]
            solid[window] = after
        visited |= solid
        if not advanced.any():
            break
    return np.asarray(ndimage.binary_fill_holes(_joined(solid, field.limits.inside)))


def _joined(solid: Bools, anchor: Bools) -> Bools:
    """The pieces that touch the anchor."""
    pieces, count = ndimage.label(solid)
    touches = np.bincount(pieces[anchor & solid], minlength=count + 1) > 0
    return np.asarray(touches[pieces])


def _box(held_mm: Floats, scanned_mm: Floats, axes: Floats, voxel_mm: float) -> VoxelGrid:
    """A box with room to grow. The points are given along the axes."""
    while True:
        spare_mm = np.maximum(
            np.ptp(held_mm, axis=0) * [0.3, 0.3, 0.7], np.array([10, 10, 18]) * voxel_mm
        )
        low = np.maximum(held_mm.min(axis=0) - spare_mm, scanned_mm.min(axis=0) - 7 * voxel_mm)
        high = np.minimum(held_mm.max(axis=0) + spare_mm, scanned_mm.max(axis=0) + 7 * voxel_mm)
        if np.prod((high - low) / voxel_mm) <= _MAX_VOXELS:
            return VoxelGrid.around(np.array([low, high]) @ axes.T, axes, voxel_mm)
        voxel_mm *= 1.1


def _field(guide: Guide, grid: VoxelGrid) -> Field:
    block, limits = sample(guide.scan, grid), guide.limits(grid)
    grey, unscanned = block.filled()
    gradient = steepness(grey)
    rim_mm, normals = guide.rim
    at, outwards = indices(grid, rim_mm), (normals @ grid.axes)[:, ::-1]
    rises = sum(
        ndimage.map_coordinates(part, (at - half).T, order=1, mode="nearest") * share
        for part, half, share in zip(gradient, np.eye(3) / 2, outwards.T, strict=True)
    )
    sign = 1 if np.median(rises) >= 0 else -1
    usual = float(np.median(np.linalg.norm(gradient, axis=0)[block.scanned]))
    clear = max(_CLEAR_OF_EDGE * abs(float(np.median(rises))), _CLEAR_OF_CLUTTER * usual, 0.1)
    edge = saturated(sign * gradient, clear)
    pull = edge + (1 - np.linalg.norm(edge, axis=0)) * _drawn_edge(
        limits.between_mm / grid.voxel_mm
    )
    allowed = (unscanned <= 2) & ~limits.outside  # so corners are rounded off beyond the picture
    return Field(grid, edge, pull, sign, block.scanned, allowed, limits)


def _drawn_edge(depth: Floats) -> Singles:
    """A faint edge along the shape that joins drawn outlines, to hold where none is seen."""
    slopes = np.nan_to_num([-np.diff(depth, axis=n, append=np.nan) for n in range(3)])
    strength = 1.1 * PRICE * np.nan_to_num(np.exp(-(depth**2) / 8))
    return np.asarray(strength * saturated(slopes.astype(np.float32), 0.1), np.float32)
