"""Sweeps and their poses to a volume."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from sonosweep.core.arguments import checked
from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, of_sweep
from sonosweep.core.geometry import transform_points
from sonosweep.core.threads import serial_blas
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.volume.compounder import Blending, Compounder
from sonosweep.volume.compounding.gaps import gap_findings
from sonosweep.volume.flow import compound_flow
from sonosweep.volume.grid import (
    VOXEL_BYTES,
    VoxelGrid,
    default_voxel_mm,
    hull_mm,
    pixel_mm,
    round_up,
    snug_axes,
)
from sonosweep.volume.quality import assess
from sonosweep.volume.uncertainty import VolumeUncertainty
from sonosweep.volume.volume import Volume
from sonosweep.workflows.inputs import PoseSource, SweepSource, as_scans, paired
from sonosweep.workflows.options import BlendingKeywords, VolumeOptions


@checked
@serial_blas
def compound(
    sweep: SweepSource | Sequence[SweepSource],
    trajectory: PoseSource | Sequence[PoseSource | None] | None = None,
    voxel_mm: float | None = None,
    *,
    world_axes: bool = False,
    **blending: Unpack[BlendingKeywords],
) -> Volume:
    """Make one volume of a sweep, or of several whose poses share a world.

    Parameters
    ----------
    sweep
        The clip, or a list of them.
    trajectory
        Its poses, or a list of them; by default those that the sweep carries.
    voxel_mm
        By default a pixel, or coarser to keep to about 12 million voxels.
    world_axes
        Align the box with the world's axes, and not with the frames.
    **blending
        The fields of `Blending`.

    Returns
    -------
    Volume

    Raises
    ------
    InputError
        If the poses do not belong to the frames, the sweeps share no world, or the volume would not
        fit in memory.

    Examples
    --------
    >>> poses = np.tile(np.eye(4), (21, 1, 1))
    >>> poses[:, 2, 3] = np.arange(21) * 0.5
    >>> poses = sonosweep.Trajectory(poses=poses)
    >>> sweep = sonosweep.Sweep(np.full((21, 30, 40), 90, np.uint8), 0.5, mask=np.ones((30, 40)))
    >>> volume = compound(sweep, poses, voxel_mm=0.5, mode="maximum")
    >>> volume.voxel_mm, int(np.max(volume))
    (0.5, 90)
    """
    options = VolumeOptions(voxel_mm=voxel_mm, blending=Blending(**blending), world_axes=world_axes)
    return compound_scans(as_scans(paired(sweep, trajectory)), options)


def compound_scans(scans: Sequence[TrackedSweep], options: VolumeOptions) -> Volume:
    """The volume of sweeps whose poses and regions are known."""
    voxel_mm, blending = options.voxel_mm, options.blending
    if blending.position_sd and not any(scan.trajectory.uncertainty for scan in scans):
        raise InputError(
            "These poses state no uncertainty, so there is no volume of position errors.",
            hint="Track with the default method, or keep poses.json beside poses.csv.",
        )
    axes, bounds = _box(scans, options.world_axes)
    if voxel_mm is None:
        voxel_mm = default_voxel_mm(bounds, axes, min(pixel_mm(scan.region) for scan in scans))
    voxel_bytes = VOXEL_BYTES + 12 * blending.position_sd  # a third sum, and two floats from it
    any_flow = any(scan.sweep.flow for scan in scans)
    grid = VoxelGrid.around(bounds, axes, voxel_mm, None, voxel_bytes + any_flow)
    flow = compound_flow(scans, grid, blending)  # first, so that its sums are gone before the next
    compounder = Compounder(grid, blending)
    findings: list[Finding] = []
    for index, scan in enumerate(scans):
        compounder.add_sweep(scan)
        gaps = gap_findings(scan.trajectory, scan.region, blending.max_gap_mm)
        findings += of_sweep([*gaps, *scan.shareable.findings(scan.sweep.flow)], index, len(scans))
    header = header_of(scans)
    return replace(
        compounder.volume(),
        flow=flow and replace(flow, metadata=header),
        mirror_settled=all(scan.trajectory.mirror_settled for scan in scans),
        findings=tuple(findings),
        metadata=header,
    )


def overview(scans: Sequence[TrackedSweep], voxels: int) -> Volume:
    """A volume of about so many voxels at most, however large the scanned space is."""
    axes, bounds = _box(scans, world_axes=False)
    coarse_mm = (np.ptp(bounds @ axes, axis=(0, 1)).prod() / voxels) ** (1 / 3)
    voxel_mm = round_up(max(1.02 * coarse_mm, min(pixel_mm(scan.region) for scan in scans)))
    return compound_scans(scans, VolumeOptions(voxel_mm=voxel_mm))


def _box(scans: Sequence[TrackedSweep], world_axes: bool) -> tuple[Floats, Floats]:
    """The volume's axes, and two opposite corners of each frame's box along them."""
    axes = np.eye(3) if world_axes else snug_axes(scans[0].usable_poses)
    corners = [transform_points(scan.usable_poses, hull_mm(scan.region)) @ axes for scan in scans]
    bounds = np.concatenate([np.stack([part.min(1), part.max(1)], 1) for part in corners])
    return axes, bounds @ axes.T


def header_of(scans: Sequence[TrackedSweep]) -> dict[str, str]:
    """The fields that carry the sweeps' doubts into an image made from them."""
    verdict = "poor" if any(assess(scan).is_poor for scan in scans) else "usable"
    return VolumeUncertainty.of([scan.trajectory for scan in scans], verdict).header()
