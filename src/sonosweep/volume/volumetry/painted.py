"""Labels painted on a volume. Their voxels give the size, and the frames through them its error."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Floats
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.geometry import invert, transform_points
from sonosweep.core.image import Image
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.volume.compounder import Compounder
from sonosweep.volume.grid import VoxelGrid
from sonosweep.volume.labels.labels import Box, Structure, cut_outline
from sonosweep.volume.volumetry.measure import LabelVolume, interval_ml, label_volume
from sonosweep.volume.volumetry.sections import Outline
from sonosweep.volume.volumetry.solid import Solid

_MARGIN = 3  # voxels, beyond the reach of the smoothing
_MAX_FRAMES = 80
_MAX_POINTS = 50_000
_COVERAGE_VOXELS = 300_000


@dataclass(frozen=True, eq=False)
class Painted:
    """A solid of cubic voxels, [z, y, x], with an empty margin. `smooth` is 255 deep inside it.

    `seen` is the same solid, as outlined on the frames that pass through it.
    """

    mask: Bools
    smooth: Image
    poses: Floats
    seen: Solid | None = None

    @property
    def spacing_mm(self) -> float:
        """The side of a voxel."""
        return float(self.smooth.spacing_mm[0])

    @property
    def box_mm(self) -> Floats:
        """The eight corners of a box that holds the solid."""
        size = np.array(self.mask.shape[::-1])
        return Box(world_from_index=self.smooth.world_from_index, size=size).corners_mm

    def inwardness(self, points_mm: Floats) -> Floats:
        """Smooth values that rise from 0 outside to 1 inside."""
        return _sampled(self.smooth, points_mm, order=1) / 255

    def contains(self, points_mm: Floats) -> Bools:
        """Whether each point is in a painted voxel."""
        voxels = Image(self.mask.view(np.uint8), self.smooth.world_from_index)
        return _sampled(voxels, points_mm, order=0) > 0

    def is_cut(self, points_mm: Floats, along: Floats) -> Bools:
        """Whether the scan ends at each point of a tube of these directions."""
        return self.seen.is_cut(points_mm, along) if self.seen else np.zeros(len(points_mm), bool)


def painted_volume(
    scans: Sequence[TrackedSweep],
    structure: Structure,
    world_from_index: Floats,
    edge_sd_mm: float,
    is_segment: bool = False,
) -> LabelVolume:
    """Measure a label whose outlines lie on the slices of a volume."""
    label, solid = structure.label, _solid(structure, world_from_index, scans[0])
    voxel_mm, count = solid.spacing_mm, int(solid.mask.sum())
    volume_ml = count * voxel_mm**3 / 1000
    _require_filled(label, solid.mask)
    inside = np.flatnonzero(solid.mask)
    some = np.random.default_rng(0).choice(inside, min(count, _MAX_POINTS), replace=False)
    index = np.column_stack(np.unravel_index(some, solid.mask.shape)[::-1])
    points = transform_points(solid.smooth.world_from_index, index)
    if (unscanned := _unscanned_share(scans, solid, points)) > 0.5:
        raise InputError(
            f"{unscanned:.0%} of label {label} lies where these frames did not scan.",
            hint="Give the frames and the poses of the volume that it was drawn on.",
        )

    seen = [
        replace(structure, sweep=index, outlines=list(_outlines_on_frames(scan, solid, points)))
        for index, scan in enumerate(scans)
    ]
    on_frames = label_volume(scans, seen, edge_sd_mm, is_segment)
    # The slope of a smoothed step sums to 1 across it, so its sum over space is the area.
    squares = sum(np.gradient(solid.smooth.array / np.float32(255), axis=n) ** 2 for n in range(3))
    faces = float(np.sqrt(squares).sum())
    sd_ml = {
        "poses": on_frames.sd_ml["poses"] * volume_ml / on_frames.volume_ml,
        "outlines": faces * voxel_mm**2 * edge_sd_mm / 1000,
        "interpolation": math.sqrt(faces / 12) * voxel_mm**3 / 1000,  # each is in or out
    }
    return replace(
        on_frames,
        volume_ml=volume_ml,
        interval_ml=interval_ml(volume_ml, sd_ml, less_ml=unscanned * volume_ml),
        sd_ml=sd_ml,
        outline_sd_mm=edge_sd_mm,
        outlined_frames=len(structure.outlines),
        findings=(
            *(
                each
                for each in on_frames.findings
                if each.code in (FindingCode.CUT_OFF, FindingCode.AT_EDGE)
            ),
            *_findings(label, solid.mask, unscanned),
        ),
        organ=replace(solid, seen=on_frames.organ),
    )


def _solid(structure: Structure, world_from_index: Floats, scan: TrackedSweep) -> Painted:
    starts = np.array([(*each.corner_px, each.frame) for each in structure.outlines])
    stops = starts + np.array([(*each.mask.shape[::-1], 1) for each in structure.outlines])
    low = starts.min(axis=0) - _MARGIN
    mask = np.zeros((stops.max(axis=0) + _MARGIN - low)[::-1], bool)
    for outline, start, stop in zip(structure.outlines, starts - low, stops - low, strict=True):
        mask[start[2], start[1] : stop[1], start[0] : stop[0]] = outline.mask
    matrix = world_from_index.copy()
    matrix[:3, 3] += matrix[:3, :3] @ low
    smooth = ndimage.gaussian_filter(mask * np.uint8(255), 0.8)
    return Painted(mask, Image(smooth, matrix), scan.usable_poses)


def _sampled(image: Image, points_mm: Floats, order: int) -> Floats:
    index = transform_points(np.asarray(np.linalg.inv(image.world_from_index), float), points_mm)
    return np.asarray(ndimage.map_coordinates(image.array, index.T[::-1], float, order=order))


def _require_filled(label: int, mask: Bools) -> None:
    """Outlines on single slices hold a fraction of the organ, whichever way those run."""
    thin = np.zeros(mask.shape, bool)
    for axis in range(3):
        thin |= ~np.roll(mask, 1, axis) & ~np.roll(mask, -1, axis)
    if np.count_nonzero(thin & mask) > 0.25 * np.count_nonzero(mask):
        raise InputError(
            f"Much of label {label} is one voxel thick, as if only some slices were drawn on.",
            hint="Fill between the slices (3D Slicer) or interpolate the labels (ITK-SNAP). "
            "For a structure that thin, make the volume with a smaller --voxel.",
        )


def _unscanned_share(scans: Sequence[TrackedSweep], solid: Painted, points_mm: Floats) -> float:
    voxel_mm = solid.spacing_mm * math.ceil((solid.mask.size / _COVERAGE_VOXELS) ** (1 / 3))
    left, _, right = np.linalg.svd(solid.smooth.world_from_index[:3, :3])
    axes = left @ right * np.linalg.det(left @ right)
    compounder = Compounder(VoxelGrid.around(solid.box_mm, axes, voxel_mm))
    for scan in scans:
        compounder.add_sweep(scan)
    return float(np.mean(_sampled(compounder.volume().coverage, points_mm, order=1) == 0))


def _outlines_on_frames(scan: TrackedSweep, solid: Painted, points_mm: Floats) -> Iterator[Outline]:
    """The solid as some of the frames saw it, among them the first and the last to do so."""
    usable, poses = np.flatnonzero(scan.trajectory.usable), scan.trajectory.poses
    near_mm, mm_from_px = solid.spacing_mm / 2, scan.sweep.mm_from_px
    planes, some = invert(poses[usable])[:, 2], points_mm[:5000]
    crossing = usable[[abs(some @ plane[:3] + plane[3]).min() <= near_mm for plane in planes]]
    chosen = np.linspace(0, len(crossing) - 1, min(len(crossing), _MAX_FRAMES)).round().astype(int)
    for frame in crossing[chosen]:
        box_px = (
            transform_points(invert(poses[frame]), solid.box_mm)[:, :2]
            @ np.linalg.inv(mm_from_px).T
        )
        ends = np.array([box_px.min(axis=0), box_px.max(axis=0) + 1]).astype(int)
        (left, top), (right, bottom) = ends.clip(0, scan.sweep.shape[::-1]).tolist()
        rows, cols = np.mgrid[top:bottom, left:right]
        flat = np.column_stack([cols.ravel(), rows.ravel()]) @ mm_from_px.T
        world = flat @ poses[frame, :3, :2].T + poses[frame, :3, 3]
        if (mask := solid.contains(world).reshape(rows.shape)).any():
            yield cut_outline(mask, int(frame), (left, top))


def _findings(label: int, mask: Bools, unscanned: float) -> Iterator[Finding]:
    if unscanned > 0.005:
        yield Finding(
            FindingCode.UNSCANNED,
            f"{unscanned:.0%} of label {label} lies where nothing was scanned. It is counted as "
            "drawn, and the interval is widened downwards.",
            "Erase that part, or scan it again.",
        )
    if (pieces := ndimage.label(mask, np.ones((3, 3, 3)))[1]) > 1:
        yield Finding(
            FindingCode.SEPARATE_PIECES,
            f"Label {label} is in {pieces} separate pieces; nothing between them is counted.",
            "If they are one structure, fill between them. Erase any stray marks.",
        )
