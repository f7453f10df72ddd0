"""From a point or a few outlines to the outlines on every frame."""

import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Ints
from sonosweep.core.errors import InputError
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.outlining.block import crossings, indices
from sonosweep.outlining.doubt import NO_EDGE, judge
from sonosweep.outlining.growth import grow
from sonosweep.outlining.guide import Guide
from sonosweep.outlining.outlines import Outlines
from sonosweep.outlining.ring import first_outline
from sonosweep.outlining.surface import Surface, settle
from sonosweep.speckle.size import speckle_size_px
from sonosweep.volume.labels.labels import cut_outline
from sonosweep.volume.volumetry.measure import Mark, is_placed, require_placed, require_within
from sonosweep.volume.volumetry.sections import Outline

_USUAL_RANGE_DB = 60.0
_SPECKLE_SD = np.pi / 6**0.5  # of the natural logarithm of fully developed speckle's power


def from_seed(scan: TrackedSweep, seed: Mark) -> Outlines:
    """Grow the structure around a point (frame, column, row)."""
    require_within(scan.sweep, seed, "seed")
    frame, col, row = int(seed[0]), *seed[1:]
    require_placed(scan, frame)
    name = f"the seed (frame {frame}, column {col:g}, row {row:g})"
    if not scan.region.mask[math.ceil(max(row - 0.5, 0)), math.ceil(max(col - 0.5, 0))]:
        raise InputError(
            f"Nothing was scanned at {name}: it lies outside the scanned region.",
            hint="The column comes before the row. `sonosweep info` shows the region.",
        )
    grain_mm, found, cause = _grain_mm(scan), None, NO_EDGE
    mask, sign = first_outline(scan, frame, scan.region.mm_from_px @ [col, row], grain_mm)
    if mask.any():
        guide = Guide(scan, [cut_outline(mask, frame, (0, 0))], np.zeros(0, np.int64), sign)
        found, cause = _search(guide, grain_mm)
    if found is None or cause:
        raise InputError(
            f"No structure can be outlined from {name}. {cause}",
            hint="Put the seed in the middle of the structure, on a frame where its edge is clear. "
            "Or outline it on a few frames, and give those as --labels with --follow.",
        )
    return found


def from_drawn(scan: TrackedSweep, drawn: list[Outline], empty: Ints) -> Outlines:
    """Carry outlines through the sweep. The structure is not on the `empty` frames."""
    if not (placed := [each for each in drawn if is_placed(scan, each.frame)]):
        raise InputError(
            "There is no outline to follow on a frame whose place is known.",
            hint="Outline the structure on a frame that has contact and a pose.",
        )
    bounds = np.array([frame for frame in empty if is_placed(scan, frame)], np.int64)
    found, _ = _search(Guide(scan, placed, bounds), _grain_mm(scan))
    if found is None:
        raise InputError(
            f"The outline on frame {placed[0].frame} cannot be followed: it is too small, or has "
            "no edge within the scanned region.",
            hint="Outline the structure where it is largest, inside the scanned region.",
        )
    pieces = {each.frame: each for each in (*found.pieces, *drawn) if each.frame not in empty}
    return replace(found, pieces=tuple(pieces[frame] for frame in sorted(pieces)))


def _search(guide: Guide, grain_mm: float) -> tuple[Outlines | None, str]:
    """The outlines, and the reason why they mean nothing, if there is one."""
    field, solid = grow(guide, grain_mm)
    surface = settle(guide, field, solid, _compression(guide)) if solid.any() else None
    if surface is None or not (pieces := tuple(_on_frames(guide.scan, surface))):
        return None, NO_EDGE
    doubt, refusal = judge(guide, field, solid, surface)
    shape = guide.scan.sweep.shape
    found = Outlines(shape=shape, pieces=pieces, edge_sd_mm=doubt.sd_mm, findings=doubt.findings)
    return found, refusal


def _grain_mm(scan: TrackedSweep) -> float:
    """The finest voxel worth having: about half a grain of speckle, and at least a pixel."""
    sides_mm = np.linalg.norm(scan.region.mm_from_px, axis=0)
    radii_mm = sides_mm * speckle_size_px(scan.sweep.frames, scan.region)
    most_mm = np.ptp(scan.region.points_mm, axis=0).max() / 130  # a smoothed clip shows no grain
    return float(max(min(1.3 * np.sqrt(radii_mm.prod()), most_mm), sides_mm.min()))


def _compression(guide: Guide) -> float:
    """The D of `grey = D ln(power)`.

    Raw speckle's contrast gives it. A scanner's smoothing only lowers that contrast, so the usual
    dynamic range is taken unless the speckle shows a narrower one.
    """
    scan = guide.scan
    frame = scan.sweep.frames[guide.outlines[len(guide.outlines) // 2].frame].astype(np.float32)
    variance = cv2.blur(frame**2, (15, 15)) - cv2.blur(frame, (15, 15)) ** 2
    shown = np.sqrt(max(np.median(variance[scan.region.mask]), 0)) / _SPECKLE_SD
    usual = 255 / _USUAL_RANGE_DB * 10 / np.log(10)
    return float(np.clip(shown, usual, 2 * usual))


def _on_frames(scan: TrackedSweep, surface: Surface) -> Iterator[Outline]:
    """Where each frame cuts the solid."""
    grid, voxels = surface.grid, np.argwhere(surface.depth > 0)[:, ::-1]
    if not len(voxels):
        return
    snug = grid.between(grid.low + voxels.min(axis=0), grid.low + voxels.max(axis=0) + 1)
    mm_from_px = scan.region.mm_from_px
    stride = max(int(grid.voxel_mm / 2 / np.linalg.norm(mm_from_px, axis=0).max()), 1)
    for frame, (left, top, right, bottom) in crossings(scan, snug):
        # The depth is smooth, so it is looked up once in a square of pixels and enlarged.
        rows, cols = np.mgrid[top:bottom:stride, left:right:stride] + (stride - 1) / 2
        pose = scan.trajectory.poses[frame]
        places = np.stack([cols, rows], -1) @ (pose[:3, :2] @ mm_from_px).T + pose[:3, 3]
        at = indices(grid, places.reshape(-1, 3)).T
        depth = ndimage.map_coordinates(surface.depth, at, order=1, cval=-1).reshape(rows.shape)
        inside = cv2.resize(depth, None, None, stride, stride)[: bottom - top, : right - left] > 0
        inside &= scan.region.mask[top:bottom, left:right]
        if inside.any():
            yield cut_outline(inside, frame, (int(left), int(top)))
