"""The edges around a structure, weighed against those that its guide runs along."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Floats, Singles
from sonosweep.core.errors import InputError
from sonosweep.outlining.block import indices, sample
from sonosweep.outlining.edges import along, saturated, steepness
from sonosweep.outlining.guide import Guide, Limits
from sonosweep.volume.grid import VoxelGrid

_CLEAR_OF_EDGE = 0.6  # an edge is clear at this share of the guide's own steepness,
_CLEAR_OF_SPECKLE = 4.0  # and at this many times the lower quartile of the steepness nearby
_DRAWN_PULL = 0.4  # beside a clear edge's 1
_BORDER_PULL = 0.35
_SLIPS = np.linspace(-1.5, 1.5, 7)  # how far the guide may lie off its edge, in voxels


@dataclass(frozen=True, eq=False)
class Field:
    """What a solid is fitted to, as arrays of (z, y, x).

    Attributes
    ----------
    edge
        Vectors that point out of such a structure, and near a length of 1 on a clear edge.
    pull
        Those, and where there are none, faint ones along the shape between drawn outlines and
        beyond the picture.
    sign
        1 if the structure's outside is the brighter side, and -1 if it is the darker.
    unlike
        How far each grey level lies from the structure's own towards that of its outside, as a
        share of the step across the guide's edge.
    clarity
        The mean of `edge` along the guide's outlines.
    """

    grid: VoxelGrid
    edge: Singles
    pull: Singles
    sign: int
    unlike: Singles
    clarity: float
    scanned: Bools
    allowed: Bools
    limits: Limits


def field_around(guide: Guide, grid: VoxelGrid) -> Field:
    """Find the edges in a box."""
    block, limits = sample(guide.scan, grid), guide.limits(grid)
    if not block.scanned.any():
        raise InputError(
            f"The outline on frame {guide.outlines[0].frame} lies outside the scanned region.",
            hint="Check that the labels belong to this clip.",
        )
    grey, unscanned = block.filled()
    gradient, grey = steepness(grey), ndimage.gaussian_filter(grey, 1, mode="nearest")
    at, outwards = indices(grid, guide.rim[0]), (guide.rim[1] @ grid.axes)[:, ::-1]
    rises = along(gradient, at + _SLIPS[:, None, None] * outwards, outwards)
    sign = guide.sign or (1 if np.median(rises[2:-2].mean(axis=0)) >= 0 else -1)
    rises = ndimage.uniform_filter1d(sign * rises, 5)  # so that no grain of speckle draws a point
    at += _SLIPS[rises.argmax(axis=0), None] * outwards
    speckle = float(np.quantile(np.linalg.norm(gradient, axis=0)[block.scanned], 0.25))
    rise = float(np.median(rises.max(axis=0)))
    edge = saturated(sign * gradient, max(_CLEAR_OF_EDGE * rise, _CLEAR_OF_SPECKLE * speckle, 0.1))

    flat = ndimage.distance_transform_edt(limits.inside.any(axis=0))
    core = limits.inside & (flat > flat.max() / 4) if limits.inside.any() else block.scanned
    low, level, high = np.quantile(grey[core], [0.16, 0.5, 0.84])
    beyond = ndimage.map_coordinates(grey, (at + 2 * outwards).T, order=1, mode="nearest")
    step = max(sign * (np.median(beyond) - level), 2.5 * (high - low), 8 * speckle, 1)

    # The picture's border is no edge, but what reaches it needs none there.
    faint = _BORDER_PULL * edge_of(np.where(unscanned > 0, 2 - unscanned, np.nan))
    faint += _DRAWN_PULL * edge_of(limits.between_mm / grid.voxel_mm)
    return Field(
        grid=grid,
        edge=edge,
        pull=edge + (1 - np.linalg.norm(edge, axis=0)) * faint,
        sign=sign,
        clarity=float(along(edge, at, outwards).mean()),
        unlike=np.asarray(sign * (grey - level) / step, np.float32),
        scanned=block.scanned,
        allowed=(unscanned <= 2) & ~limits.outside,  # so corners are rounded beyond the picture
        limits=limits,
    )


def edge_of(depth: Floats, width: float = 2.0) -> Singles:
    """Unit vectors out of a shape, which fade away from its surface. NaN gives none."""
    slopes = np.nan_to_num([-np.diff(depth, axis=n, append=np.nan) for n in range(depth.ndim)])
    fading = np.nan_to_num(np.exp(-(depth**2) / (2 * width**2)))
    return np.asarray(fading * saturated(slopes.astype(np.float32), 0.1), np.float32)
