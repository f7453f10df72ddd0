"""How the slabs of one view agree with what another shows there, tile by tile."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sonosweep.core.arrays import Bools, Floats, Ints, Singles
from sonosweep.core.kernels import kernel
from sonosweep.tracking.views.stack import Stack

# A tile's sums over its samples, of a (the fixed view), b (the moving one) and a's gradient g.
# _ALONG starts the same three products as _AA does, of both views' slopes along the fixed sweep.
_AA, _BB, _AB, _ALONG, _COUNT, _X, _Y, _KEY, _PULL, _GG, _SUMS = 0, 1, 2, 3, 6, 7, 8, 9, 10, 13, 22
_SLOPE_CELL = 2.5  # pixels to one independent slope, along each axis
_USUAL_GAIN = 0.7  # of a in b, where b has no gradient to speak for it
_MIN_SAMPLES = 3


@dataclass(frozen=True, eq=False)
class Comparison:
    """`sums` is (moving keys, rows of tiles, columns of tiles, sums). Vectors have the axes of the
    fixed view's frames. Samples lie `stride` pixels apart."""

    sums: Floats
    fixed: Stack
    moving: Stack
    stride: int

    @classmethod
    def of(
        cls,
        fixed: Stack,
        fixed_poses: Floats,
        moving: Stack,
        moving_poses: Floats,
        tiles: tuple[int, int] | None = None,
    ) -> "Comparison":
        """The poses are those of each stack's keys, in one world. They may hold a strain.

        Without `tiles`, only the correlation and the samples are summed, which is much quicker.
        """
        stride = 2 if len(moving.keys) > 1 else 1
        sums = np.zeros((len(moving.keys), *(tiles or (1, 1)), _SUMS))
        between = np.linalg.inv(fixed_poses) @ moving_poses[:, None]
        spans = np.zeros_like(moving_poses)
        spans[1:-1] = np.linalg.solve(moving_poses[1:-1], moving_poses[2:] - moving_poses[:-2])
        views = fixed.values, fixed.grid, moving.values, moving.grid
        _sum_tiles(*views, between, spans, stride, tiles is not None, sums)
        return cls(sums, fixed, moving, stride)

    @cached_property
    def _totals(self) -> Floats:
        return np.asarray(self.sums.sum(axis=(0, 1, 2)))

    @property
    def correlation(self) -> float:
        return float(correlations(self._totals))

    @property
    def samples(self) -> float:
        return float(self._totals[_COUNT])

    @property
    def independence(self) -> float:
        """The share of the samples that are independent."""
        return float(self.stride**2 / self.moving.cell_px.prod())

    @property
    def independent_samples(self) -> float:
        return self.samples * self.independence

    @property
    def score(self) -> float:
        """Fisher's z of the correlation: about N(0, 1) for unrelated views at any one place."""
        return float(np.arctanh(min(self.correlation, 0.99)) * np.sqrt(self.independent_samples))

    @property
    def landmark_score(self) -> float:
        """The same of how both change along the fixed sweep, which layers and fibres hardly do."""
        cell = _SLOPE_CELL ** (2 if len(self.moving.keys) == 1 else 3)
        alike = min(float(correlations(self._totals[_ALONG:])), 0.99)
        return float(np.arctanh(alike) * np.sqrt(self.samples * self.stride**2 / cell))

    @cached_property
    def shared(self) -> Bools:
        """The tiles that lie in the fixed view."""
        return np.asarray(self.sums[..., _COUNT] >= _MIN_SAMPLES)

    @cached_property
    def _tiles(self) -> Floats:
        return self.sums[self.shared]

    @cached_property
    def keys(self) -> Ints:
        """For each shared tile, the two fixed slabs round it and then its own: (tiles, 3)."""
        before = (self._tiles[:, _KEY] / self._tiles[:, _COUNT]).astype(np.int64)
        before = before.clip(max=len(self.fixed.keys) - 2)
        return np.column_stack([before, before + 1, np.nonzero(self.shared)[0]])

    @cached_property
    def points_mm(self) -> Floats:
        """Each shared tile's centroid in its own frame, as (x, y, 0, 1)."""
        flat = self._tiles[:, [_X, _Y]] / self._tiles[:, [_COUNT]]
        return np.column_stack([flat, np.zeros(len(flat)), np.ones(len(flat))])

    @property
    def information(self) -> Floats:
        """The sum of g g' in each shared tile: (tiles, 3, 3)."""
        return self._tiles[:, _GG:].reshape(-1, 3, 3)

    @property
    def pulls(self) -> Floats:
        """For each shared tile, the way to where it fits better: the sum of (b a' - a b') / 2.

        With a's gradient alone, the edges of its noise would draw the moving view inwards.
        """
        return self._tiles[:, _PULL:_GG]

    def shares(self, fixed_poses: Floats, moving_poses: Floats) -> Floats:
        """The weights of each shared tile's two fixed slabs, by their nearness: (tiles, 2)."""
        before, after = self._in_both(fixed_poses, moving_poses)[..., 2].T
        share = (before / np.maximum(before - after, 1e-9)).clip(-0.5, 1.5)
        return np.column_stack([1 - share, share])

    def landed_mm(self, fixed_poses: Floats, moving_poses: Floats, shares: Floats) -> Floats:
        """Each shared tile's centroid in a blend of its two fixed slabs: (..., tiles, 3)."""
        return np.asarray(
            (self._in_both(fixed_poses, moving_poses) * shares[..., None]).sum(axis=-2)
        )

    def _in_both(self, fixed_poses: Floats, moving_poses: Floats) -> Floats:
        in_world = moving_poses[..., self.keys[:, 2:], :, :] @ self.points_mm[:, None, :, None]
        return np.asarray(
            (np.linalg.inv(fixed_poses)[..., self.keys[:, :2], :3, :] @ in_world)[..., 0]
        )


def correlations(sums: Floats) -> Floats:
    """Of a and b, from the sums of any tiles."""
    return np.asarray(sums[..., _AB] / np.sqrt(sums[..., _AA] * sums[..., _BB] + 1e-12))


@kernel
def _read(slabs: Singles, key: int, u: float, v: float) -> tuple[float, float, float]:
    """The value at a column and a row, and its slopes along both."""
    if not (0 <= u < slabs.shape[2] - 1 and 0 <= v < slabs.shape[1] - 1):
        return np.nan, 0.0, 0.0
    col, row, one = np.uint64(u), np.uint64(v), np.uint64(1)
    u, v = u - int(u), v - int(v)
    top, bottom = slabs[key, row, col], slabs[key, row + one, col]
    upper, lower = slabs[key, row, col + one] - top, slabs[key, row + one, col + one] - bottom
    top, bottom = top + u * upper, bottom + u * lower
    return top + v * (bottom - top), upper + v * (lower - upper), bottom - top


@kernel
def _slopes(
    slabs: Singles, grid: Floats, span: Floats, key: int, row: int, col: int
) -> tuple[float, float, float]:
    """Central differences along x, y and z, and NaN where a neighbour is missing."""
    by_x = by_y = by_z = np.nan
    if 0 < col < slabs.shape[2] - 1:
        by_x = (slabs[key, row, col + 1] - slabs[key, row, col - 1]) / (2 * grid[2])
    if 0 < row < slabs.shape[1] - 1:
        by_y = (slabs[key, row + 1, col] - slabs[key, row - 1, col]) / (2 * grid[3])
    x, y = grid[0] + col * grid[2], grid[1] + row * grid[3]
    z_mm = span[2, 0] * x + span[2, 1] * y + span[2, 3]
    if abs(z_mm) > grid[2]:
        slid = by_x * (span[0, 1] * y + span[0, 3]) + by_y * (span[1, 0] * x + span[1, 3])
        by_z = (slabs[key + 1, row, col] - slabs[key - 1, row, col] - slid) / z_mm
    return by_x, by_y, by_z


@kernel
def _sum_tiles(
    fixed: Singles,
    fixed_grid: Floats,
    moving: Singles,
    moving_grid: Floats,
    between: Floats,
    spans: Floats,
    stride: int,
    with_slopes: bool,
    sums: Floats,
) -> None:
    """Find the two fixed slabs between which each moving sample lies, and blend them.

    `spans` take a point of a moving slab to the way from the slab before to the one after.
    """
    count, rows, cols = moving.shape
    last, near = len(fixed) - 2, 0
    left, top, per_x, per_y = fixed_grid[0], fixed_grid[1], 1 / fixed_grid[2], 1 / fixed_grid[3]
    tile_rows = np.arange(rows) * sums.shape[1] // rows
    for key in range(count):
        to, span = between[key], spans[key]
        for col in range(key % stride, cols, stride):
            x = moving_grid[0] + col * moving_grid[2]
            tiles = sums[key, :, col * sums.shape[2] // cols]
            for row in range(col // stride % stride, rows, stride):
                b, y = moving[key, row, col], moving_grid[1] + row * moving_grid[3]
                if np.isnan(b):
                    continue
                while near > 0 and to[near, 2, 0] * x + to[near, 2, 1] * y + to[near, 2, 3] < 0:
                    near -= 1
                while True:
                    far = near + 1
                    after = to[far, 2, 0] * x + to[far, 2, 1] * y + to[far, 2, 3]
                    if after < 0 or near == last:
                        break
                    near = far
                before = to[near, 2, 0] * x + to[near, 2, 1] * y + to[near, 2, 3]
                if before < 0 or after >= 0:
                    continue
                a0, x0, y0 = _read(
                    fixed,
                    near,
                    (to[near, 0, 0] * x + to[near, 0, 1] * y + to[near, 0, 3] - left) * per_x,
                    (to[near, 1, 0] * x + to[near, 1, 1] * y + to[near, 1, 3] - top) * per_y,
                )
                a1, x1, y1 = _read(
                    fixed,
                    far,
                    (to[far, 0, 0] * x + to[far, 0, 1] * y + to[far, 0, 3] - left) * per_x,
                    (to[far, 1, 0] * x + to[far, 1, 1] * y + to[far, 1, 3] - top) * per_y,
                )
                share = before / (before - after)
                a = a0 + share * (a1 - a0)
                if np.isnan(a):
                    continue
                tile = tile_rows[row]
                tiles[tile, _COUNT] += 1
                tiles[tile, _AA] += a * a
                tiles[tile, _BB] += b * b
                tiles[tile, _AB] += a * b
                if not with_slopes:
                    continue
                across = (a1 - a0) / max(before - after, 0.5 * fixed_grid[2])
                slopes = (x0 + share * (x1 - x0)) * per_x, (y0 + share * (y1 - y0)) * per_y, across
                tiles[tile, _X] += x
                tiles[tile, _Y] += y
                tiles[tile, _KEY] += near + share
                own = _slopes(moving, moving_grid, span, key, row, col)
                own_across = 0.0
                for i in range(3):
                    axis = to[near, 0, i], to[near, 1, i], to[near, 2, i]
                    along = slopes[0] * axis[0] + slopes[1] * axis[1] + slopes[2] * axis[2]
                    pull = (b * along - a * own[i]) / 2
                    if np.isnan(pull):
                        pull = (b - _USUAL_GAIN * a) * along
                    else:
                        own_across += own[i] * axis[2]
                    for j in range(3):
                        tiles[tile, _PULL + j] += pull * axis[j]
                        tiles[tile, _GG + 3 * i + j] += slopes[i] * slopes[j]
                tiles[tile, _ALONG + _AA] += across * across
                tiles[tile, _ALONG + _BB] += own_across * own_across
                tiles[tile, _ALONG + _AB] += across * own_across
