"""Images as the searches see them: always three axes, float32, and NaN where nothing is known."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.core.arrays import Bools, Floats, Ints, Singles
from sonosweep.core.geometry import transform_points
from sonosweep.core.kernels import kernel
from sonosweep.registration.images import filters

_KNOWN_SHARE = 0.7  # of a blur's weight must fall on known values for its result to be known


@dataclass(frozen=True, eq=False)
class SampledImage:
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
        return np.array([math.hypot(*axis) for axis in self.world_from_index[:3, :3].T.tolist()])

    @cached_property
    def index_from_world(self) -> Floats:
        return _inverse(np.ascontiguousarray(self.world_from_index, float))

    @cached_property
    def voxel_mm(self) -> float:
        """The geometric mean of the spacing along the axes that have more than one node."""
        return float(math.prod(self._sides_mm) ** (1 / len(self._sides_mm)))

    @cached_property
    def _sides_mm(self) -> list[float]:
        sides = zip(self.spacing_mm.tolist(), self.values.shape[::-1], strict=True)
        return [side for side, nodes in sides if nodes > 1] or [1.0]

    @cached_property
    def has_gaps(self) -> bool:
        return math.isnan(self.values.min())

    @cached_property
    def known_count(self) -> int:
        return self.values.size - int(np.count_nonzero(np.isnan(self.values)))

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
        return np.asarray(transform_points(self.world_from_index, [(self.size - 1) / 2])[0])

    @cached_property
    def corners_mm(self) -> Floats:
        return transform_points(
            self.world_from_index, np.array(list(product((0, 1), repeat=3))) * (self.size - 1)
        )

    def holding(self, values: Singles) -> "SampledImage":
        """Other values at the same nodes."""
        return SampledImage(values, self.world_from_index, self.blur_mm)

    def moved(self, new_from_world: Floats) -> "SampledImage":
        """The same values in another space."""
        return SampledImage(self.values, new_from_world @ self.world_from_index, self.blur_mm)

    def coarsened(self, step_mm: float) -> "SampledImage":
        """Blurred by half a step, with nodes a step apart, or as they are if that is further."""
        if self.blur_mm == step_mm / 2 or step_mm < 1.1 * min(self._sides_mm):
            return self
        return self.resampled(np.maximum(step_mm, self.spacing_mm), step_mm / 2)

    def resampled(self, step_mm: ArrayLike, blur_mm: float) -> "SampledImage":
        """The same box, with nodes `step_mm` apart and a blur of `blur_mm` in all."""
        added_mm = max(blur_mm**2 - self.blur_mm**2, 0) ** 0.5
        counts, strides, sigmas, matrix = _layout(
            np.ascontiguousarray(self.world_from_index, float),
            self.size,
            self.spacing_mm,
            np.full(3, step_mm, float),
            added_mm,
        )
        if strides.tolist() == [1, 1, 1]:
            values = self._filtered(lambda each: filters.blurred(each, sigmas), _KNOWN_SHARE)
        else:
            values = self._filtered(
                lambda each: filters.resampled(each, counts, strides, sigmas), _KNOWN_SHARE
            )
        return SampledImage(values, matrix, blur_mm)

    def local_mean(self, sigma_mm: float) -> Singles:
        """The Gaussian-weighted mean of the known values round each node."""
        sigmas = sigma_mm / self.spacing_mm
        return self._filtered(lambda each: filters.blurred(each, sigmas), 1e-6)

    def local_rms(self, sigma_mm: float, floor: float) -> Singles:
        """The root of the local mean of squares, plus a share `floor` of the typical mean."""
        local = self.local_mean(sigma_mm)
        some = local.ravel()[:: local.size // 2000 | 1]
        roots = np.sqrt(some[some > 0])
        typical = float(roots.mean()) ** 2 if len(roots) else 1.0
        local += np.float32(floor * typical)
        return np.sqrt(local, out=local)

    def evened(self, detail_mm: float, reach_mm: float, floor: float) -> "SampledImage":
        """The values less their mean over `detail_mm`, divided by their RMS over `reach_mm`."""
        detail = self.local_mean(detail_mm)
        np.subtract(self.values, detail, out=detail)
        detail /= self.holding(detail * detail).local_rms(reach_mm, floor)
        return self.holding(detail)

    def keeping(self, known: Bools) -> "SampledImage":
        """Unknown outside a mask that is not empty, and cut to the box round it."""
        rows = np.asarray(known.any(axis=2))
        used = [np.flatnonzero(line) for line in (known.any(axis=(0, 1)), rows.any(0), rows.any(1))]
        box, matrix = self._box([line[0] for line in used], [line[-1] for line in used])
        return SampledImage(
            np.where(known[box], self.values[box], np.float32(np.nan)), matrix, self.blur_mm
        )

    def around(self, points_mm: Floats, margin_mm: float) -> "SampledImage":
        """Cut to the box that holds the points and a margin."""
        index, margin = (
            transform_points(self.index_from_world, points_mm),
            margin_mm / self.spacing_mm + 2,
        )
        low, high = index.min(axis=0) - margin, index.max(axis=0) + margin
        box, matrix = self._box(low.clip(0, (self.size - 2).clip(0)), high.clip(1, None))
        return SampledImage(np.ascontiguousarray(self.values[box]), matrix, self.blur_mm)

    def _box(self, low: ArrayLike, high: ArrayLike) -> tuple[tuple[slice, ...], Floats]:
        """The slices from one index (x, y, z) to another, and the matrix of what they cut out."""
        first, last = np.asarray(low).astype(int), np.asarray(high).astype(int)
        matrix = self.world_from_index.copy()
        matrix[:3, 3] += matrix[:3, :3] @ first
        return tuple(slice(first[axis], last[axis] + 1) for axis in (2, 1, 0)), matrix

    def _filtered(self, mean: Callable[[Singles], Singles], share: float) -> Singles:
        """A mean of the known values, or NaN where less than a `share` of its weight is on them."""
        if not self.has_gaps:
            return mean(np.ascontiguousarray(self.values))
        filled, known = filters.split_known(np.ascontiguousarray(self.values))
        return filters.where_known(mean(filled), mean(known), share)


@kernel
def _layout(
    matrix: Floats, size: Floats, spacing: Floats, steps: Floats, blur: float
) -> tuple[Ints, Floats, Floats, Floats]:
    """The count, stride and blur of new nodes along each axis, in old nodes, and their matrix."""
    counts, strides, sigmas, new = np.ones(3, np.int64), np.ones(3), np.zeros(3), matrix.copy()
    for axis in range(3):
        if size[axis] > 1:
            stride = strides[axis] = min(steps[axis] / spacing[axis], size[axis] / 2)
            if abs(stride - 1) < 1e-9:
                stride = strides[axis] = 1.0
            counts[axis] = max(np.rint(size[axis] / stride), 2)
            # A blur of 0.45 nodes is enough to interpolate.
            sigmas[axis] = max(blur / spacing[axis], 0.0 if stride == 1 else 0.45)
            first = (size[axis] - 1 - (counts[axis] - 1) * stride) / 2
            for row in range(3):
                new[row, 3] += matrix[row, axis] * first
                new[row, axis] *= stride
    return counts, strides, sigmas, new


@kernel
def _inverse(m: Floats) -> Floats:
    """Of an affine matrix, by cofactors; a call to LAPACK costs as much as a small filter."""
    result, determinant = np.zeros((4, 4)), 0.0
    for i in range(3):
        for j in range(3):
            a, b, c, d = (j + 1) % 3, (j + 2) % 3, (i + 1) % 3, (i + 2) % 3
            result[i, j] = m[a, c] * m[b, d] - m[a, d] * m[b, c]
        determinant += m[0, i] * result[i, 0]
    for i in range(3):
        for j in range(3):
            result[i, j] /= determinant
            result[i, 3] -= result[i, j] * m[j, 3]
    result[3, 3] = 1
    return result
