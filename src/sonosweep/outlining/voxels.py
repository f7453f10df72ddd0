"""Operations on solids of voxels."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools

Window = tuple[slice, ...]


def joined(solid: Bools, anchor: Bools) -> Bools:
    """The pieces that touch the anchor."""
    pieces, count = ndimage.label(solid)
    touches = np.bincount(pieces[anchor & solid], minlength=count + 1) > 0
    return np.asarray(touches[pieces])


def around(solid: Bools, margin: int) -> Window:
    """The box of a solid that is not empty, with a margin."""
    (box,) = ndimage.find_objects(solid.view(np.uint8))
    return widened(box, margin)


def widened(box: Sequence[slice], margin: int) -> Window:
    """A box with a margin, as far as an array has room for that."""
    return tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in box)
