"""What is known of a structure before the search: its outlines on some frames."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from sonosweep.core.arrays import Bools, Floats, Ints
from sonosweep.core.geometry import invert
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.outlining.block import points_mm
from sonosweep.volume.grid import VoxelGrid
from sonosweep.volume.volumetry.sections import Outline, Sections
from sonosweep.volume.volumetry.solid import Organ


@dataclass(frozen=True, eq=False)
class Limits:
    """Voxels: a solid to `start` from, and those that must be `inside` and `outside` any.

    `between_mm` is positive within the shape that joins drawn outlines, and NaN beyond them.
    """

    start: Bools
    inside: Bools
    outside: Bools
    between_mm: Floats


@dataclass(frozen=True, eq=False)
class Guide:
    """Outlines that a person drew, and frames that they left `empty`, or else one rough outline.

    A rough outline has a `sign`: 1 if its outside is the brighter side, and -1 if the darker.
    """

    scan: TrackedSweep
    outlines: list[Outline]
    empty: Ints
    sign: int = 0

    @property
    def is_drawn(self) -> bool:
        """Whether the outlines are to be kept as they are."""
        return not self.sign

    @cached_property
    def sections(self) -> Sections:
        """The outlines in the world."""
        return Sections(self.outlines, self.scan.trajectory.poses, self.scan.region.mm_from_px)

    @cached_property
    def rim(self) -> tuple[Floats, Floats]:
        """Points along the outlines, and the outward normal in the frame's plane at each."""
        points, normals = [], []
        mm_from_px = self.scan.region.mm_from_px
        for outline, pose in zip(self.outlines, self.sections.poses, strict=True):
            mask = outline.mask.astype(np.uint8)
            for line in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
                pixels, span = line[:, 0] + outline.corner_px, max(len(line) // 40, 1)
                chord = np.roll(pixels, -span, axis=0) - np.roll(pixels, span, axis=0)
                out = chord[::span, ::-1] * [-1, 1] / np.hypot(*chord[::span].T)[:, None].clip(1)
                at_mm = (pixels[::span] + out / 2) @ mm_from_px.T  # a pixel's edge, not its centre
                out = out @ np.linalg.inv(mm_from_px)
                points.append(at_mm @ pose[:3, :2].T + pose[:3, 3])
                normals.append(out / np.hypot(*out.T)[:, None].clip(1e-9) @ pose[:3, :2].T)
        return np.concatenate(points), np.concatenate(normals)

    def room_mm(self, grid: VoxelGrid) -> Floats:
        """How far each voxel lies on the outlines' side of the empty frames beyond them."""
        room_mm = np.full(grid.shape, np.inf)
        z, y, x = np.indices(grid.shape, sparse=True)
        for plane in invert(self.scan.trajectory.poses[self.empty])[:, 2]:
            sides = np.sign(self.sections.centres_mm @ plane[:3] + plane[3])
            if abs(sides.sum()) == len(sides):
                a, b, c, d = sides[0] * plane @ grid.world_from_index
                room_mm = np.minimum(room_mm, a * x + b * y + c * z + d)
        return room_mm

    def limits(self, grid: VoxelGrid) -> Limits:
        """What the outlines say of each voxel."""
        sections, voxel_mm = self.sections, grid.voxel_mm
        points = points_mm(grid, np.indices(grid.shape).reshape(3, -1).T)
        near, _, enclosed = sections.around(points)
        cut = near.away_mm <= voxel_mm / 2 * abs(sections.normals @ grid.axes).sum(1)[near.section]
        depth_mm = np.full(len(points), np.nan)
        depth_mm[cut] = sections.depth_mm(near.section[cut], points[cut])
        radii_mm = sections.radii_mm[near.section]
        slack_mm = np.minimum(radii_mm / 2, 0.6 * voxel_mm) if self.is_drawn else radii_mm / 2
        inside, outside = depth_mm > slack_mm, (depth_mm < -0.6 * voxel_mm) & self.is_drawn
        for plane in invert(self.scan.trajectory.poses[self.empty])[:, 2]:
            half_mm = voxel_mm / 2 * abs(plane[:3] @ grid.axes).sum()
            outside |= abs(points @ plane[:3] + plane[3]) <= half_mm
        between_mm = np.full(len(points), np.nan)
        if enclosed.any():
            inward = Organ(sections, self.scan).inwardness(points[enclosed])
            radii_mm = radii_mm[enclosed]  # inward is R^2 - r^2, and the depth R - r
            between_mm[enclosed] = radii_mm - np.sqrt((radii_mm**2 - inward).clip(0))
        start = ((depth_mm > 0) | (between_mm > 0)) & ~outside | inside
        parts = (start, inside, outside & ~inside, between_mm)
        return Limits(*(part.reshape(grid.shape) for part in parts))
