"""Decides where the space between two frames counts as scanned."""

import math

import numpy as np

from sonosweep.core.arrays import Bools, Floats
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.geometry import steps_between, transform_points
from sonosweep.core.region import Region
from sonosweep.core.status import FrameStatus
from sonosweep.core.trajectory import Trajectory
from sonosweep.volume.grid import hull_mm

MAX_GAP_MM = 4.0  # about the thickness of a beam away from its focus
_BLIND_GAP_MM = 1.0  # across frames out of contact, only what the beams on either side still saw
_MAX_TURN_RAD = math.radians(30)


def widest_gaps_mm(poses: Floats, blind: Bools, region: Region, max_gap_mm: float) -> Floats:
    """For each pair of successive poses, the widest gap between them that may be filled.

    `blind` marks the pairs between which contact was lost. Frames that jump sideways or turn
    sharply are not neighbours at all.
    """
    steps = steps_between(poses)
    slides = transform_points(steps, region.centre_mm[None])[:, 0, :2] - region.centre_mm[:2]
    beside = np.linalg.norm(slides, axis=1) <= 2 * max_gap_mm
    parallel = steps[:, 2, 2] >= math.cos(_MAX_TURN_RAD)
    widest_mm = np.where(blind, min(_BLIND_GAP_MM, max_gap_mm), max_gap_mm)
    return np.where(beside & parallel, widest_mm, 0.0)


def gap_findings(trajectory: Trajectory, region: Region, max_gap_mm: float) -> tuple[Finding, ...]:
    """Say where a volume of this sweep has gaps that were left empty."""
    frames = np.flatnonzero(trajectory.usable)
    poses = trajectory.poses[frames]
    blind = np.diff(np.cumsum(np.equal(trajectory.status, FrameStatus.NO_CONTACT))[frames]) > 0
    steps = steps_between(poses)
    gaps_mm = abs(transform_points(steps, hull_mm(region))[..., 2]).max(axis=1)
    left_open = np.flatnonzero(gaps_mm > widest_gaps_mm(poses, blind, region, max_gap_mm) + 1e-6)
    if not len(left_open):
        return ()
    worst = left_open[gaps_mm[left_open].argmax()]
    first, last = int(frames[worst]), int(frames[worst + 1])
    places = "one place" if len(left_open) == 1 else f"{len(left_open)} places"
    return (
        Finding(
            FindingCode.UNSCANNED_GAP,
            f"The volume is left empty between frames in {places}; the widest gap, "
            f"{gaps_mm[worst]:.1f} mm, lies between frames {first} and {last}.",
            "Sweep more slowly and keep contact, or check the poses of those frames. "
            "--max-gap fills wider gaps between frames in contact.",
            (first, last),
        ),
    )
