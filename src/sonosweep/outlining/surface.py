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
from scipy.optimize import least_squares
from scipy.spatial import KDTree
from scipy.special import ndtr

from sonosweep.core.arrays import Bools, Floats, Singles
from sonosweep.outlining.block import Block, indices, points_mm, sample
from sonosweep.outlining.edges import along
from sonosweep.outlining.field import Field
from sonosweep.outlining.guide import Guide
from sonosweep.volume.grid import VoxelGrid

_STEP = 0.25
_ALONG = np.arange(-6, 6.01, _STEP)  # the samples across the edge, in voxels
_PATCH = 1.5  # the deviation over which profiles are averaged along the surface, in voxels
_SEARCH = 1.5  # how far an edge is likely to lie from the surface, in voxels
_FIT_WIDTH = 2.5  # the deviation of the weights with which a profile is fitted, in voxels
_FACING = 12.0  # von Mises concentration of the normals that are pooled: about 17 degrees

# A beam is symmetric, so the ways to face lie in one octant.
_WAYS = np.array([way for way in np.ndindex(4, 4, 4) if sum(way) == 3], float)
_WAYS /= np.linalg.norm(_WAYS, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Surface:
    """A solid as its `depth` in voxels, positive inside, and what was seen on its surface.

    Each point has its outward normal, its `neighbours`, how clear its edge is (up to 1), and the
    deviation of the blur across that edge. Drawn outlines lay `drawn_offset_mm` outside the edge.
    """

    grid: VoxelGrid
    depth: Singles
    points_mm: Floats
    normals: Floats
    neighbours: sparse.csr_array
    clarity: Floats
    blur_mm: Floats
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
        profiles, seen = _profiles(fine, grid, at, normals, compression)
        local = (patches @ (profiles * seen) + 1e-6 * profiles) / (patches @ seen + 1e-6)
        offsets = _steepest(field.sign * local)
        clarity = patches @ along(field.edge, at, normals)
        trust = (clarity / 0.5).clip(0, 1) ** 2
        offsets = patches @ (offsets * trust) / (patches @ trust + 0.05)
        if is_last:
            aligned = _aligned(profiles, offsets)
            shift, blur = _to_half_power(
                aligned, seen * trust[:, None], normals, field.sign, compression
            )
            shift *= min(trust.mean() / 0.7, 1)  # without an edge, that was fitted to speckle
            offsets += shift
        depth = _moved(depth, at, offsets)
    offset = 0.0
    if guide.is_drawn:
        depth, offset = _through_drawn(depth, guide, grid)
        depth = np.minimum(depth, guide.room_mm(grid) / grid.voxel_mm, dtype=np.float32)
    voxel_mm = grid.voxel_mm
    return Surface(
        grid,
        depth,
        points_mm(grid, at),
        normals[:, ::-1] @ grid.axes.T,
        patches,
        clarity,
        blur * voxel_mm,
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


def _profiles(
    fine: Block, grid: VoxelGrid, at: Floats, normals: Floats, compression: float
) -> tuple[Floats, Floats]:
    """The grey levels along each normal, and whether each was scanned: (points, samples).

    It is the power that is interpolated. A blur of grey levels would pass for a wider beam, and
    the surface would be moved too far to the bright side.
    """
    lines = (at[:, None] + normals[:, None] * _ALONG[:, None]).reshape(-1, 3)
    where = indices(fine.grid, points_mm(grid, lines)).T
    power, seen = (
        ndimage.map_coordinates(part, where, float, order=1).reshape(len(at), -1)
        for part in (np.exp(fine.grey / compression) * fine.scanned, fine.scanned.view(np.uint8))
    )
    return compression * np.log((power / seen.clip(1e-6)).clip(1)), seen


def _steepest(profiles: Floats) -> Floats:
    """Where each profile rises fastest, near its middle."""
    slopes = ndimage.gaussian_filter1d(profiles, 0.6 / _STEP, order=1, mode="nearest").clip(0)
    weights = (slopes * np.exp(-(_ALONG**2) / (2 * _SEARCH**2))) ** 3
    return np.asarray(weights @ _ALONG / (weights.sum(axis=1) + 1e-9))


def _aligned(profiles: Floats, offsets: Floats) -> Floats:
    rows, cols = np.indices(profiles.shape)
    where = [rows, cols + offsets[:, None] / _STEP]
    return np.asarray(ndimage.map_coordinates(profiles, where, order=1, mode="nearest"))


def _to_half_power(
    profiles: Floats, weights: Floats, normals: Floats, sign: int, compression: float
) -> tuple[Floats, Floats]:
    """For each point, the way to half power and the blur's deviation, both in voxels."""
    alike = np.exp(_FACING * (_WAYS @ abs(normals).T - 1))
    pooled = alike @ (profiles * weights) / (alike @ weights + 1e-12)
    levels = pooled[:, ::sign] / compression  # the logarithm of power, from dark to bright
    found = np.array([_fitted_edge(each) for each in levels]) * [sign, 1]
    alike *= alike @ weights[:, len(_ALONG) // 2, None] + 1e-9
    shift, blur = (alike.T @ found).T / alike.sum(axis=0)
    return shift, blur


def _fitted_edge(levels: Floats) -> tuple[float, float]:
    """The place and the blur of a step in power, from a rising profile of its logarithm.

    The model is ln(1 + (e^step - 1) Phi((t - place) / blur)), on a level that may slope.
    """
    # A wall falls off again behind its peak, and a halo before its trough. Neither is the edge.
    middle = len(levels) // 2
    rising = np.r_[
        np.minimum.accumulate(levels[middle::-1])[:0:-1], np.maximum.accumulate(levels[middle:])
    ]
    weights = np.exp(-(_ALONG**2) / (4 * _FIT_WIDTH**2))

    def misses(values: Floats) -> Floats:
        place, blur, step, level, slope = values
        model = np.log1p(np.expm1(step) * ndtr((_ALONG - place) / blur)) + level + slope * _ALONG
        return np.asarray(np.r_[weights * (model - rising), slope])

    step = float(np.clip(np.ptp(rising), 0.1, 11))
    bounds = [-1, 0.2, 0.05, -np.inf, 0], [4, 3, 12, np.inf, np.inf]
    fit = least_squares(misses, [0.5, 0.7, step, rising[0], 0.01], bounds=bounds, xtol=1e-3)
    return float(fit.x[0]), float(fit.x[1])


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
