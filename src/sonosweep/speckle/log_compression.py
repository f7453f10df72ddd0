"""Undoes the scanner's log compression, for the methods that correlate echo intensity."""

import cv2
import numpy as np
from scipy.special import gammaln

from sonosweep.core.arrays import Bytes
from sonosweep.speckle.filtering import FEATURES, Texture
from sonosweep.speckle.patches import PatchGrid

_ORDERS = np.array([0.25, 0.5, 1.5, 2.0])
_CANDIDATES = np.geomspace(3, 150, 120)
_FRAMES_SAMPLED = 5


def find_compression(frames: Bytes, grid: PatchGrid) -> float:
    """The constant D in `grey = D ln(intensity) + gain`, from the speckle's statistics.

    Fully developed speckle has exponential intensity, whose normalised moment of order n is
    gamma(n + 1). Each patch votes for the D that fits best, and the median wins.
    """
    left, top = grid.region.box_px[:2]
    counts = np.array(
        [
            np.bincount(frame[top + y :, left + x :][: grid.size, : grid.size].ravel(), None, 256)
            for frame in frames[np.linspace(0, len(frames) - 1, _FRAMES_SAMPLED).astype(int)]
            for x, y in grid.corners
        ]
    )
    shares = counts / grid.size**2
    log_intensity = (np.arange(256)[:, None] - 255) / _CANDIDATES
    log_mean = np.log(shares @ np.exp(log_intensity))
    misfit = sum(
        (np.log(shares @ np.exp(order * log_intensity)) - order * log_mean - gammaln(order + 1))
        ** 2
        / (order * (order - 1)) ** 2
        for order in _ORDERS
    )
    return float(np.exp(np.median(np.log(_CANDIDATES[np.argmin(misfit, axis=1)]))))


def intensity_texture(
    frame: Bytes, previous: Bytes, grid: PatchGrid, compression: float
) -> Texture:
    """The frame's echo intensity, scaled to a mean of 1. Every patch counts."""
    left, top, right, bottom = grid.region.box_px
    levels = np.exp((np.arange(256) - 255) / compression).astype(np.float32)
    values = np.asarray(cv2.LUT(frame[top:bottom, left:right], levels), np.float32)
    values /= np.float32(cv2.mean(values)[0])
    return Texture(values, np.zeros((len(grid.corners), FEATURES), np.float32))
