"""What may happen to a part beside a turn and a shift, and the small steps that make it happen."""

from itertools import combinations_with_replacement
from typing import Literal

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.geometry import cross_matrix

Motion = Literal["rigid", "similarity", "affine"]

MAX_STRETCH = 1.6  # along any direction, either way; a shrunken part would fit anywhere
# A rigid scan forgives about a tenth either way.
SCANNED_SIZES = 1.19 ** np.array([0, -1, 1, -2, 2])
NO_STRAINS = np.empty((0, 4, 4))

# Shifts along x and y and the turn about z, which are all that a picture has; then the others.
RIGID = np.zeros((6, 4, 4))
RIGID[[0, 1, 3], [0, 1, 2], 3] = 1
RIGID[[4, 5, 2], :3, :3] = cross_matrix(np.eye(3))


def strains(motion: Motion, axes: Floats) -> Floats:
    """The generators, (strains, 4, 4), of a motion's stretches along and between unit `axes`."""
    if motion == "rigid":
        return NO_STRAINS
    if motion == "similarity":
        return np.diag([1.0, 1.0, 1.0, 0.0])[None]
    first, second = np.array(list(combinations_with_replacement(range(len(axes)), 2))).T
    products = axes[first, :, None] * axes[second, None, :]
    result = np.zeros((len(products), 4, 4))
    result[:, :3, :3] = products + products.mT
    return result


def generators(strains: Floats, radius_mm: float, *, planar: bool) -> Floats:
    """Rigid motions and then the strains, each in units that move the part about a millimetre."""
    scales = np.array([1 / radius_mm] * 3 + [1.0])
    return np.asarray(np.concatenate([RIGID[: 3 if planar else 6], strains]) * scales)


def stretches(poses: Floats) -> Floats:
    """The principal stretches of each pose, largest first: (poses, 3)."""
    return np.asarray(np.linalg.svd(poses[:, :3, :3], compute_uv=False))


def nearest(motion: Motion, poses: Floats) -> Floats:
    """The nearest motions of a kind that keep the origin's place, by polar decomposition.

    >>> nearest("similarity", np.diag([2.0, 0.5, 8.0, 1.0])[None])[0].diagonal().round(9)
    array([2., 2., 2., 1.])
    """
    left, sizes, right = np.linalg.svd(poses[:, :-1, :-1])
    mean = np.exp(np.log(sizes).mean(axis=1, keepdims=True))
    kept = {"rigid": np.ones_like(mean), "similarity": mean, "affine": sizes}[motion]
    result = poses.copy()
    result[:, :-1, :-1] = (left * kept[:, None]) @ right
    return result
