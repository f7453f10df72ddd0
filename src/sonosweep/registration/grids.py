"""Images as the searches see them: always three axes, float32, and NaN where nothing is known."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.core.arrays import Bools, Floats, Singles
from sonosweep.core.geometry import move
from sonosweep.core.kernels import kernel

_KNOWN_SHARE = 0.7  # of a blur's weight must fall on known values for its result to be known
_TILE = 512  # columns filtered at a time, so that the transposed writes stay in the cache


@dataclass(frozen=True, eq=False)
class Grid:
    """Values [z, y, x] and the 4 x 4 matrix from index (x, y, z) to the world.

    A picture is a grid with one plane. `blur_mm` is the Gaussian blur that the values have had.
    """

    values: Singles
    world_from_index: Floats
    blur_mm: float = 0.0

    @cached_property
    def size(self) -> Floats:
        """The number of nodes along x, y and z."""
        return np.array(self.values.shape[::-1], float)

    @cached_property
    def spacing_mm(self) -> Floats:
        return np.asarray(np.sqrt((self.world_from_index[:3, :3] ** 2).sum(axis=0)))

    @cached_property
    def index_from_world(self) -> Floats:
        return np.asarray(np.linalg.inv(self.world_from_index), float)

    @cached_property
    def voxel_mm(self) -> float:
        """The geometric mean of the spacing along the axes that have more than one node."""
        return float(np.exp(np.log(self.spacing_mm[self.size > 1]).mean()))

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values.min()))

    @property
    def is_flat(self) -> bool:
        return len(self.values) == 1

    @cached_property
    def contrast(self) -> float:
        """The median difference between neighbours along x, where they differ at all."""
        line, stride = self.values.ravel(), self.values.size // 2000 | 1
        steps = np.abs(line[1::stride] - line[:-1:stride])
        steps = np.sort(steps[steps > 0])
        return float(steps[len(steps) // 2]) if len(steps) else 1.0

    @property
    def centre_mm(self) -> Floats:
        return np.asarray(move(self.world_from_index, [(self.size - 1) / 2])[0])

    @property
    def corners_mm(self) -> Floats:
        return move(
            self.world_from_index, np.array(list(product((0, 1), repeat=3))) * (self.size - 1)
        )

    def holding(self, values: Singles) -> "Grid":
        """Other values at the same nodes."""
        return Grid(values, self.world_from_index, self.blur_mm)

    def moved(self, new_from_world: Floats) -> "Grid":
        """The same values in another space."""
        return Grid(self.values, new_from_world @ self.world_from_index, self.blur_mm)

    def coarsened(self, step_mm: float) -> "Grid":
        """Blurred by half a step, with nodes a step apart, or as they are if that is further."""
        if self.blur_mm == step_mm / 2 or step_mm < 1.1 * self.spacing_mm[self.size > 1].min():
            return self
        return self.resampled(np.maximum(step_mm, self.spacing_mm), step_mm / 2)

    def resampled(self, step_mm: ArrayLike, blur_mm: float) -> "Grid":
        """The same box, with nodes `step_mm` apart and a blur of `blur_mm` in all."""
        added_mm = max(blur_mm**2 - self.blur_mm**2, 0) ** 0.5
        steps_mm, old_from_new, axes = np.full(3, step_mm).tolist(), np.eye(4), []
        for axis, size in enumerate(self.values.shape[::-1]):
            spacing, least = float(self.spacing_mm[axis]), min(size, 2)
            stride = min(steps_mm[axis] / spacing, size / least)
            count = max(round(size / stride), least) if size > 1 else 1
            sigma = max(added_mm / spacing, 0 if stride == 1 else 0.45)  # enough to interpolate
            axes.append((count, stride, sigma))
            if size > 1:
                old_from_new[axis, axis] = stride
                old_from_new[axis, 3] = (size - 1 - (count - 1) * stride) / 2
        values = self._filtered(axes, _KNOWN_SHARE)
        return Grid(values, self.world_from_index @ old_from_new, blur_mm)

    def local_mean(self, sigma_mm: float) -> Singles:
        """The Gaussian-weighted mean of the known values round each node."""
        sizes = zip(self.values.shape[::-1], self.spacing_mm, strict=True)
        return self._filtered([(size, 1.0, sigma_mm / spacing) for size, spacing in sizes], 1e-6)

    def detail(self, sigma_mm: float) -> "Grid":
        """The values less their local mean."""
        return self.holding(self.values - self.local_mean(sigma_mm))

    def trimmed(self) -> "Grid":
        """Cut to the box that holds the known values, of which there must be some."""
        if not self.has_gaps:
            return self
        known = ~np.isnan(self.values)
        rows, plane = known.any(axis=2), known.any(axis=0)
        used = [np.flatnonzero(line) for line in (plane.any(0), rows.any(0), rows.any(1))]
        return self._cut(
            np.array([line[0] for line in used]), np.array([line[-1] for line in used])
        )

    def around(self, points_mm: Floats, margin_mm: float) -> "Grid":
        """Cut to the box that holds the points and a margin."""
        index, margin = move(self.index_from_world, points_mm), margin_mm / self.spacing_mm + 2
        low, high = index.min(axis=0) - margin, index.max(axis=0) + margin
        return self._cut(low.clip(0, (self.size - 2).clip(0)), high.clip(1, None))

    def _cut(self, low: Floats, high: Floats) -> "Grid":
        first, last = low.astype(int), high.astype(int)
        box = tuple(slice(first[axis], last[axis] + 1) for axis in (2, 1, 0))
        matrix = self.world_from_index.copy()
        matrix[:3, 3] += matrix[:3, :3] @ first
        return Grid(np.ascontiguousarray(self.values[box]), matrix, self.blur_mm)

    def _filtered(self, axes: list[tuple[int, float, float]], share: float) -> Singles:
        """`axes` has the count, stride and blur of the new nodes along x, y and z, in old nodes."""

        def filtered(values: Singles) -> Singles:
            for size, axis in zip(self.values.shape, axes[::-1], strict=True):
                if size > 1:  # each pass moves the first axis to the end
                    values = _filter_first_axis(values.reshape(size, -1), *axis)
            return values.reshape([count for count, _, _ in axes[::-1]])

        if not self.has_gaps:
            return filtered(self.values)
        known: Bools = ~np.isnan(self.values)
        weights = filtered(known.astype(np.float32))
        weights[weights < share] = np.nan
        return filtered(np.where(known, self.values, np.float32(0))) / weights


@kernel
def _filter_first_axis(lines: Singles, count: int, stride: float, sigma: float) -> Singles:
    """Gaussian means at `count` centred places along the first axis: (n, m) -> (m, count)."""
    length, width = lines.shape
    taps = min(int(5 * sigma) + 2, length)
    firsts, weights = np.empty(count, np.int64), np.empty((count, taps), np.float32)
    for node in range(count):
        centre = (length - 1) / 2 + (node - (count - 1) / 2) * stride
        firsts[node] = min(max(int(np.floor(centre - taps / 2 + 1)), 0), length - taps)
        total = 0.0
        for tap in range(taps):
            weights[node, tap] = np.exp(
                -0.5 * ((firsts[node] + tap - centre) / (sigma + 1e-3)) ** 2
            )
            total += weights[node, tap]
        for tap in range(taps):
            weights[node, tap] /= total
    result, sums = np.empty((width, count), np.float32), np.empty(_TILE, np.float32)
    for left in range(0, width, _TILE):
        span = min(_TILE, width - left)
        for node in range(count):
            for col in range(span):
                sums[col] = 0
            for tap in range(taps):
                line, weight = lines[firsts[node] + tap, left:], weights[node, tap]
                for col in range(span):
                    sums[col] += weight * line[col]
            for col in range(span):
                result[np.uint64(left + col), node] = sums[col]
    return result
