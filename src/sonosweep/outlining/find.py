"""From a point or a few outlines to the outlines on every frame."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Ints
from sonosweep.core.errors import InputError
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.outlining.block import crossings, indices
from sonosweep.outlining.doubt import judge
from sonosweep.outlining.growth import grow
from sonosweep.outlining.guide import Guide
from sonosweep.outlining.outlines import Outlines
from sonosweep.outlining.ring import first_outline
from sonosweep.outlining.surface import Surface, settle
from sonosweep.speckle.size import speckle_size_px
from sonosweep.volume.labels.labels import cut_outline
from sonosweep.volume.volumetry.sections import Outline

_USUAL_RANGE_DB = 60.0
_SPECKLE_SD = np.pi / 6**0.5  # of the natural logarithm of fully developed speckle's power


def from_seed(scan: TrackedSweep, frame: int, col: float, row: float) -> Outlines:
    """Grow the structure around a scanned point of a usable frame."""
    grain_mm = _grain_mm(scan)
    mask = first_outline(scan, frame, scan.region.mm_from_px @ [col, row], grain_mm)
    found, cause = None, "No edge closes around it"
    if mask is not None and mask.any():
        guide = Guide(scan, [cut_outline(mask, frame, (0, 0))], np.zeros(0, np.int64), False)
        found, cause = _search(guide, grain_mm)
    if found is None or cause:
        raise InputError(
            f"No structure can be outlined from the seed (frame {frame}, column {col:g}, "
            f"row {row:g}). {cause}.",
            hint="Put the seed in the middle of the structure, on a frame where its edge is clear. "
            "Or outline it on a few frames, and give those with --labels FILE --follow.",
        )
    return found


def from_drawn(scan: TrackedSweep, drawn: list[Outline], empty: Ints) -> Outlines:
    """Carry outlines on placed frames through the sweep. It is not on the `empty` ones."""
    found, _ = _search(Guide(scan, drawn, empty, True), _grain_mm(scan))
    if found is None:
        raise InputError(
            f"The outline on frame {drawn[0].frame} cannot be followed: it is too small, or has "
            "no edge within the scanned region.",
            hint="Outline the structure where it is largest, inside the scanned region.",
        )
    return found


def _search(guide: Guide, grain_mm: float) -> tuple[Outlines | None, str]:
    """The outlines, and the reason why they mean nothing, if there is one."""
    field, solid = grow(guide, grain_mm)
    surface = settle(guide, field, solid, _compression(guide)) if solid.any() else None
    if surface is None:
        return None, "No edge closes around it"
    pieces = {each.frame: each for each in _on_frames(guide.scan, surface)}
    if guide.is_drawn:
        pieces |= {each.frame: each for each in guide.outlines}
    kept = tuple(pieces[frame] for frame in sorted(pieces) if frame not in guide.empty)
    doubt = judge(guide, field, solid, surface)
    found = Outlines(
        shape=guide.scan.sweep.shape, pieces=kept, edge_sd_mm=doubt.sd_mm, findings=doubt.findings
    )
    return found if kept else None, doubt.refusal if kept else "No edge closes around it"


def _grain_mm(scan: TrackedSweep) -> float:
    """The finest voxel worth having: about half a grain of speckle, and at least a pixel."""
    sides_mm = np.linalg.norm(scan.region.mm_from_px, axis=0)
    radii_mm = sides_mm * speckle_size_px(scan.sweep.frames, scan.region)
    return float(1.3 * np.sqrt(radii_mm.prod()))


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
