"""Edges as a field of vectors, which neither speckle nor slow changes of brightness make long."""

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Floats, Singles

_FINE, _COARSE = 1.0, 4.0  # the deviations of two Gaussians, in voxels


def steepness(grey: Singles) -> Singles:
    """The gradient of the detail, from each voxel to the next along each axis: (axes, ...)."""
    fine, coarse = (ndimage.gaussian_filter(grey, sd, mode="nearest") for sd in (_FINE, _COARSE))
    detail = fine - coarse
    return np.array(
        [np.diff(detail, axis=n, append=detail.take([-1], n)) for n in range(grey.ndim)]
    )


def saturated(gradient: Singles, clear: float) -> Singles:
    """Vectors that near a length of 1 where the gradient passes `clear`.

    A wall that is twice as bright is no surer, and must not pay for a leak elsewhere.
    """
    return np.asarray(gradient / np.sqrt((gradient**2).sum(axis=0) + clear**2), np.float32)


def along(vectors: Singles, at: Floats, directions: Floats) -> Floats:
    """The part of such a field along a direction at each point. Both are (..., axes)."""
    parts = [
        ndimage.map_coordinates(part, np.moveaxis(at - half, -1, 0), order=1, mode="nearest")
        for part, half in zip(vectors, np.eye(len(vectors)) / 2, strict=True)
    ]
    return np.asarray((np.stack(parts, axis=-1) * directions).sum(axis=-1))
