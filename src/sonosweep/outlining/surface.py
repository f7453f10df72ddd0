"""Moves a solid's surface onto the edge, to a fraction of a voxel, and says how sure that is.

Echoes add in power, so a beam that straddles an edge shows half of each side's power. In grey
levels, which are its logarithm, that is near the brighter side's level, and the steepest place
lies within the darker side. Speckle hides the first at any one place, but not the second. So each
place is moved to its steepest, and then by the distance from there to half power, which is
measured in the mean of all places that face the same way and so meet the beam alike.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from sonosweep.core.arrays import Bools, Floats, Singles
from sonosweep.outlining.block import Block, indices, points_mm, sample
from sonosweep.outlining.growth import Field
from sonosweep.outlining.guide import Guide
from sonosweep.volume.grid import VoxelGrid

_STEP = 0.25
_ALONG = np.arange(-6, 6.01, _STEP)  # the samples across the edge, in voxels
_PATCH = 1.5  # the deviation over which profiles are averaged along the surface, in voxels
_SEARCH = 1.5  # how far an edge is likely to lie from the surface, in voxels
_FACING = 12.0  # von Mises concentration of the normals that are pooled: about 17 degrees
_LEVELLED = 0.15  # of its steepest, where the power has stopped rising


@dataclass(frozen=True, eq=False)
class Surface:
    """A solid as its `depth` in voxels, positive inside, and what was seen on its surface.

    Each point has its outward normal, how clear its edge is (0 to 1), the deviation of the blur
    across that edge, and how far the edge lay outside the steepest place.
    """

    grid: VoxelGrid
    depth: Singles
    points_mm: Floats
    normals: Floats
    clarity: Floats
    blur_mm: Floats
    shift_mm: Floats
    drawn_offset_mm: float


def settle(guide: Guide, field: Field, solid: Bools, compression: float) -> Surface | None:
    """The surface on the edge, or None if the solid has none where it was scanned."""
    grid = field.grid
    depth = _depth(solid, field.scanned)
    if not len(at := _on_surface(depth, field.scanned)[0]):
        return None
    ends = points_mm(grid, np.array([at.min(axis=0) - 7, at.max(axis=0) + 7]))
    fine = sample(guide.scan, VoxelGrid.around(ends, grid.axes, grid.voxel_mm / 2), compression)
    for is_last in (False, True):
        at, normals = _on_surface(depth, field.scanned)
        if not len(at):
            return None
        patches = _patches(at, normals)
        profiles, seen = _profiles(fine, grid, at, normals)
        local = (patches @ (profiles * seen) + 1e-6 * profiles) / (patches @ seen + 1e-6)
        offsets = _steepest(field.sign * local)
        clarity = patches @ _clarity(field, at, normals)
        trust = (clarity / 0.5).clip(0, 1) ** 2
        offsets = patches @ (offsets * trust) / (patches @ trust + 0.05)
        if is_last:
            aligned = _aligned(profiles, offsets)
            shift, blur = _to_half_power(
                aligned, seen * trust[:, None], normals, field.sign, compression
            )
            offsets += shift
        depth = _moved(depth, at, offsets)
    offset = 0.0
    if guide.is_drawn:
        depth, offset = _through_drawn(depth, guide, grid)
    voxel_mm = grid.voxel_mm
    return Surface(
        grid,
        depth,
        points_mm(grid, at),
        normals[:, ::-1] @ grid.axes.T,
        clarity,
        blur * voxel_mm,
        shift * voxel_mm,
        offset * voxel_mm,
    )


def _depth(solid: Bools, scanned: Bools) -> Singles:
    """The smoothed signed distance, as if the solid went straight on where nothing was scanned."""
    nearest = ndimage.distance_transform_edt(~scanned, return_distances=False, return_indices=True)
    solid = solid[tuple(nearest)]
    within, beyond = (ndimage.distance_transform_edt(part) for part in (solid, ~solid))
    depth = np.where(solid, within - 0.5, 0.5 - beyond).astype(np.float32)
    once = ndimage.gaussian_filter(depth, 1.2, mode="nearest")
    return np.asarray(2 * once - ndimage.gaussian_filter(once, 1.2, mode="nearest"))  # no shrinking


def _on_surface(depth: Singles, scanned: Bools) -> tuple[Floats, Floats]:
    """Points spread evenly over the surface, about one to a voxel's face, and outward normals."""
    near = (abs(depth) < 0.5) & scanned
    slopes = np.column_stack(
        [ndimage.gaussian_filter(part, 1, mode="nearest")[near] for part in np.gradient(depth)]
    )
    normals = -slopes / np.linalg.norm(slopes, axis=1, keepdims=True).clip(1e-6)
    return np.argwhere(near) + normals * depth[near][:, None], normals.astype(float)


def _patches(at: Floats, normals: Floats) -> sparse.csr_array:
    """The matrix that averages over each point's neighbours on its own side of the solid."""
    a, b = KDTree(at).query_pairs(2.2 * _PATCH, output_type="ndarray").T
    weights = np.exp(-((at[a] - at[b]) ** 2).sum(axis=1) / (2 * _PATCH**2))
    weights *= (normals[a] * normals[b]).sum(axis=1).clip(0) ** 2
    half = sparse.csr_array((weights, (a, b)), shape=(len(at),) * 2)
    whole = half + half.T + sparse.eye_array(len(at))
    return sparse.csr_array(sparse.diags_array(1 / whole.sum(axis=1)) @ whole)


def _profiles(fine: Block, grid: VoxelGrid, at: Floats, normals: Floats) -> tuple[Floats, Floats]:
    """The grey levels along each normal, and whether each was scanned: (points, samples)."""
    lines = (at[:, None] + normals[:, None] * _ALONG[:, None]).reshape(-1, 3)
    where = indices(fine.grid, points_mm(grid, lines)).T
    grey, seen = (
        ndimage.map_coordinates(part, where, float, order=1).reshape(len(at), -1)
        for part in (fine.grey, fine.scanned.view(np.uint8))
    )
    return grey / seen.clip(1e-6), seen


def _steepest(profiles: Floats) -> Floats:
    """Where each profile rises fastest, near its middle."""
    slopes = ndimage.gaussian_filter1d(profiles, 0.6 / _STEP, order=1, mode="nearest").clip(0)
    weights = (slopes * np.exp(-(_ALONG**2) / (2 * _SEARCH**2))) ** 3
    return np.asarray(weights @ _ALONG / (weights.sum(axis=1) + 1e-9))


def _clarity(field: Field, at: Floats, normals: Floats) -> Floats:
    """The part of the edge's vector that lies along each normal."""
    parts = [
        ndimage.map_coordinates(part, (at - half).T, order=1, mode="nearest")
        for part, half in zip(field.edge, np.eye(3) / 2, strict=True)
    ]
    return np.asarray((np.transpose(parts) * normals).sum(axis=1))


def _aligned(profiles: Floats, offsets: Floats) -> Floats:
    rows, cols = np.indices(profiles.shape)
    where = [rows, cols + offsets[:, None] / _STEP]
    return np.asarray(ndimage.map_coordinates(profiles, where, order=1, mode="nearest"))


def _to_half_power(
    profiles: Floats, weights: Floats, normals: Floats, sign: int, compression: float
) -> tuple[Floats, Floats]:
    """For each point, the way to half power and the blur's deviation, both in voxels."""
    heights, turns = np.linspace(-1, 1, 129)[1::2], np.arange(64) * np.pi * (3 - 5**0.5)
    ways = np.column_stack([heights, *np.sqrt(1 - heights**2) * [np.cos(turns), np.sin(turns)]])
    alike = np.exp(_FACING * (ways @ normals.T - 1))
    pooled = alike @ (profiles * weights) / (alike @ weights + 1e-12)
    powers = np.exp((pooled[:, ::sign] - 255) / compression)  # each from dark to bright
    found = np.array([_half_power(power) for power in powers]) * [sign, 1]
    alike *= alike @ weights[:, len(_ALONG) // 2, None] + 1e-9
    shift, blur = (alike.T @ found).T / alike.sum(axis=0)
    return shift, blur


def _half_power(power: Floats) -> tuple[float, float]:
    """Where a rising profile is half-way between its two levels, and its blur as a Gaussian's."""
    slopes, middle = np.diff(power), len(power) // 2
    steepest = int((slopes * np.exp(-((_ALONG[1:] - 0.5) ** 2) / 8)).argmax())
    if slopes[steepest] <= 0:
        return 0.0, 1.0
    level = np.flatnonzero(slopes < _LEVELLED * slopes[steepest])
    first = level[level < min(steepest, middle - 4)].max(initial=0)
    last = level[level > steepest].min(initial=len(slopes) - 1) + 1
    rise = np.maximum.accumulate(power[first : last + 1])
    half = float(np.interp((rise[0] + rise[-1]) / 2, rise, _ALONG[first : last + 1]))
    return half, float(np.ptp(rise) / slopes[steepest] * _STEP / np.sqrt(2 * np.pi))


def _moved(depth: Singles, at: Floats, offsets: Floats) -> Singles:
    """The depth once each point has moved outwards; a voxel goes with the points nearest to it."""
    near = abs(depth) < 5
    away, which = KDTree(at).query(np.argwhere(near), k=4)
    moved = depth.copy()
    moved[near] += np.average(offsets[which.clip(max=len(at) - 1)], 1, 1 / (away + 1) + 1e-9).clip(
        -3, 3
    )
    return moved


def _through_drawn(depth: Singles, guide: Guide, grid: VoxelGrid) -> tuple[Singles, float]:
    """Bend the surface through the drawn outlines, and keep their usual offset everywhere.

    One person draws inside a capsule and another around it, and the rest should match.
    """
    rim = indices(grid, guide.rim[0])
    misses = -ndimage.map_coordinates(depth, rim.T, order=1, mode="nearest")
    usual = float(np.median(misses))
    sums, counts = np.zeros((2, *depth.shape), np.float32)
    voxels = tuple(rim.round().astype(int).clip(0, np.array(depth.shape) - 1).T)
    np.add.at(sums, voxels, misses - usual)
    np.add.at(counts, voxels, 1)
    sums, counts = (ndimage.gaussian_filter(each, 1.5) for each in (sums, counts))
    return depth + usual + sums / (counts + 0.1 * np.median(counts[voxels])), usual
