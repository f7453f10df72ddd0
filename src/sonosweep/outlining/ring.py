"""The first outline: the clearest ring of edges around a point, on the point's own frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from sonosweep.core.arrays import Bools, Floats, Ints
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.outlining.block import sample
from sonosweep.outlining.edges import along, steepness
from sonosweep.volume.grid import VoxelGrid

_ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False)
_RAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_RADII = np.geomspace(1.5, 44, 86)  # in voxels, each 4% more than the last
_HALF_SIDE, _HALF_SLAB = 48, 2  # the frames next to the point's own average its speckle out
_JUMPS = np.arange(-5, 6)  # of radii, from one ray to the next
_JUMP_COST = 0.025 * _JUMPS**2
_CROSSING_COST = 0.5  # for each ray that passes an edge before its own
_BY_CHANCE = 3.0  # over its radius, the clarity that a ring gains by fitting speckle
_LEAST_RADIUS = 3.0  # in voxels; a smaller ring belongs to a finer scale


@dataclass(frozen=True, eq=False)
class Ring:
    """A polygon in frame space. `clarity` is its edge's steepness over that of what it holds.

    `sign` is 1 if its outside is the brighter side, and -1 if the darker.
    """

    corners_mm: Floats
    clarity: float
    sign: int

    @property
    def area_mm2(self) -> float:
        """The area that it holds."""
        return cv2.contourArea(self.corners_mm.astype(np.float32))


def first_outline(
    scan: TrackedSweep, frame: int, point_mm: Floats, finest_mm: float
) -> tuple[Bools, int]:
    """The pixels within the clearest ring, dark or bright and of any size, and its sign."""
    widest_mm = np.ptp(scan.region.points_mm, axis=0).max()
    scales = max(int(np.log(widest_mm / 16 / finest_mm) / np.log(1.5)), 0) + 1
    rings = [
        ring
        for voxel_mm in finest_mm * 1.5 ** np.arange(scales)
        for ring in _rings(scan, frame, point_mm, voxel_mm)
    ]
    if not rings:
        return np.zeros(scan.sweep.shape, bool), 0
    best = _most_likely(rings)
    corners_px = best.corners_mm @ np.linalg.inv(scan.region.mm_from_px).T
    mask = np.zeros(scan.sweep.shape, np.uint8)
    cv2.fillPoly(mask, [corners_px.round().astype(np.int32)], (1,))
    return np.asarray((mask > 0) & scan.region.mask), best.sign


def _most_likely(rings: list[Ring]) -> Ring:
    """The clearest ring that shows at two scales; of a wall's two faces, the inner one."""
    areas, clarity, signs = np.array([(r.area_mm2, r.clarity, r.sign) for r in rings]).T
    alike = (abs(np.log(areas / areas[:, None])) < 0.3) & (signs == signs[:, None])
    scores = clarity + (alike * ~np.eye(len(rings), dtype=bool) * clarity).max(axis=1) / 2
    best = scores.argmax()
    inner = (signs != signs[best]) & (areas < areas[best]) & (scores > 0.6 * scores[best])
    return rings[int((scores * inner).argmax() if inner.any() else best)]


def _rings(scan: TrackedSweep, frame: int, point_mm: Floats, voxel_mm: float) -> list[Ring]:
    """The best dark ring and the best bright one at one scale, if they hold the point."""
    pose, ends = scan.trajectory.poses[frame], np.array([_HALF_SIDE, _HALF_SIDE, _HALF_SLAB])
    origin_mm = (pose @ [*point_mm, 0, 1])[:3]
    block = sample(scan, VoxelGrid(pose[:3, :3], voxel_mm, origin_mm, -ends, ends + 1))
    if not block.scanned.any():
        return []
    gradient = steepness(block.filled()[0].mean(axis=0))
    slopes = np.hypot(*gradient)
    usual = max(float(np.median(slopes[block.scanned.any(axis=0)])), 0.1)
    rings = []
    for sign in (1, -1):
        centre = np.zeros(2)
        for _ in range(2):  # rays from the middle meet the edge more squarely
            at = centre + _HALF_SIDE + _RAYS[:, None] * _RADII[:, None]
            rises = sign * along(gradient, at[..., ::-1], _RAYS[:, None, ::-1])
            chosen = _closed_path(_gains(rises / np.hypot(rises, 3 * usual)))
            corners = centre + _RAYS * _RADII[chosen, None]
            centre = (_RADII[chosen] ** 2 @ (2 * corners + centre)) / (3 * sum(_RADII[chosen] ** 2))
        within = np.zeros(slopes.shape, np.uint8)
        cv2.fillPoly(within, [(corners + _HALF_SIDE).round().astype(np.int32)], (1,))
        depth = cv2.distanceTransform(within, cv2.DIST_L2, 3)
        if depth.max() < _LEAST_RADIUS or not within[_HALF_SIDE, _HALF_SIDE]:
            continue
        edge = np.quantile(rises[np.arange(len(chosen)), chosen], [0.15, 0.3, 0.5]).mean()
        clutter = np.sqrt((np.mean(slopes[depth > 2.5] ** 2) + usual**2) / 2)
        rings.append(
            Ring(
                point_mm + corners * voxel_mm,
                float(edge / clutter) - _BY_CHANCE / depth.max(),
                sign,
            )
        )
    return rings


def _gains(edges: Floats) -> Floats:
    """Each edge along each ray, less the clearest one of either sign that lies before it."""
    before = np.searchsorted(_RADII, _RADII - 3)
    passed = np.maximum.accumulate(edges**2, axis=1)[:, before] * (before > 0)
    return np.asarray(edges - _CROSSING_COST * passed)


def _closed_path(gains: Floats) -> Ints:
    """The radius on each ray with the most gain: Viterbi's path over three laps, and its second."""
    rays, radii = gains.shape
    sources = (np.arange(radii) + _JUMPS[:, None]).clip(0, radii - 1)
    totals, steps = np.zeros(radii), []
    for ray in range(3 * rays):
        options = totals[sources] - _JUMP_COST[:, None]
        steps.append(sources[options.argmax(axis=0), np.arange(radii)])
        totals = options.max(axis=0) + gains[ray % rays]
    path = [int(totals.argmax())]
    for step in steps[:0:-1]:
        path.append(step[path[-1]])
    return np.array(path[::-1][rays : 2 * rays])
