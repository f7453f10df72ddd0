"""Parts that may or may not belong to a solid. Lengths are voxels.

A limb is within the solid, but hangs on by a narrow part: a horn of a ventricle, or a shadow that
touches a nodule. A sequel is beyond the solid, but as thick, of its grey level and open to it: the
rest of a structure that bends back. Each is taken, left out or put into the doubt.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Floats, Ints
from sonosweep.outlining.field import Field
from sonosweep.outlining.pruning import BODY
from sonosweep.outlining.voxels import Window, around, joined

_OF_BODY, _CLARITY = 0.8, (0.45, 0.55)  # how clear a part's wall must be, and the limits of that
_FAINT = 0.7  # of the body's clarity, the least of a sequel that may belong
_OWN_GREY = 0.35  # of the way from the solid's grey level to that around it
_ALIKE = -1.0, 0.5  # on that scale, a sequel's voxels; uneven tissue shifts a structure's level
_OPEN, _SHUT = 0.38, 0.5  # the clarity across an opening that speckle can give, and an edge's
_RIM = 2.5  # of an opening, which shows the wall beside it
_NECKED = 0.7  # a limb's volume over its opening^1.5; a half ball has 0.38
_MUCH, _STANDS_OUT = 0.15, 1.5  # a share of a solid, and its contrast over that of the outside
_SHADOW_DEPTH, _SHADOW_STEP = 10, 0.5  # how far below a shadow is sought, and its least darkness
_THICK = 0.7  # of the solid's thickness, that of a part which is its equal


@dataclass(frozen=True, eq=False)
class _Parts:
    """Parts by their `numbers` in the box. Entry 0 of each measure is the body that they join.

    `wall` is the clarity of a part's surface, `opening` the area by which it joins the body, and
    `barrier` the clarity of the body's edge across that. `thickness` is a share of the body's.
    A part `leaves` if it runs out of the scan.
    """

    numbers: Ints
    volume: Floats
    thickness: Floats
    grey: Floats
    wall: Floats
    opening: Floats
    barrier: Floats
    leaves: Bools

    @property
    def walled(self) -> Bools:
        """Whether each is about as well walled as the body."""
        return self.wall >= float(np.clip(_OF_BODY * self.wall[0], *_CLARITY))

    @property
    def thick(self) -> Bools:
        """Whether each is about as thick as the body."""
        return self.thickness > _THICK

    @property
    def necked(self) -> Bools:
        """Whether each holds more than a bulge or a tapering end would."""
        return self.volume > _NECKED * self.opening**1.5

    def voxels(self, chosen: Bools) -> Bools:
        """Those of the chosen parts."""
        return np.asarray(chosen[self.numbers] & (self.numbers > 0))


def without_stray_limbs(field: Field, solid: Bools) -> Bools:
    """Leave out each limb that is faintly walled, or behind a neck and of another grey level.

    So too a shadow, which is a dark streak that runs down and out of the picture.
    """
    limbs = _limbs(field, solid)
    strays = ~limbs.walled | limbs.necked & (limbs.grey > _OWN_GREY)
    for number, box in enumerate(ndimage.find_objects(limbs.numbers), 1):
        long, deep, wide = (side.stop - side.start for side in box)
        is_streak = limbs.leaves[number] and deep > 2 * max(long, wide)
        strays[number] |= is_streak and field.sign > 0
    return joined(solid & ~limbs.voxels(strays), field.limits.inside)


def with_sequels(field: Field, solid: Bools, dearness: float) -> Bools:
    """Take in each sequel that nothing tells from the solid, and then the sequels of that.

    A `dearness` above 1 is stricter.
    """
    while True:
        sequels = _sequels(field, solid, _ALIKE[1] / dearness**2)
        alike = (abs(sequels.barrier) < _OPEN / dearness) & (abs(sequels.grey) < _OWN_GREY)
        if not (more := sequels.voxels(alike & sequels.walled & sequels.thick)).any():
            return solid
        solid = solid | more


def in_doubt(field: Field, solid: Bools, settled: Bools) -> tuple[Bools, Bools]:
    """The limbs behind a neck, which may be leaks, and the sequels, which may have been missed.

    `settled` is the solid once its surface lies on the edge, which adds much to a thin limb.
    """
    limbs, sequels = _limbs(field, solid), _sequels(field, solid, _ALIKE[1])
    # Of what leaves the scan, a lumen is as thick beyond a narrowing as before. A leak is not.
    leaks = limbs.voxels(np.where(limbs.leaves, ~limbs.thick, limbs.necked))
    leaks |= ndimage.binary_dilation(leaks) & settled & ~solid
    # Tissue that merely shares the grey level has no wall, and the gap to it is counted apart.
    missed = (sequels.barrier < _SHUT) & (sequels.wall > _FAINT * sequels.wall[0])
    return leaks & field.scanned, sequels.voxels(missed) & field.scanned


def shaded(field: Field, solid: Bools) -> Bools:
    """The rim that a shadow may have added to a dark solid, or taken from a bright one.

    A shadow shows below the solid, as beams that are darker than those around them.
    """
    below = around(solid, 0)[1].stop + 1
    rows = np.s_[:, below : below + _SHADOW_DEPTH]
    under = solid.any(axis=1)
    seen = field.scanned[rows].sum(axis=1) >= _SHADOW_DEPTH / 2
    beside = ndimage.binary_dilation(under, iterations=4) & ~under
    if not (references := [each & seen for each in (under, beside) if (each & seen).any()]):
        return np.zeros_like(solid)
    beams = np.median(field.sign * _grey(field, solid)[rows], axis=1)
    usual = min(np.median(beams[each]) for each in references)
    dark = ndimage.binary_dilation(seen & (beams < usual - _SHADOW_STEP))  # with its half shadow
    moved = ndimage.binary_erosion if field.sign > 0 else ndimage.binary_dilation
    return np.asarray((solid ^ moved(solid, iterations=3)) & field.scanned & dark[:, None])


def holds_another(field: Field, solid: Bools) -> bool:
    """Whether much of the solid differs more from the guide's inside than the tissue around does.

    A seed in plain tissue grows such a solid, which owes its edge to a structure that it met.
    """
    furthest = np.quantile(field.unlike[solid], _MUCH)
    return bool(-furthest > _STANDS_OUT * _outer_level(field, solid))


def _limbs(field: Field, solid: Bools) -> _Parts:
    """Where a ball of half the solid's thickness cannot roll from the guide."""
    window, trunk = around(solid, 2), np.zeros_like(solid)
    depth = ndimage.distance_transform_edt(solid[window])
    radius = BODY * depth.max()
    held = field.limits.inside[window] | (field.limits.between_mm[window] > 0)
    centres = joined(depth > radius, held) | held
    trunk[window] = ndimage.distance_transform_edt(~centres) <= radius + 1.5
    return _parts(field, solid & trunk, solid & ~trunk, _grey(field, solid))


def _sequels(field: Field, solid: Bools, most_grey: float) -> _Parts:
    """Where a ball of half the solid's thickness can roll on, through its grey level."""
    grey, near = _grey(field, solid), ndimage.binary_dilation(solid)
    free = field.allowed & np.isnan(field.limits.between_mm)
    radius = BODY * ndimage.distance_transform_edt(solid[around(solid, 1)]).max()
    smooth = ndimage.gaussian_filter(grey, 1, mode="nearest")  # so that no speck stops the ball
    alike = (smooth > _ALIKE[0]) & (smooth < most_grey) & free
    window = around(joined(alike | solid, solid), 2)
    depth = ndimage.distance_transform_edt((alike | solid)[window])
    centres = joined(depth > radius, solid[window])
    pieces = np.zeros_like(solid)
    if (centres & ~near[window]).any():
        beyond = ndimage.distance_transform_edt(~(centres & ~solid[window])) <= radius + 2
        pieces[window] = joined(
            beyond & (grey[window] < most_grey) & (free & ~solid)[window], centres
        )
    return _parts(field, solid, pieces, grey)


def _grey(field: Field, solid: Bools) -> Floats:
    """Grey levels on a scale from 0 within the solid to 1 just outside it."""
    depth = ndimage.distance_transform_edt(solid[window := around(solid, 1)])
    own = np.median(field.unlike[window][depth >= depth.max() / 3])
    return np.asarray((field.unlike - own) / max(_outer_level(field, solid) - own, 0.1))


def _outer_level(field: Field, solid: Bools) -> float:
    """The usual `unlike` just outside the solid."""
    away = ndimage.distance_transform_edt(~solid[window := around(solid, 3)])
    shell = field.unlike[window][(away > 1) & (away <= 3)]
    return float(np.median(shell)) if shell.size else 1


def _parts(field: Field, body: Bools, pieces: Bools, grey: Floats) -> _Parts:
    whole = body | pieces
    window, numbers = around(whole, 2), np.zeros(body.shape, np.int64)
    numbers[window], count = ndimage.label(pieces[window])
    owners = ndimage.maximum_filter(numbers[window], 5)
    wall = _clarity(field, window, whole, owners * ~body[window], count)[0]
    inside, touched = whole[window], ndimage.maximum_filter(numbers[window], 3)
    depth = ndimage.distance_transform_edt(inside)
    opening = _clarity(field, window, body, touched, count)[1]
    barrier = _clarity(field, window, body, touched * (depth > _RIM), count)[0]
    which, depth = numbers[window][inside], depth[inside]
    thickness = np.zeros(count + 1)
    np.maximum.at(thickness, which, depth)
    weights = depth**2  # the rim is blurred with what lies outside
    levels = np.bincount(which, weights * grey[window][inside]) / np.bincount(which, weights)
    volume = np.bincount(which).astype(float)
    leaves = np.bincount(which, ~field.scanned[window][inside]) > 0
    return _Parts(numbers, volume, thickness / thickness[0], levels, wall, opening, barrier, leaves)


def _clarity(
    field: Field, window: Window, solid: Bools, owners: Ints, count: int
) -> tuple[Floats, Floats]:
    """The clarity and the area of each owner's share of a solid's scanned surface."""
    smooth = ndimage.gaussian_filter(solid[window].astype(np.float32), 1, mode="nearest")
    outwards = -np.array([np.diff(smooth, axis=n, append=smooth.take([-1], n)) for n in range(3)])
    outwards *= field.scanned[window]
    paid, area = (
        np.bincount(owners.ravel(), each.ravel(), count + 1)
        for each in ((outwards * field.edge[:, *window]).sum(0), np.linalg.norm(outwards, axis=0))
    )
    return paid / area.clip(1e-9), np.asarray(area, float)
