"""Grows a solid from its guide, for as far as edges wall it in.

Real tissue is a foam of walled spaces with gaps between them, so a solid that may grow any way
floods it. This one is followed along the sweep, as a sonographer follows it: each section starts
from the one before, and a leak would have to open gradually, with no wall to pay for it. Only then
may it spread in any direction, into what is clearly walled and of its own grey level.

The constants were set on `benchmarks/outlining.py`'s first three seeds, and on real sweeps of a
tumour, a carotid artery and a ventricle.
"""

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Floats, Ints, Singles
from sonosweep.core.geometry import transform_points
from sonosweep.outlining import parts, pruning
from sonosweep.outlining.block import indices, points_mm
from sonosweep.outlining.cut import best_solid
from sonosweep.outlining.field import Field, edge_of, field_around
from sonosweep.outlining.guide import Guide
from sonosweep.outlining.voxels import around, joined, widened
from sonosweep.volume.grid import VoxelGrid, hull_mm, mean_axes

_VOXELS_PER_RADIUS = 8
_MAX_VOXELS = 1_500_000
_MAX_BOXES = 6

# In voxels
_REACH = 8  # how far a step looks ahead
_STRIDE = 3  # how much of that it keeps
_WIDENING = 1.2  # of a section, at most, for each voxel along the sweep

# The price of surface as a share of the guide's clarity, and its least, which speckle nearly pays.
_ONWARD_PRICE = 0.58, 0.4
_BETWEEN_PRICE = 0.85, 0.4
_SIDEWAYS_PRICE = 0.7, 0.48
_STRAIGHT_ON = 0.55  # the share of the price that is waived where a wall goes on as it was
_ASIDE_TOLL = 0.025  # for a voxel, by how far it lies beside the last section

# The grey levels that count as the structure's, in steps across its edge towards the outside's.
_ONWARD_LEVELS = -1.0, 0.65
_SIDEWAYS_LEVELS = -0.4, 0.4
_MAX_TOLL = 0.3
_WALLED = 0.5  # of the opening to it, the wall that makes a space a neighbour


def grow(guide: Guide, grain_mm: float) -> tuple[Field, Bools]:
    """The solid, in a box that grows with it and whose voxels suit its thickness."""
    axes = mean_axes(guide.sections.poses)
    hull = transform_points(guide.scan.usable_poses, hull_mm(guide.scan.region))
    scanned_mm = hull.reshape(-1, 3) @ axes
    held_mm, radius_mm = guide.rim[0], float(guide.sections.radii_mm.max())
    for _ in range(_MAX_BOXES):
        least_mm = np.clip(radius_mm / 5, grain_mm, 1.6 * grain_mm)  # to average speckle out
        voxel_mm = max(radius_mm / _VOXELS_PER_RADIUS, least_mm)
        field = field_around(guide, _box(held_mm @ axes, scanned_mm, axes, voxel_mm))
        solid = solid_in(field, guide)
        if not len(voxels := np.argwhere(solid)):
            break
        thickest = ndimage.distance_transform_edt(solid[around(solid, 1)]).max()
        room = np.minimum(voxels.min(axis=0), solid.shape - voxels.max(axis=0) - 1).min()
        if room >= _REACH and thickest < 1.4 * _VOXELS_PER_RADIUS:
            break
        held_mm = np.vstack([points_mm(field.grid, voxels), held_mm])
        radius_mm = max(radius_mm, thickest * field.grid.voxel_mm)
    return field, solid


def solid_in(field: Field, guide: Guide, dearness: float = 1.0) -> Bools:
    """The solid in one box, with every price times `dearness`, and stricter tests as that rises."""
    if not field.limits.inside.any():
        return field.limits.inside
    onward, between, sideways = (
        dearness * max(share * field.clarity, least)
        for share, least in (_ONWARD_PRICE, _BETWEEN_PRICE, _SIDEWAYS_PRICE)
    )
    solid = field.limits.start.copy()
    places = indices(field.grid, guide.sections.centres_mm)[:, 0].round().astype(int)
    first, last = np.clip([places.min(), places.max()], 0, len(solid) - 1).tolist()
    if last - first < 2:  # a flat outline has no section behind it, so it grows both ways at once
        _advance(field, solid, {-1: first, 1: last}, onward)
        first, last = first - _STRIDE, last + _STRIDE
    else:
        _fit_between(field, solid, places, between)
    for way, z in ((-1, first), (1, last)):
        while 0 <= z < len(solid) and solid[z].any():
            _advance(field, solid, {way: z}, onward)
            z += way * _STRIDE
    for z in np.flatnonzero(np.isnan(field.limits.between_mm).all(axis=(1, 2))):
        solid[z] = pruning.body(solid[z])
    solid = joined(solid | field.limits.inside, field.limits.inside)

    # Beside a structure too faint to pay for itself, whatever does pay is something else.
    if field.clarity > sideways / dearness:
        wider = _spread(field, solid, sideways)
        solid = pruning.without_neighbours(field, wider, solid, _WALLED / dearness**4)
    solid = parts.with_sequels(field, parts.without_stray_limbs(field, solid), dearness)
    return pruning.without_holes(field, solid)


def _fit_between(field: Field, solid: Bools, places: Ints, price: float) -> None:
    """Move the shape that joins the outlines at these z onto the edges near it."""
    first, last, window = places.min(), places.max(), around(solid, 2 * _REACH)
    before, depths = solid[window], np.arange(len(solid))[window[0], None, None]
    away = ndimage.distance_transform_edt(~before)
    near = away <= 2 + abs(depths - places).min(axis=2, keepdims=True)
    most = np.where((first <= depths) & (depths <= last), near & field.allowed[window], before)
    ends = ndimage.binary_erosion(before, np.ones((1, 3, 3))) & (
        (depths <= first) | (last <= depths)
    )
    toll = np.asarray(_ASIDE_TOLL / 2 * (away - 1).clip(0, 3), np.float32)
    least = field.limits.inside[window] | ends
    after = best_solid(field.pull[:, *window], price, toll, before, least, most)
    solid[window] = np.array([pruning.body(section) for section in after]) | after & before


def _advance(field: Field, solid: Bools, fronts: dict[int, int], price: float) -> None:
    """Find the solid anew ahead of each front, which is a way along z and the z of a section."""
    first, last = min(fronts.values()), max(fronts.values())
    if not (shown := np.asarray(solid[first : last + 1].any(axis=0))).any():
        return
    back, on = (_REACH + 2 if way in fronts else 4 for way in (-1, 1))
    window = (slice(max(first - back, 0), last + on + 1), *around(shown, _REACH + 3))
    before, pull = solid[window], field.pull[:, *window].copy()
    depths, edgeless = np.arange(len(solid))[window[0]], 1 - np.linalg.norm(pull, axis=0)
    origin, most, free = np.zeros((3, *before.shape), bool)
    toll = _toll(field.unlike[window], _ONWARD_LEVELS)
    for way, z in fronts.items():
        if not (body := pruning.body(solid[z][window[1:]])).any():
            continue
        ahead = way * (depths - z)
        depth, aside = (ndimage.distance_transform_edt(part) for part in (body, ~body))
        some = (ahead >= 0) & ~free[:, 0, 0]
        origin[ahead == 0], free[some] = body, True
        widest = np.where(ahead <= _REACH, 2 + _WIDENING * ahead, -1)[some, None, None]
        most[some] = (aside <= widest) & field.allowed[window][some]
        # A wall is trusted to go on where it fades, unless the section is only a tip.
        trust = _STRAIGHT_ON * np.clip(depth.max() / 3 - 1, 0, 1)
        pull[1:, some] += trust * price * edge_of(depth - aside, 4)[:, None] * edgeless[some]
        toll[some] += _ASIDE_TOLL * (aside - 1).clip(0, 3)
    least = field.limits.inside[window] | before & ~free
    after = best_solid(pull, price, toll, before, least, most)
    solid[window] = pruning.without_necks(after, origin, least)


def _spread(field: Field, solid: Bools, price: float) -> Bools:
    """Add what lies within reach in any direction, and go on wherever that has advanced."""
    solid, allowed = solid.copy(), field.allowed & np.isnan(field.limits.between_mm)
    windows = [around(solid, _REACH)]
    while windows:
        before = solid[window := windows.pop()]
        away = ndimage.distance_transform_edt(~before)
        most, toll = (
            (away <= _REACH) & allowed[window],
            _toll(field.unlike[window], _SIDEWAYS_LEVELS),
        )
        after = best_solid(field.pull[:, *window], price, toll, before, before, most)
        solid[window] = after = pruning.without_necks(after, before, before)
        advanced = ndimage.label(ndimage.maximum_filter(after & (away > _REACH / 2), 3))[0]
        for box in ndimage.find_objects(advanced):
            sides = zip(window, box, strict=True)
            moved = [slice(at.start + one.start, at.start + one.stop) for at, one in sides]
            windows.append(widened(moved, _REACH))
    return solid


def _toll(unlike: Singles, levels: tuple[float, float]) -> Singles:
    """The cost of each voxel whose grey level is not among the structure's."""
    return np.asarray(abs(unlike - unlike.clip(*levels)).clip(0, _MAX_TOLL), np.float32)


def _box(held_mm: Floats, scanned_mm: Floats, axes: Floats, voxel_mm: float) -> VoxelGrid:
    """A box with room to grow, which ends just beyond the scan. The points lie along the axes."""
    while True:
        least_mm = np.array([13, 13, 22]) * voxel_mm
        spare_mm = np.maximum(np.ptp(held_mm, axis=0) * [0.3, 0.3, 1], least_mm)
        low = np.maximum(
            held_mm.min(axis=0) - spare_mm, scanned_mm.min(axis=0) - (_REACH + 5) * voxel_mm
        )
        high = np.minimum(
            held_mm.max(axis=0) + spare_mm, scanned_mm.max(axis=0) + (_REACH + 5) * voxel_mm
        )
        if np.prod((high - low) / voxel_mm) <= _MAX_VOXELS:
            return VoxelGrid.around(np.array([low, high]) @ axes.T, axes, voxel_mm)
        voxel_mm *= 1.1
