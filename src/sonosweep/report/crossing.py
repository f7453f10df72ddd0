"""Frames of a second view beside the same planes cut from the sweep, for a person to compare."""

from itertools import groupby
from typing import Any

import cv2
import numpy as np

from sonosweep.core.geometry import transform_points
from sonosweep.core.sharing import Shareable
from sonosweep.core.tracked_sweep import MatchedFrame, TrackedSweep
from sonosweep.report.pictures import painted, scaled_png
from sonosweep.volume.compounder import Compounder
from sonosweep.volume.grid import VoxelGrid, hull_mm

_SIDE_PX = 300
_GRID_LINES = 4
_GRID_BGR = (90, 200, 250)


def crossings(scan: TrackedSweep) -> list[dict[str, Any]]:
    """For each view that was matched to a sweep, its facts and its pairs of pictures."""
    views = []
    for _, group in groupby(scan.matched, lambda each: each.view):
        frames = list(group)
        pairs = [{"frame": each.frame, "pngs": _pictures(scan, each)} for each in frames]
        views.append({"matched": frames[0], "pairs": pairs})
    return views


def _pictures(scan: TrackedSweep, matched: MatchedFrame) -> list[bytes]:
    """The frame, and the sweep on the same pixels, under one grid."""
    pose = scan.trajectory.poses[matched.near] @ matched.near_from_frame
    right, down = pose[:3, :2].T / np.linalg.norm(pose[:3, :2], axis=0)[:, None]
    corners_mm = hull_mm(matched.region)
    pixel_mm = float(np.ptp(corners_mm, axis=0).max()) / _SIDE_PX
    axes = np.column_stack([right, down, np.cross(right, down)])
    compounder = Compounder(
        VoxelGrid.around(transform_points(pose, corners_mm)[None], axes, pixel_mm, pose[:3, 3])
    )
    compounder.add_sweep(scan)
    cut = compounder.volume()
    middle = len(cut.array) // 2

    in_frame = np.linalg.inv(pose) @ cut.world_from_index
    to_px = np.linalg.inv(matched.region.mm_from_px) @ in_frame[:2, [0, 1, 3]]
    frames = matched.sweep.frames
    shown = frames[matched.frame].clip(1) * Shareable(frames, matched.region).mask(matched.frame)
    on_grid = cv2.warpAffine(shown, to_px, cut.array.shape[:0:-1], flags=cv2.WARP_INVERSE_MAP)
    pngs = []
    for grey in (np.asarray(on_grid, np.uint8), cut.array[middle]):
        picture, step = painted(grey, grey > 0), _SIDE_PX // _GRID_LINES
        picture[step::step, ::3] = picture[::3, step::step] = _GRID_BGR
        pngs.append(scaled_png(picture, pixel_mm, "", 1))
    return pngs
