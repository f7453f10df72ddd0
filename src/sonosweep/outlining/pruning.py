"""Takes spurs and neighbours from a solid, and fills its pits. Lengths are voxels."""

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools
from sonosweep.outlining.field import Field
from sonosweep.outlining.voxels import around, joined

_NECK = 2.0  # the radius of the narrowest passage
BODY = 0.5  # a body is what a ball sweeps whose radius is this share of the largest that fits
_WALL = 7  # the thickest wall between neighbours
_FACING = 0.4  # the clarity of such a wall's far side
_PIT = 5  # the radius of the widest pit
_SMALL_HOLE = 0.15  # of a section


def body(section: Bools) -> Bools:
    """A section without holes, and without the spurs by which a leak begins."""
    if not section.any():
        return section
    section = ndimage.binary_fill_holes(section)
    depth = ndimage.distance_transform_edt(section)
    radius = BODY * depth.max()
    return np.asarray(section & (ndimage.distance_transform_edt(depth <= radius) <= radius + 1))


def without_necks(solid: Bools, origin: Bools, least: Bools) -> Bools:
    """What a small ball reaches by rolling on from the origin, and the corners next to that."""
    depth = ndimage.distance_transform_edt(solid)
    radius = min(_NECK, 0.4 * depth.max())
    core = joined(depth > radius, origin) | least
    return np.asarray(ndimage.binary_dilation(core, iterations=int(radius) + 3, mask=solid))


def without_neighbours(field: Field, wider: Bools, solid: Bools, most: float) -> Bools:
    """Leave out each addition to a solid whose wall with it is over `most` times their opening.

    A vein beside an artery is clearly walled and as dark, and somewhere their wall is not seen.
    """
    window, kept = around(wider, 2), solid.copy()
    away = ndimage.distance_transform_edt(~solid[window])
    parts, count = ndimage.label(wider[window] & (away > 2))
    faces = -(field.edge[:, *window] * np.gradient(away)).sum(axis=0) > _FACING
    walled, opened = (
        np.bincount(parts[where], minlength=count + 1)
        for where in (faces & (away <= _WALL), ~faces & (away <= 3))
    )
    belongs = (walled < most * opened)[parts] & (parts > 0)
    kept[window] |= ndimage.binary_dilation(belongs, iterations=3, mask=wider[window])
    return kept


def without_holes(field: Field, solid: Bools) -> Bools:
    """Take in pits of the solid's own grey level, and what it encloses, such as a calcification.

    A hole that was drawn stays.
    """
    window, filled = around(solid, _PIT + 2), solid.copy()
    near = ndimage.distance_transform_edt(~solid[window]) <= _PIT
    pits = ndimage.distance_transform_edt(np.pad(near, 1))[1:-1, 1:-1, 1:-1] > _PIT
    part = filled[window]
    part |= pits & (field.unlike[window] < 0.5) & field.allowed[window]
    holes = ndimage.binary_fill_holes(part) & ~part
    for section, found in zip(part, holes, strict=True):
        pieces = ndimage.label(ndimage.binary_fill_holes(section) & ~section)[0]
        found |= (np.bincount(pieces.ravel()) < _SMALL_HOLE * section.sum())[pieces] & (pieces > 0)
    part |= holes & ~joined(holes, field.limits.outside[window])
    return filled
