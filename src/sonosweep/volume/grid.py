"""The box of voxels that holds a sweep: its axes, its voxel size and its limits."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.memory import free_bytes
from sonosweep.core.region import Region

MAX_VOXELS = 250_000_000
VOXEL_BYTES = 10  # two sums in single precision, the grey level and its copy
_OTHER_BYTES = 600_000_000  # threads, kernels and the libraries that draw the report
USUAL_VOXELS = 12_000_000
_NEARLY_ALIGNED_RAD = math.radians(15)


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    """Cubic voxels at `origin_mm + axes @ index * voxel_mm`, for `low <= index < high`.

    The columns of `axes` are the grid's directions in the world. Indices are (x, y, z) and may be
    negative, so a grid can grow without moving its voxels.

    >>> VoxelGrid.around(np.array([[0.0, 0, 0], [4, 2, 1]]), np.eye(3), 0.5).shape
    (3, 5, 9)
    """

    axes: Floats
    voxel_mm: float
    origin_mm: Floats
    low: Ints
    high: Ints

    @classmethod
    def around(
        cls,
        points_mm: Floats,
        axes: Floats,
        voxel_mm: float,
        origin_mm: Floats | None = None,
        voxel_bytes: int = VOXEL_BYTES,
    ) -> "VoxelGrid":
        """The smallest grid that holds the points, refused if it would not fit in memory."""
        require_positive(voxel_mm, "The voxel size")
        origin = np.zeros(3) if origin_mm is None else origin_mm
        along = (points_mm.reshape(-1, 3) - origin) @ axes
        low, high = along.min(axis=0), along.max(axis=0)
        _require_room(high - low, voxel_mm, voxel_bytes)
        ends = np.floor(np.array([low, high]) / voxel_mm + 0.5).astype(np.int64)
        return cls(axes, voxel_mm, origin, ends[0], ends[1] + 1)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an array of these voxels: (z, y, x)."""
        return tuple((self.high - self.low)[::-1].tolist())

    @property
    def world_from_index(self) -> Floats:
        """The matrix from an array's index (x, y, z, 1) to the world."""
        matrix = np.eye(4)
        matrix[:3, :3] = self.axes * self.voxel_mm
        matrix[:3, 3] = self.origin_mm + matrix[:3, :3] @ self.low
        return matrix

    def between(self, low: Ints, high: Ints) -> "VoxelGrid":
        """The same voxels, over another range of indices."""
        _require_room((high - low - 1) * self.voxel_mm, self.voxel_mm)
        return VoxelGrid(self.axes, self.voxel_mm, self.origin_mm, low, high)

    def window(self, part: "VoxelGrid") -> tuple[slice, ...]:
        """Where a smaller grid of the same voxels lies in this grid's array."""
        return tuple(map(slice, (part.low - self.low)[::-1], (part.high - self.low)[::-1]))


def hull_mm(region: Region) -> Floats:
    """The corners of a convex polygon round the region, in frame space: (corners, 3)."""
    outlines, _ = cv2.findContours(
        region.mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    corners = cv2.convexHull(np.concatenate(outlines)).reshape(-1, 2) @ region.mm_from_px.T
    return np.column_stack([corners, np.zeros(len(corners))])


def mean_axes(poses: Floats) -> Floats:
    """The frames' mean orientation: across the picture, down it, and out of it."""
    return np.asarray(Rotation.from_matrix(poses[:, :3, :3].copy()).mean().as_matrix())


def snug_axes(poses: Floats) -> Floats:
    """Axes along the frames, which keep the box tight; the world's own where they nearly agree."""
    axes = mean_axes(poses)
    return np.eye(3) if Rotation.from_matrix(axes).magnitude() < _NEARLY_ALIGNED_RAD else axes


def pixel_mm(region: Region) -> float:
    """The shorter side of a pixel."""
    return float(np.linalg.norm(region.mm_from_px, axis=0).min())


def default_voxel_mm(corners_mm: Floats, axes: Floats, finest_mm: float) -> float:
    """The pixel size, or a coarser round size that keeps the volume easy to handle.

    `corners_mm` is (frames, corners, 3). The outermost frames are ignored, so that one wild pose
    cannot quietly coarsen the whole volume.
    """
    along = corners_mm @ axes
    low = np.quantile(along.min(axis=1), 0.02, axis=0, method="higher")
    high = np.quantile(along.max(axis=1), 0.98, axis=0, method="lower")
    return round_up(max(finest_mm, float(np.prod(abs(high - low)) / USUAL_VOXELS) ** (1 / 3)))


def _require_room(size_mm: Floats, voxel_mm: float, voxel_bytes: int = VOXEL_BYTES) -> None:
    def voxels(voxel: float) -> float:
        return math.prod(float(side) / voxel + 2 for side in size_mm)

    if voxels(voxel_mm) <= 2 * USUAL_VOXELS:
        return
    room = max((free_bytes() - _OTHER_BYTES) / voxel_bytes, 2 * USUAL_VOXELS)
    if voxels(voxel_mm) > min(MAX_VOXELS, room):
        fits = round_up(max(voxel_mm, size_mm.max() / MAX_VOXELS))
        while voxels(fits) > min(MAX_VOXELS, 0.8 * room):  # free memory comes and goes
            fits = round_up(fits * 1.02)
        limit = "the limit is" if room > MAX_VOXELS else "the free memory holds"
        box = " x ".join(f"{side:.0f}" for side in size_mm)
        raise InputError(
            f"A box of {box} mm in voxels of {voxel_mm:g} mm needs {voxels(voxel_mm):.2g} voxels; "
            f"{limit} {min(MAX_VOXELS, room):.2g}.",
            hint=f"Voxels of {fits:g} mm fit (--voxel). If the box is larger than "
            "the scan was, a pose or the pixel size is wrong.",
        )


def round_up(size_mm: float) -> float:
    """To two significant digits."""
    digits = 1 - math.floor(math.log10(size_mm))
    return round(math.ceil(size_mm * 10.0**digits - 1e-4) / 10.0**digits, digits)
