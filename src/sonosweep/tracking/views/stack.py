"""A view's anatomy at one scale, as a stack of slabs.

Two views share their anatomy but neither speckle nor shadows. So each slab is the mean of some
frames, smoothed, less whatever changes slowly down the beam or depends on the depth alone.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import fft

from sonosweep.core.arrays import Bytes, Floats, Ints, Singles
from sonosweep.core.region import Region

# The smoothing across the beam, as shares of the picture's side.
COARSE, MEDIUM, FINE = 1 / 30, 1 / 55, 1 / 90
_ASPECT = np.array([1.0, 0.5])  # tissue lies in layers, and echoes resolve depth best
_HIGH_PASS = 8.0  # times the smoothing
_KEY_SPACING = 1.4  # times the smoothing
_MAX_KEYS = 256
_MOSTLY_SCANNED = 0.9


@dataclass(frozen=True, eq=False)
class Stack:
    """The slabs round the `keys` among a view's nodes: (keys, rows, cols), NaN where unknown.

    `grid` is x and y of the first pixel, from the region's centre, and then of a pixel's size.
    """

    values: Singles
    keys: Ints
    grid: Floats

    @property
    def smoothing_mm(self) -> float:
        return float(self.grid[2])

    @cached_property
    def cell_px(self) -> Floats:
        """The pixels to one independent value along each axis: the sum of the squared
        autocorrelation, as in Bartlett's formula for the variance of a correlation."""
        values, cells = np.nan_to_num(self.values), []
        for axis, size in enumerate(values.shape):
            power = abs(fft.rfft(np.moveaxis(values, axis, -1), 2 * size)) ** 2
            lagged = fft.irfft(power.sum(axis=(0, 1)))
            cells.append((lagged**2).sum() / (lagged[0] ** 2 + 1e-30))
        return np.maximum(cells, 1)

    def select(self, chosen: slice) -> "Stack":
        return Stack(np.ascontiguousarray(self.values[chosen]), self.keys[chosen], self.grid)

    def at(self, index: int, points_mm: Floats) -> Singles:
        """One slab's values at points (..., n, 2), and zero where they are unknown."""
        places = ((points_mm - self.grid[:2]) / self.grid[2:]).astype(np.float32)
        flat = places.reshape(-1, *places.shape[-2:])
        values = cv2.remap(np.nan_to_num(self.values[index]), flat, None, cv2.INTER_LINEAR)
        return np.asarray(values.reshape(places.shape[:-1]))


@dataclass(frozen=True, eq=False)
class Thumbnails:
    """Frames at the finest scale that is compared, black outside the `scanned` share of a pixel."""

    values: Singles
    scanned: Singles
    region: Region
    side_mm: float

    @classmethod
    def of(cls, frames: Bytes, numbers: Ints, region: Region, side_mm: float) -> "Thumbnails":
        left, top, right, bottom = region.box_px
        box, size = np.s_[top:bottom, left:right], _size_px(region, FINE * side_mm)
        mask = region.mask[box].astype(np.uint8)
        values = [_shrunk(frames[number][box] * mask, size) for number in numbers]
        return cls(
            np.array(values, np.float32), _shrunk(mask.astype(np.float32), size), region, side_mm
        )

    @cached_property
    def _box_mm(self) -> Floats:
        """The outer corners of the pixels, from the region's centre: (2, 2)."""
        corners = np.reshape(self.region.box_px, (2, 2)) - 0.5
        return np.asarray(corners * self.region.mm_from_px.diagonal() - self.region.centre_mm[:2])

    @property
    def half_size_mm(self) -> Floats:
        return np.asarray(np.ptp(self._box_mm, axis=0) / 2)

    def middle_mm(self, half_depth_mm: float) -> float:
        """The y that lies so far from the probe's face."""
        return float(
            np.copysign(half_depth_mm, self.region.centre_depth_mm) - self.region.centre_depth_mm
        )

    def stack(self, level: float, nodes: Ints, along_mm: Floats) -> Stack:
        """The stack of the `nodes`, which lie at these rising places along the sweep."""
        smoothing_mm = level * self.side_mm
        chosen, weights = _slabs(along_mm, smoothing_mm)
        size = _size_px(self.region, smoothing_mm)
        pixel_mm = 2 * self.half_size_mm / size
        grid = np.array([*(self._box_mm[0] + pixel_mm / 2), *pixel_mm])
        scanned = _shrunk(self.scanned, size)
        known = (scanned > _MOSTLY_SCANNED).astype(np.float32)
        means = []
        for row in weights:
            near = np.flatnonzero(row)
            means.append(_shrunk(np.tensordot(row[near], self.values[nodes[near]], 1), size))
        smooth = _mean_filter(np.array(means) / scanned.clip(1e-3), known, (0.9, 0.9))
        values = np.subtract(smooth, _mean_filter(smooth, known, (0.9, _HIGH_PASS)))
        values -= _by_depth(values, known, self._depths(grid, known.shape))
        # No one bright interface may outweigh the rest of the anatomy.
        power = _mean_filter(values**2, known, (_HIGH_PASS / 2, _HIGH_PASS))
        values /= np.sqrt((power + np.mean(power[:, known > 0])) / 2 + 1e-6)
        values = np.where(known > 0, values, np.nan).astype(np.float32, order="C")
        return Stack(values, nodes[chosen], grid)

    def _depths(self, grid: Floats, shape: tuple[int, ...]) -> Ints:
        """For each pixel, the number of its depth along the beam."""
        y, x = np.indices(shape) * grid[:1:-1, None, None] + grid[1::-1, None, None]
        if self.region.apex_mm is not None:
            apex_x, apex_y = self.region.apex_mm - self.region.centre_mm[:2]
            y = np.hypot(x - apex_x, y - apex_y)
        return np.asarray(np.rint((y - y.min()) / grid[3]).astype(np.int64))


def side_mm(region: Region) -> float:
    """The side of a square as large as the region."""
    return float(np.sqrt(region.mask.sum() * np.linalg.det(region.mm_from_px)))


def _size_px(region: Region, smoothing_mm: float) -> tuple[int, int]:
    """Columns and rows at a pixel for each deviation of the smoothing."""
    spans_mm = np.diff(np.reshape(region.box_px, (2, 2)), axis=0)[0] * region.mm_from_px.diagonal()
    cols, rows = np.rint(spans_mm / (smoothing_mm * _ASPECT)).clip(2).astype(int).tolist()
    return cols, rows


def _shrunk(picture: np.ndarray, size: tuple[int, int]) -> Singles:
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))


def _slabs(along_mm: Floats, smoothing_mm: float) -> tuple[Ints, Singles]:
    """Evenly spaced keys, and the weight of each frame in each one's slab: (keys, frames).

    A frame counts by the travel that it stands for, and slabs thin out towards the ends, so that
    each stays centred on its key.
    """
    if len(along_mm) == 1:
        return np.zeros(1, np.int64), np.ones((1, 1), np.float32)
    count = int(np.clip(np.ptp(along_mm) / (_KEY_SPACING * smoothing_mm) + 2, 3, _MAX_KEYS))
    wanted = np.linspace(along_mm[0], along_mm[-1], count)
    keys = np.unique(np.rint(np.interp(wanted, along_mm, np.arange(len(along_mm)))).astype(int))
    to_end_mm = np.minimum(along_mm[keys] - along_mm[0], along_mm[-1] - along_mm[keys])
    apart = (along_mm - along_mm[keys, None]) / (to_end_mm[:, None] / 2).clip(1e-6, smoothing_mm)
    weights = np.exp(-(apart**2) / 2) * (abs(apart) < 3) * np.gradient(along_mm)
    return keys, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _mean_filter(slabs: Singles, known: Singles, sd_px: tuple[float, float]) -> Singles:
    """A Gaussian mean of the known pixels."""

    def blurred(picture: Singles) -> Singles:
        x, y = sd_px
        return np.asarray(cv2.GaussianBlur(picture, (0, 0), x, None, y, cv2.BORDER_CONSTANT))

    return np.asarray([blurred(slab * known) for slab in slabs] / blurred(known).clip(1e-6))


def _by_depth(values: Singles, known: Singles, depths: Ints) -> Singles:
    """The mean at each pixel's depth: the gain, the focus and the skin, which go with the probe."""
    sums = np.bincount(depths.ravel(), (values.mean(axis=0) * known).ravel())
    means = sums / np.bincount(depths.ravel(), known.ravel()).clip(1)
    return np.asarray(means[depths], np.float32)
