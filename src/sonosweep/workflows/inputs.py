"""Sweeps, probes and poses, each from a path or a value.

Tracking loads only where it is needed, so that the jobs without it start quickly.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sonosweep.core.arguments import PathName
from sonosweep.core.errors import InputError
from sonosweep.core.findings import FindingCode
from sonosweep.core.fingerprint import Fingerprint
from sonosweep.core.holes import without_lettered_holes
from sonosweep.core.region import Region
from sonosweep.core.status import Placement
from sonosweep.core.sweep import Sweep
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.io.poses.read import read_poses
from sonosweep.io.sweeps.read import read_sweep
from sonosweep.screen.region import find_region
from sonosweep.workflows.reference import placer

if TYPE_CHECKING:
    from sonosweep.probe.probe import Probe
    from sonosweep.workflows.options import MotionEvidence

SweepSource: TypeAlias = Sweep | PathName
PoseSource: TypeAlias = Trajectory | PathName


def as_sweep(sweep: SweepSource) -> Sweep:
    """The sweep itself, or the one in a file."""
    return sweep if isinstance(sweep, Sweep) else read_sweep(sweep)


def read_view(path: PathName, reading: Mapping[str, Any]) -> Sweep:
    """A crossing view, read with the sweep's options, but whole and at its own pixel size."""
    view = read_sweep(path, **{**reading, "frames": None})
    if any(finding.code == FindingCode.SPACING_REPLACED for finding in view.findings):
        return read_view(
            path, {**reading, **dict.fromkeys(("spacing_mm", "depth_mm", "depth_rows"))}
        )
    return view


def as_probe(probe: "Probe | PathName | None") -> "Probe | None":
    """The probe itself, or the one in a file."""
    from sonosweep.io.probe import read_probe

    return read_probe(probe) if isinstance(probe, str | PathLike) else probe


def as_poses(poses: PoseSource, sweep: Sweep | None) -> Trajectory:
    """The poses themselves, or those that a file has for the sweep's frames."""
    return poses if isinstance(poses, Trajectory) else read_poses(poses, sweep)


def as_scan(
    source: SweepSource, poses: PoseSource | None = None, evidence: "MotionEvidence | None" = None
) -> TrackedSweep:
    """A sweep with the poses given, or else tracked if the evidence gives a scale, or else its own.

    Poses from any source are placed in the evidence's reference.
    """
    return as_scans([(source, poses)], evidence)[0]


def as_scans(
    pairs: Sequence[tuple[SweepSource, PoseSource | None]], evidence: "MotionEvidence | None" = None
) -> list[TrackedSweep]:
    """Several sweeps, each with its poses or None, in one world.

    Sweeps without poses are solved together, unless each has a scale and the reference joins them.
    """
    from sonosweep.workflows.options import MotionEvidence
    from sonosweep.workflows.track import track_sweeps

    evidence, sweeps = evidence or MotionEvidence(), [as_sweep(source) for source, _ in pairs]
    place = None if evidence.reference is None else placer(evidence.reference)
    given = [
        sweep.tracked if poses is None and not evidence.gives_scale else poses
        for sweep, (_, poses) in zip(sweeps, pairs, strict=True)
    ]
    if any(poses is not None for poses in given) and evidence.bears_on_tracking:
        raise InputError(
            "The sweep has poses, so the options for tracking it would have no effect.",
            hint="Give either poses, or a scale (--cross, --probe, --length) and its options.",
        )
    is_apart = bool(place and evidence.gives_scale and not evidence.views)
    untracked = [number for number, poses in enumerate(given, start=1) if poses is None]
    if 0 < len(untracked) < len(given):
        raise InputError(
            f"Sweep {untracked[0]} has no poses, but another has.",
            hint="Give poses for all, or find them all from the pixels with --length or --probe.",
        )
    if untracked and not is_apart:
        scans = track_sweeps(sweeps, evidence)
    else:
        scans = [
            track_sweeps([sweep], own)[0] if poses is None else _with_poses(sweep, poses)
            for sweep, poses, own in zip(
                sweeps, given, evidence.for_each(len(sweeps), lone_is_shared=True), strict=True
            )
        ]
    if place:
        scans = [replace(scan, trajectory=place(scan)) for scan in scans]
        if all(scan.trajectory.reference == Placement.PLACED for scan in scans):
            return scans
    _require_one_world([scan.trajectory for scan in scans])
    return scans


def _with_poses(sweep: Sweep, poses: PoseSource) -> TrackedSweep:
    trajectory = as_poses(poses, sweep)
    region = _region(sweep, trajectory.region)
    if region is not trajectory.region:
        trajectory = replace(trajectory, region=region)
    if trajectory.fingerprint is None and len(trajectory) == len(sweep):
        trajectory = replace(trajectory, fingerprint=Fingerprint.of(sweep.frames, region))
    return TrackedSweep(sweep, trajectory, region)


def paired(
    sweeps: SweepSource | Sequence[SweepSource],
    poses: PoseSource | Sequence[PoseSource | None] | None,
) -> list[tuple[SweepSource, PoseSource | None]]:
    """Each sweep with its poses, whether one or several were given."""
    many = as_list(sweeps)
    theirs = [None] * len(many) if poses is None else as_list(poses)
    if not many or len(many) != len(theirs):
        raise InputError(
            f"There are {len(many)} sweeps and {len(theirs)} sets of poses.",
            hint="Give one set of poses for each sweep, in the same order.",
        )
    return list(zip(many, theirs, strict=True))


def as_list(values: Any) -> list[Any]:
    """Several sweeps, poses, paths or numbers, whether one or several were given."""
    single = isinstance(values, PathLike | Sweep | Trajectory) or np.isscalar(values)
    return [values] if single else list(values)


def _region(sweep: Sweep, known: Region | None) -> Region:
    """The region that came with the poses, unless the user has drawn or cropped another."""
    if known is None:
        return find_region(sweep)
    if not np.array_equal(plain := without_lettered_holes(known.mask), known.mask):
        known = replace(known, mask=plain)
    if known.mask.shape != sweep.shape or not np.allclose(
        known.mm_from_px, sweep.mm_from_px, rtol=0.01, atol=1e-6
    ):
        raise InputError(
            "The poses were found in frames of another size or pixel size than this sweep's.",
            hint="Read the sweep with the options that it was tracked with.",
        )
    if sweep.mask is not None:
        return known if np.array_equal(known.mask, sweep.mask) else find_region(sweep)
    if sweep.window_px is not None:
        inset = np.subtract(known.box_px, sweep.window_px) * [1, 1, -1, -1]
        return known if inset.min() >= 0 else find_region(sweep)
    return known


def _require_one_world(trajectories: list[Trajectory]) -> None:
    outcomes = [each.reference for each in trajectories]
    if Placement.PLACED in outcomes and Placement.NOT_PLACED in outcomes:
        raise InputError(
            f"Sweep {outcomes.index(Placement.NOT_PLACED) + 1} has no clear place in the "
            "reference, so it shares no world with those that have one.",
            hint="Leave it out, or reconstruct it alone to see why.",
        )
    own_worlds = sum(
        each.method != "supplied" and np.allclose(each.poses[0], np.eye(4), atol=1e-5)
        for each in trajectories
    )
    settled = all(each.mirror_settled for each in trajectories)
    worlds = {None if each.reference == Placement.PLACED else each.world for each in trajectories}
    if len(worlds) > 1 or (
        worlds == {None} and len(trajectories) > 1 and (own_worlds > 1 or not settled)
    ):
        raise InputError(
            "These sweeps share no world: their poses were not found together, or have lost "
            "their .json files.",
            hint="Leave out --poses, so that they are solved together. Or give poses from one "
            "tracker, or place each sweep in the same reference volume.",
        )
