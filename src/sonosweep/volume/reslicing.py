"""Any plane, straight from the frames."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.core.arrays import Bytes, Floats
from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.geometry import transform_points
from sonosweep.core.image import Image
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.volume.compounder import Blending, Compounder
from sonosweep.volume.compounding.gaps import gap_findings
from sonosweep.volume.grid import VoxelGrid, hull_mm, mean_axes, pixel_mm
from sonosweep.volume.volume import Volume

Plane = Literal["frame", "side", "top"]

# Each plane's normal, in the frames' mean axes: across the picture, down it, and out of it.
_NORMALS = {"frame": (0, 0, 1), "side": (-1, 0, 0), "top": (0, 1, 0)}
_USUAL_SIDE_PX = 3000


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Slice(Volume):
    """A `Volume` one voxel thick, so that it keeps its place in the world.

    Examples
    --------
    >>> poses = np.tile(np.eye(4), (21, 1, 1))
    >>> poses[:, 2, 3] = np.arange(21) * 0.5
    >>> poses = sonosweep.Trajectory(poses=poses)
    >>> sweep = sonosweep.Sweep(np.full((21, 30, 40), 90, np.uint8), 0.5, mask=np.ones((30, 40)))
    >>> cut = sonosweep.reslice(sweep, poses, "frame")
    >>> cut.shape, cut.picture.shape
    ((1, 30, 40), (30, 40))
    """

    @property
    def picture(self) -> Bytes:
        """The grey levels, (rows, cols)."""
        return np.asarray(self.array[0])


def slice_of(
    scan: TrackedSweep,
    plane: Plane | ArrayLike,
    through_mm: ArrayLike | None,
    offset_mm: float,
    size_mm: float | None,
    blending: Blending,
) -> Slice:
    """The scanned part of a plane, given by name or by its normal, in pixels of `size_mm`."""
    poses = scan.usable_poses
    axes = _plane_axes(plane, mean_axes(poses))
    if through_mm is None:
        path = transform_points(poses, [scan.region.centre_mm])[:, 0] @ axes
        through_mm = axes @ (path.min(axis=0) + path.max(axis=0)) / 2
    point = _vector(_vector(through_mm, "The point") + offset_mm * axes[:, 2], "The offset point")
    # Pixels start at the first frame's corner, so a cut along the frames is not blurred.
    origin = poses[0, :3, 3] + axes[:, 2] * ((point - poses[0, :3, 3]) @ axes[:, 2])
    corners = (transform_points(poses, hull_mm(scan.region)) - origin) @ axes
    if size_mm is None:
        size_mm = max(pixel_mm(scan.region), np.ptp(corners, axis=(0, 1)).max() / _USUAL_SIDE_PX)
    require_positive(size_mm, "The pixel size of the slice")
    grid = VoxelGrid.around(origin + corners[..., :2] @ axes.T[:2], axes, size_mm, origin)
    compounder = Compounder(grid, replace(blending, position_sd=False))
    compounder.add_sweep(scan)
    whole = compounder.volume()
    if not whole.array.any():
        low, high = corners[..., 2].min() + offset_mm, corners[..., 2].max() + offset_mm
        raise InputError(
            "The plane meets no scanned space.",
            hint=f"The sweep lies between offsets of {low:.1f} and {high:.1f} mm.",
        )
    tight = _cropped(whole)
    gaps = gap_findings(scan.trajectory, scan.region, blending.max_gap_mm)
    return Slice(
        tight.array,
        tight.world_from_index,
        mirror_settled=scan.trajectory.mirror_settled,
        findings=(*scan.findings, *gaps, *scan.shareable.findings()),
    )


def _plane_axes(plane: Plane | ArrayLike, sweep_axes: Floats) -> Floats:
    """Right, down and normal. Down is the scanner's depth, or else back along the sweep."""
    if isinstance(plane, str):
        if plane not in _NORMALS:
            raise InputError(f"{plane!r} is not one of {', '.join(get_args(Plane))}.")
        normal = sweep_axes @ _NORMALS[plane]
    else:
        normal = _vector(plane, "The normal")
        if not normal.any():
            raise InputError("The normal has no length.", hint="Give a direction, such as 1 0 0.")
        normal = normal / abs(normal).max()
    normal = normal / np.linalg.norm(normal)
    down = sweep_axes[:, 1] if abs(normal @ sweep_axes[:, 1]) < 0.9 else -sweep_axes[:, 2]
    right = np.cross(down, normal)
    right /= np.linalg.norm(right)
    return np.column_stack([right, np.cross(normal, right), normal])


def _vector(values: ArrayLike, name: str) -> Floats:
    vector = np.asarray(values, dtype=float)
    if vector.shape != (3,) or not np.isfinite(vector).all():
        raise InputError(f"{name} must be three finite numbers; got {vector}.")
    return vector


def _cropped(image: Image) -> Image:
    rows, cols = (np.flatnonzero(image.array[0].any(axis=axis)) for axis in (1, 0))
    placement = image.world_from_index.copy()
    placement[:, 3] = placement @ [cols[0], rows[0], 0, 1]
    return Image(image.array[:, rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1].copy(), placement)
