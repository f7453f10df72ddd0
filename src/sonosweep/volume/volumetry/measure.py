"""Volumes of outlined organs and distances between marks, each with a 95% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode, of_sweep
from sonosweep.core.image import Image
from sonosweep.core.status import FrameStatus
from sonosweep.core.sweep import Sweep
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.core.uncertainty import Z_95
from sonosweep.volume.grid import VoxelGrid, pixel_mm, snug_axes
from sonosweep.volume.labels.labels import Structure
from sonosweep.volume.volumetry.findings import Drawing, dispute_findings, no_solid, sweep_findings
from sonosweep.volume.volumetry.joint import Joint
from sonosweep.volume.volumetry.sections import Sections
from sonosweep.volume.volumetry.solid import Integral, Organ, Solid
from sonosweep.volume.volumetry.surface import Surface, surface_of
from sonosweep.volume.volumetry.vessel import Vessel, measure_vessel

Mark = tuple[int, float, float]  # frame, column, row

_MAX_SECTIONS = 300
_MAP_VOXELS = 2_000_000
_SURFACE_VOXELS = 500_000
_TUBE_VOXELS = 30_000  # inside a vessel, in the search for its centreline
_POINTS_AT_ONCE = 250_000


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelVolume:
    """One label's volume, with its deviation by cause in `sd_ml`, and its sizes as a `vessel`."""

    label: int
    name: str | None = None
    volume_ml: float
    interval_ml: tuple[float, float]
    sd_ml: dict[str, float]
    outline_sd_mm: float
    outlined_frames: int
    findings: tuple[Finding, ...]
    organ: Solid = field(repr=False)
    vessel: Vessel | None = None

    def __str__(self) -> str:
        return _with_interval(self.volume_ml, self.interval_ml, "mL")

    @property
    def title(self) -> str:
        """The label's number and name."""
        return f"Label {self.label}" + (f" ({self.name})" if self.name else "")

    def surface(self) -> Surface:
        """The closed surface of the label, in the world."""
        grid = _grid_for([self.organ], None, _SURFACE_VOXELS)
        return surface_of(self.field_on(grid))

    def field_on(self, grid: VoxelGrid) -> Image:
        """Smooth values that are positive inside the label, which keeps its volume."""
        values = np.empty(grid.shape, np.float32)
        for start in range(0, values.size, _POINTS_AT_ONCE):
            flat = np.arange(start, min(start + _POINTS_AT_ONCE, values.size))
            index = np.column_stack([*np.unravel_index(flat, grid.shape)[::-1], np.ones(len(flat))])
            values.flat[flat] = self.organ.inwardness(index @ grid.world_from_index[:3].T)
        inside = min(1000 * self.volume_ml / grid.voxel_mm**3 / values.size, 1.0)
        return Image(values - np.quantile(values, 1 - inside), grid.world_from_index)


@dataclass(frozen=True, kw_only=True)
class Distance:
    """The distance between two marks."""

    start: Mark
    end: Mark
    distance_mm: float
    interval_mm: tuple[float, float]

    def __str__(self) -> str:
        return _with_interval(self.distance_mm, self.interval_mm, "mm")

    @property
    def title(self) -> str:
        """The frames of the two marks."""
        return f"Frame {self.start[0]} to frame {self.end[0]}"


def label_volume(
    scans: Sequence[TrackedSweep],
    structures: Sequence[Structure],
    edge_sd_mm: float,
    is_segment: bool = False,
) -> LabelVolume:
    """Measure one label, given its outlines in each sweep that has some.

    `edge_sd_mm` is how far all its outlines together may lie off the edge. `is_segment` says that
    they are meant to end before the structure does.
    """
    label = structures[0].label
    drawings = [found for each in structures if (found := _drawing(scans[each.sweep], each))]
    if not drawings:
        raise _too_few(label)
    joint = Joint([each.organ for each in drawings])
    integrals = joint.integrals()
    if not all(kept := list(map(_encloses_space, joint.organs, integrals))):
        if not (drawings := list(compress(drawings, kept))):
            raise _too_few(label)
        joint = Joint([each.organ for each in drawings])
        integrals = joint.integrals()

    volume_ml = sum(each.volume_mm3 for each in integrals) / 1000
    sd_ml = {
        "poses": _pose_sd_mm3(joint.organs, integrals) / 1000,
        "outlines": sum(each.per_outline_mm for each in integrals) * edge_sd_mm / 1000,
        "interpolation": math.hypot(*(each.unseen_sd_mm3 for each in integrals)) / 1000,
    }
    findings = list(sweep_findings(drawings, integrals, len(scans), is_segment))
    for each in structures:
        if all(each is not drawing.structure for drawing in drawings):
            findings += of_sweep([no_solid(label)], each.sweep, len(scans))
    if len(drawings) > 1:
        disputed_mm3, overlap_mm3 = joint.dispute_mm3()
        # So the interval reaches from what all the sweeps enclose to what any of them does.
        sd_ml["overlap"] = disputed_mm3 / 2 / Z_95 / 1000
        findings += dispute_findings(label, disputed_mm3, overlap_mm3, 1000 * volume_ml)
    hidden_mm3 = 0.0 if is_segment else sum(each.hidden_mm3 for each in integrals)
    hidden_mm3 += sum(sum(each.profile.dips_mm3.values()) for each in joint.organs)
    return LabelVolume(
        label=label,
        name=structures[0].name,
        volume_ml=volume_ml,
        interval_ml=interval_ml(volume_ml, sd_ml, more_ml=hidden_mm3 / 1000),
        sd_ml=sd_ml,
        outline_sd_mm=edge_sd_mm,
        outlined_frames=sum(len(each.placed) for each in drawings),
        findings=tuple(findings),
        organ=joint if len(drawings) > 1 else joint.organs[0],
    )


def as_vessel(found: LabelVolume, edge_sd_mm: float) -> LabelVolume:
    """Add the sizes along the centreline to a label that was measured as a segment."""
    coarsest = _grid_for([found.organ], None, _MAP_VOXELS)
    voxel_mm = max((1000 * found.volume_ml / _TUBE_VOXELS) ** (1 / 3), coarsest.voxel_mm)
    field = found.field_on(_grid_for([found.organ], voxel_mm, _MAP_VOXELS))
    voxels = Image(field.array > 0, field.world_from_index)
    scale_sd = found.sd_ml["poses"] / found.volume_ml
    vessel, doubts = measure_vessel(found.label, found.organ, voxels, edge_sd_mm, scale_sd)
    # A vessel may leave by the side of the picture; its own findings say where that matters.
    kept = [each for each in found.findings if not (vessel and each.code == FindingCode.AT_EDGE)]
    return replace(found, vessel=vessel, findings=(*kept, *doubts))


def interval_ml(
    volume_ml: float, sd_ml: dict[str, float], *, less_ml: float = 0.0, more_ml: float = 0.0
) -> tuple[float, float]:
    """The 95% interval of independent deviations, widened by what may be less or more."""
    half_ml = Z_95 * math.hypot(*sd_ml.values())
    low, high = volume_ml - math.hypot(half_ml, less_ml), volume_ml + math.hypot(half_ml, more_ml)
    return max(low, 0.0), high


def distance_between(scan: TrackedSweep, start: Mark, end: Mark, edge_sd_mm: float) -> Distance:
    """Measure from one mark to another. Each mark may be off by `edge_sd_mm`."""
    for mark in (start, end):
        require_within(scan.sweep, mark)
        require_placed(scan, int(mark[0]))
    points = [scan.sweep.mm_from_px @ mark[1:] for mark in (start, end)]
    length_mm, pose_sd_mm = scan.trajectory.distance_mm(int(start[0]), int(end[0]), *points)
    half_mm = Z_95 * math.hypot(pose_sd_mm or 0.0, edge_sd_mm, edge_sd_mm)
    interval = max(length_mm - half_mm, 0.0), length_mm + half_mm
    return Distance(start=start, end=end, distance_mm=length_mm, interval_mm=interval)


def require_within(sweep: Sweep, mark: Mark, kind: str = "mark") -> None:
    """Refuse a point that lies on no frame."""
    if len(mark) != 3:
        raise InputError(f"A {kind} is a frame, a column and a row; got {len(mark)} numbers.")
    (frame, col, row), (rows, cols) = mark, sweep.shape
    within = -0.5 <= col <= cols - 0.5 and -0.5 <= row <= rows - 0.5
    if frame not in range(len(sweep)) or not within:
        raise InputError(
            f"The {kind} (frame {frame}, column {col:g}, row {row:g}) is outside the sweep, "
            f"which has {len(sweep)} frames of {cols} columns and {rows} rows.",
            hint="Frames, columns and rows count from 0.",
        )


def require_placed(scan: TrackedSweep, frame: int) -> None:
    """Refuse a point on a frame that has no place."""
    if not is_placed(scan, frame):
        raise InputError(
            f"The place of frame {frame} is not known ({scan.trajectory.status[frame]}).",
            hint="Mark the point on another frame.",
        )


def is_placed(scan: TrackedSweep, frame: int) -> bool:
    """Whether what a frame shows has a known place."""
    return scan.trajectory.status[frame] not in (FrameStatus.NO_CONTACT, FrameStatus.NO_POSE)


def label_map(labels: tuple[LabelVolume, ...], voxel_mm: float | None = None) -> Image:
    """The labels as voxels in the world. Where two overlap, the smaller wins."""
    if not labels:
        raise InputError("There are no labels to make a map of.", hint="Give --labels.")
    grid = _grid_for([each.organ for each in labels], voxel_mm, _MAP_VOXELS)
    voxels = np.zeros(grid.shape, np.min_scalar_type(max(each.label for each in labels)))
    for each in sorted(labels, key=lambda each: -each.volume_ml):
        part = VoxelGrid.around(each.organ.box_mm, grid.axes, grid.voxel_mm)
        inside = each.field_on(part).array > 0
        voxels[grid.window(part)][inside] = each.label
    return Image(voxels, grid.world_from_index)


def _grid_for(organs: list[Solid], voxel_mm: float | None, voxels: int) -> VoxelGrid:
    axes = snug_axes(organs[0].poses)
    corners = np.concatenate([organ.box_mm for organ in organs])
    if voxel_mm is None:
        voxel_mm = float(f"{(np.ptp(corners @ axes, axis=0).prod() / voxels) ** (1 / 3):.2g}")
    return VoxelGrid.around(corners, axes, voxel_mm)


def _drawing(scan: TrackedSweep, structure: Structure) -> Drawing | None:
    """A label's solid in one sweep, unless its outlines enclose none."""
    placed = [each for each in structure.outlines if is_placed(scan, each.frame)]
    if len(placed) < 2:
        return None
    some = np.linspace(0, len(placed) - 1, min(len(placed), _MAX_SECTIONS)).round().astype(int)
    sections = Sections([placed[n] for n in some], scan.trajectory.poses, scan.sweep.mm_from_px)
    return Drawing(structure, placed, Organ(sections, scan))


def _encloses_space(organ: Organ, integral: Integral) -> bool:
    thinnest_mm3 = 0.5 * pixel_mm(organ.scan.region) * organ.sections.areas_mm2.min()
    return bool(integral.enclosed_mm3 > thinnest_mm3)


def _pose_sd_mm3(organs: Sequence[Organ], integrals: Sequence[Integral]) -> float:
    """The deviation of a volume due to the poses of all its sweeps.

    Each sweep's walk is its own. Sweeps that were solved together have the same modes, but others
    may have as many by chance, so the larger of the two readings counts. Unlike modes may still
    have a common cause, such as a calibration, and count as wholly correlated.
    """
    walks, effects = 0.0, []
    for organ, integral in zip(organs, integrals, strict=True):
        trajectory = organ.scan.trajectory
        if uncertainty := trajectory.uncertainty:
            gradients = np.zeros((len(trajectory), 6))
            gradients[organ.sections.frames] = integral.gradients
            effects.append(np.einsum("kni,ni->k", uncertainty.modes, gradients))
            walks += uncertainty.variance(trajectory.poses, gradients) - effects[-1] @ effects[-1]
    sizes = [float(np.linalg.norm(effect)) for effect in effects]
    modes = sum(sizes)
    if len({len(effect) for effect in effects}) == 1:
        modes = max(float(np.linalg.norm(np.sum(effects, axis=0))), math.hypot(*sizes))
    return math.sqrt(max(walks, 0) + modes**2)


def _too_few(label: int) -> InputError:
    return InputError(
        f"Label {label} is outlined at fewer than two places whose poses are known.",
        hint="Outline it on more frames, spread from one of its ends to the other, or erase it.",
    )


def _with_interval(value: float, interval: tuple[float, float], unit: str) -> str:
    places = 1 if value >= 10 else 2 if value >= 1 else 3
    low, high = interval
    return f"{value:.{places}f} {unit} (95%: {low:.{places}f} to {high:.{places}f})"
