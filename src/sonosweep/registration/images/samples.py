"""Points of a part with their values, grouped into blocks."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sonosweep.core.arrays import Floats, Ints, Singles
from sonosweep.core.kernels import kernel
from sonosweep.registration.images.resampling import SampledImage


@dataclass(frozen=True, eq=False)
class Samples:
    """(points, 3) and their values, in order of block; block i is `starts[i]:starts[i + 1]`.

    Poses turn about the origin of the points, so put that near their middle.
    """

    points_mm: Floats
    values: Singles
    starts: Ints

    @classmethod
    def of(cls, part: SampledImage, limit: int, block_samples: float = math.inf) -> "Samples":
        """About `limit` of the known nodes, evenly spread, in near-cubic blocks of that many."""
        known = part.known_count
        share = min(limit / max(known, 1), 1.0)
        wanted = max(part.values.size * share / block_samples, 1)
        lengths = (part.size * part.spacing_mm).tolist()
        extents = [mm * (n > 1) for mm, n in zip(lengths, part.values.shape[::-1], strict=True)]
        a, b, c = sorted(extents, reverse=True)  # a block spans a line, a square or a cube
        side = max(a / wanted, (a * b / wanted) ** (1 / 2), (a * b * c / wanted) ** (1 / 3))
        blocks = np.minimum([max(round(mm / side), 1) for mm in extents], part.values.shape[::-1])
        return cls(
            *_gather(part.values, part.world_from_index, blocks, share, int(known * share) + 1)
        )

    @cached_property
    def rows_mm(self) -> Singles:
        """The points as the kernels take them: (3, points)."""
        return np.ascontiguousarray(self.points_mm.T, np.float32)

    @cached_property
    def radius_mm(self) -> float:
        """The RMS distance of the points from their origin."""
        return float(np.sqrt(np.vdot(self.points_mm, self.points_mm) / len(self.points_mm)))

    @cached_property
    def levelled(self) -> Singles:
        """The values with each block's mean removed and its contrast saturated.

        One strong edge, which fits in many places, then cannot outvote the rest of the part.
        """
        centred, variances = _centred(self.values, self.starts)
        ranked = sorted(variances.tolist())
        typical = ranked[len(ranked) // 2] + 0.01 * sum(ranked) / len(ranked) + 1e-30
        scales = np.sqrt(variances + typical).astype(np.float32)
        return np.asarray(centred / scales.repeat(self.starts[1:] - self.starts[:-1]))


@kernel
def _centred(values: Singles, starts: Ints) -> tuple[Singles, Floats]:
    """The values less their block's mean, and each block's variance."""
    centred, variances = np.empty_like(values), np.empty(len(starts) - 1)
    for block in range(len(variances)):
        members, total, squares = range(starts[block], starts[block + 1]), 0.0, 0.0
        for n in members:
            total += values[n]
        for n in members:
            centred[n] = deviation = values[n] - total / len(members)
            squares += deviation**2
        variances[block] = squares / len(members)
    return centred, variances


@kernel
def _gather(
    values: Singles, m: Floats, blocks: Ints, share: float, room: int
) -> tuple[Floats, Singles, Ints]:
    """Take one known node from each run of 1 / share, at a place that forms no pattern."""
    planes, rows, cols = values.shape
    points, taken = np.empty((room, 3)), np.empty(room, np.float32)
    starts = np.zeros(blocks[0] * blocks[1] * blocks[2] + 1, np.int64)
    seen = count = filled = due = 0
    for block in range(len(starts) - 1):
        i, j, k = (
            block % blocks[0],
            block // blocks[0] % blocks[1],
            block // (blocks[0] * blocks[1]),
        )
        left, right = np.uint64(i * cols // blocks[0]), np.uint64((i + 1) * cols // blocks[0])
        for z in range(k * planes // blocks[2], (k + 1) * planes // blocks[2]):
            for y in range(j * rows // blocks[1], (j + 1) * rows // blocks[1]):
                for x in range(left, right):
                    if np.isnan(values[z, y, x]):
                        continue
                    if seen >= due and count < room:
                        for axis in range(3):
                            points[count, axis] = (
                                m[axis, 0] * x + m[axis, 1] * y + m[axis, 2] * z + m[axis, 3]
                            )
                        taken[count] = values[z, y, x]
                        count += 1
                        jitter = count * 0.6180339887
                        due = int((count + jitter - np.floor(jitter)) / share)
                    seen += 1
        if count > starts[filled]:
            filled += 1
            starts[filled] = count
    return points[:count], taken[:count], starts[: filled + 1]
