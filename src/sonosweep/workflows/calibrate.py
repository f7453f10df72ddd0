"""A probe's calibration, from scans whose motion is known."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sonosweep.calibration.calibrate import calibrate_scans
from sonosweep.calibration.scan import CalibrationScan
from sonosweep.core.arguments import PathName, checked
from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.geometry import (
    invert,
    pose_from_rotvec_translation,
    poses_at,
    rotvec_translation_from_pose,
)
from sonosweep.core.orientation import sensor_from_frame
from sonosweep.core.status import FrameStatus
from sonosweep.core.sweep import Sweep
from sonosweep.core.threads import serial_blas
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.io.poses.matrices import same_scale
from sonosweep.probe.probe import Probe, describe, other_transducer, transducer_of
from sonosweep.speckle.prepared import PreparedSweep
from sonosweep.tracking.options import TrackingOptions
from sonosweep.workflows.inputs import PoseSource, as_list, as_poses, as_sweep
from sonosweep.workflows.options import MotionEvidence, Views
from sonosweep.workflows.track import track_sweeps

_MAX_REPEATS = 0.005


@checked
@serial_blas
def calibrate(
    scans: Sweep | PathName | Sequence[Sweep | PathName],
    *,
    step_mm: float | None = None,
    poses: PoseSource | Sequence[PoseSource] | None = None,
    length_mm: float | Sequence[float] | None = None,
    length_sd_mm: float | None = None,
    cross: Views = None,
    compression: float | None = None,
    sensor_axes: str | None = None,
) -> Probe:
    """Learn how a probe's speckle decorrelates, from scans whose motion is known.

    Give one of `step_mm`, `poses`, `length_mm` and `cross`, or none for files with their poses.

    Parameters
    ----------
    scans
        One or several clips, all at the settings that the sweeps will have.
    step_mm
        The distance between the parallel frames of a stepped scan.
    poses
        A tracker's poses for each scan. Its delay is estimated and removed.
    length_mm
        For each scan, the distance between the centres of its first and last frames.
    length_sd_mm
        How well each length is known; by default to 5%.
    cross
        Clips or stills that cross the scans, as for `track`. They measure each length and fan.
    compression
        D in `grey = D ln(intensity) + gain`, for the published methods; by default it is estimated
        from the speckle.
    sensor_axes
        The axes of an orientation sensor on the probe, as for `track`, to keep in the result.

    Returns
    -------
    Probe

    Raises
    ------
    InputError
        If the motion is given twice or not at all, the scans differ in their settings, or they show
        too little speckle.

    References
    ----------
    Laporte and Arbel, Probabilistic Speckle Decorrelation for 3D Ultrasound, MICCAI 2007.

    Examples
    --------
    >>> from sonosweep.simulation import stepped_path
    >>> phantom = sonosweep.simulate(stepped_path(60, 0.1), rng=0).sweep
    >>> probe = sonosweep.calibrate(phantom, step_mm=0.1)
    >>> near_mm, far_mm = probe.range_mm
    >>> near_mm < 0.2 < far_mm
    True
    """
    if sum(each is not None for each in (step_mm, poses, length_mm, cross)) > 1:
        raise InputError(
            "--step, --poses, --length and --cross each give the motion.", "Give one of them."
        )
    for value, name in (
        (step_mm, "--step"),
        (length_sd_mm, "--length-sd"),
        (compression, "--compression"),
    ):
        if value is not None:
            require_positive(value, name)
    if sensor_axes is not None:
        sensor_from_frame(sensor_axes)
    sweeps = [as_sweep(scan) for scan in as_list(scans)]
    _require_alike(sweeps)
    if step_mm is not None:
        source, known = "step", [_stepped(each, step_mm) for each in sweeps]
    elif length_mm is not None:
        lengths_mm = zip(sweeps, _one_each(length_mm, sweeps, "lengths"), strict=True)
        source, known = "length", [_measured(*each, length_sd_mm) for each in lengths_mm]
    elif cross is not None:
        source, known = "cross", [*map(_crossed, track_sweeps(sweeps, MotionEvidence(cross=cross)))]
    else:
        own = [each.tracked for each in sweeps]
        given = own if poses is None else _one_each(poses, sweeps, "poses")
        source, known = "poses", [_tracked(*each) for each in zip(sweeps, given, strict=True)]
    return replace(calibrate_scans(known, source, compression), sensor_axes=sensor_axes)


def _one_each(values: Any, sweeps: list[Sweep], what: str) -> list[Any]:
    if len(listed := as_list(values)) != len(sweeps):
        raise InputError(
            f"There are {len(listed)} {what} for {len(sweeps)} scans.",
            "Give one for each, in order.",
        )
    return listed


def _require_alike(sweeps: list[Sweep]) -> None:
    if not sweeps:
        raise InputError("Calibration needs at least one scan.")
    for sweep in sweeps:
        if differs := other_transducer(transducer_of(sweep), transducer_of(sweeps[0])):
            raise InputError(
                f"One scan is from another transducer than the first: {differs}.",
                hint="Calibrate each by itself.",
            )
        if sweep.shape != sweeps[0].shape or not same_scale(sweep.mm_from_px, sweeps[0].mm_from_px):
            sizes = [
                describe(each.shape, each.mm_from_px.diagonal()) for each in (sweeps[0], sweep)
            ]
            raise InputError(
                f"One scan has {sizes[0]} and another {sizes[1]}.",
                hint="A calibration holds for one setting. Calibrate each by itself.",
            )


def _stepped(sweep: Sweep, step_mm: float) -> CalibrationScan:
    stage = pose_from_rotvec_translation(np.outer(np.arange(len(sweep)), [0, 0, 0, 0, 0, step_mm]))
    prepared = PreparedSweep.of(sweep)
    if (repeats := len(sweep) - len(prepared.numbers)) > _MAX_REPEATS * len(sweep):
        raise InputError(
            f"{repeats} of a scan's {len(sweep)} frames repeat the one before, so --step may lie "
            "between frames or between pictures.",
            hint="Give the scan's --length or --poses. If its steps are merely tiny, take every "
            "few frames with --frames ::N and give N times the step.",
        )
    return CalibrationScan(prepared, stage)


def _measured(sweep: Sweep, length_mm: float, length_sd_mm: float | None) -> CalibrationScan:
    stated = TrackingOptions(length_mm=length_mm, length_sd_mm=length_sd_mm)
    return CalibrationScan(PreparedSweep.of(sweep), None, length_mm, stated.priors.length_sd_mm)


def _crossed(scan: TrackedSweep) -> CalibrationScan:
    prepared, found = PreparedSweep.of(scan.sweep), scan.trajectory
    ends = prepared.numbers[[0, -1]]
    assert found.uncertainty
    first, last = found.poses[ends] @ pose_from_rotvec_translation(
        [0, 0, 0, *scan.region.centre_mm]
    )
    twist = rotvec_translation_from_pose(invert(first) @ last)
    fan_sd = float(np.linalg.norm(np.diff(found.uncertainty.modes[:, ends, 0])))
    fan = float(twist[0] * np.sign(twist[5])), fan_sd
    return CalibrationScan(prepared, None, found.length_mm, found.length_sd_mm or 0.0, fan)


def _tracked(sweep: Sweep, poses: PoseSource | None) -> CalibrationScan:
    """The scan with its poses, without the frames at its ends that the tracker lost."""
    if poses is None:
        raise InputError(
            "Nothing says how the probe moved in a scan.",
            hint="Give --cross FILE for a view that crosses it, --step MM for a stepped scan, "
            "--poses FILE for a tracked one (or --config for a PLUS or TUS-REC file), or --length "
            "MM.",
        )
    known = as_poses(poses, sweep)
    known.require_frames(sweep.frames)
    valid = np.flatnonzero(np.array(known.status) != FrameStatus.NO_POSE)
    if len(valid) < len(known) / 2:
        raise InputError(
            f"The tracker lost the probe in {len(known) - len(valid)} of {len(known)} frames.",
            hint="Keep the tracked part with --frames.",
        )
    prepared = PreparedSweep.of(sweep)
    prepared = replace(prepared, numbers=prepared.numbers[np.isin(prepared.numbers, valid)])
    places = np.interp(np.arange(len(known)), valid, np.arange(len(valid)))
    return CalibrationScan(
        prepared, known.poses if len(valid) == len(known) else poses_at(known.poses[valid], places)
    )
