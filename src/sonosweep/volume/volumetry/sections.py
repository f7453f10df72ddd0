"""The outlines of one label, as flat sections placed in the world."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Floats, Ints, Singles
from sonosweep.core.geometry import invert, transform_points
from sonosweep.core.kernels import kernel

_MAX_CELLS = 240  # along a section; finer adds nothing to a volume
_MARGIN_CELLS = 3
_FACING = -0.49  # planes more than 60 degrees apart do not enclose the space between them


@dataclass(frozen=True, eq=False)
class Outline:
    """One label's pixels in one frame, cut to their box, whose top-left pixel is (col, row)."""

    frame: int
    mask: Bools
    corner_px: tuple[int, int]

    @property
    def window(self) -> tuple[slice, slice]:
        """The rows and columns of the frame that the mask covers."""
        (left, top), (rows, cols) = self.corner_px, self.mask.shape
        return slice(top, top + rows), slice(left, left + cols)


@dataclass(frozen=True, eq=False)
class Side:
    """For each of some points, one section next to it, how far off, and the direction to it."""

    section: Ints
    away_mm: Floats
    towards: Floats


class Sections:
    """Outlines as maps of depth: the distance to the edge in millimetres, positive inside."""

    def __init__(self, outlines: list[Outline], poses: Floats, mm_from_px: Floats) -> None:
        self.frames = np.array([outline.frame for outline in outlines])
        self.poses = poses[self.frames]
        self.normals = self.poses[:, :3, 2]
        self._frame_from_world = invert(self.poses)
        unit = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
        boxes_px = [unit * each.mask.shape[::-1] + each.corner_px - 0.5 for each in outlines]
        boxes = np.array(boxes_px) @ mm_from_px.T
        self.corners_mm = transform_points(self.poses, np.pad(boxes, ((0, 0), (0, 0), (0, 1))))

        size_mm = np.ptp(boxes, axis=1).max(axis=0)
        self._cell_mm = max(np.diag(mm_from_px).min(), size_mm.max() / _MAX_CELLS)
        self._origins_mm = boxes.min(axis=1) - (_MARGIN_CELLS - 0.5) * self._cell_mm
        cells = (np.ceil(size_mm / self._cell_mm).astype(int) + 2 * _MARGIN_CELLS).tolist()
        self._depths = np.empty((len(outlines), *cells[::-1]), np.float32)
        areas, centres, pieces = [], [], []
        for outline, origin, depth in zip(outlines, self._origins_mm, self._depths, strict=True):
            mask, shift = outline.mask.astype(np.uint8), mm_from_px @ outline.corner_px
            cell_from_px = np.column_stack([mm_from_px, shift - origin]) / self._cell_mm
            cover = cv2.warpAffine(np.pad(mask * 255, (0, 1)), cell_from_px, cells)
            depth[:] = _signed_distance(cover) * self._cell_mm
            moments = cv2.moments(mask, binaryImage=True)
            centre_px = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
            areas.append(moments["m00"] * np.linalg.det(mm_from_px))
            centres.append([[*(mm_from_px @ centre_px + shift), 0.0]])
            pieces.append(cv2.connectedComponents(mask)[0] - 1)
        self.areas_mm2, self.pieces = np.array(areas), np.array(pieces)
        self.centres_mm = transform_points(self.poses, centres)[:, 0]
        self.radii_mm = self._depths.max(axis=(1, 2)).clip(self._cell_mm / 2).astype(float)

    def __len__(self) -> int:
        return len(self.frames)

    def around(self, points_mm: Floats) -> tuple[Side, Side, Bools]:
        """Each point's nearest section, the nearest on its other side, and whether there is one.

        The order of the frames plays no part, so a place that was passed twice still counts once.
        """
        planes = np.ascontiguousarray(self._frame_from_world[:, 2])
        found = _nearest_planes(np.ascontiguousarray(points_mm), planes)
        enclosed = found[1] >= 0
        sides = []
        for section in (found[0], np.where(enclosed, found[1], found[0])):
            normals = self.normals[section]
            signed = np.einsum("pk,pk->p", normals, points_mm) + planes[section, 3]
            sides.append(Side(section, abs(signed), -np.copysign(1, signed)[:, None] * normals))
        return sides[0], sides[1], enclosed

    def in_plane_mm(self, section: Ints, points_mm: Floats) -> Floats:
        """Each point's x and y in the frame of its section."""
        rows = self._frame_from_world[:, :2][section]
        return np.asarray(np.einsum("pik,pk->pi", rows[..., :3], points_mm) + rows[..., 3])

    def depth_mm(self, section: Ints, points_mm: Floats) -> Floats:
        """How deep inside its section's outline each point falls, seen along the normal."""
        cells = (self.in_plane_mm(section, points_mm) - self._origins_mm[section]) / self._cell_mm
        kept = cells.clip(0, np.array(self._depths.shape[:0:-1]) - 1)
        depth = ndimage.map_coordinates(self._depths, [section, *kept.T[::-1]], order=1)
        return np.asarray(depth - np.hypot(*(cells - kept).T) * self._cell_mm)


def _signed_distance(cover: np.ndarray) -> Singles:
    """In cells, from the share of each cell that is inside, 0 to 255."""
    inside = (cover > 127).view(np.uint8)
    within, beyond = (
        cv2.distanceTransform(part, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        for part in (inside, 1 - inside)
    )
    distance = np.where(inside, within - 0.5, 0.5 - beyond.clip(max=sum(cover.shape)))
    return np.where(abs(distance) < 0.6, cover / 255 - 0.5, distance).astype(np.float32)


@kernel
def _nearest_planes(points: Floats, planes: Floats) -> Ints:
    """For each point the nearest plane, and the nearest that faces it or -1: (2, points)."""
    found = np.empty((2, len(points)), np.int64)
    signed = np.empty(len(planes))
    for point in range(len(points)):
        x, y, z = points[point, 0], points[point, 1], points[point, 2]
        near, least = 0, np.inf
        for at in range(len(planes)):
            signed[at] = planes[at, 0] * x + planes[at, 1] * y + planes[at, 2] * z + planes[at, 3]
            if abs(signed[at]) < least:
                near, least = at, abs(signed[at])
        far, least = -1, np.inf
        for at in range(len(planes)):
            if abs(signed[at]) < least:
                alike = 0.0
                for axis in range(3):
                    alike += planes[at, axis] * planes[near, axis]
                if (alike if (signed[at] < 0) == (signed[near] < 0) else -alike) < _FACING:
                    far, least = at, abs(signed[at])
        found[0, point], found[1, point] = near, far
    return found
