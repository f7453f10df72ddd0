"""The poses of a sweep, from its pixels."""

from dataclasses import replace
from itertools import combinations
from typing import Unpack

import numpy as np

from sonosweep.core.arguments import PathName, checked, take
from sonosweep.core.errors import InputError
from sonosweep.core.spelling import with_flags
from sonosweep.core.sweep import Sweep
from sonosweep.core.threads import serial_blas
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.probe.probe import Probe
from sonosweep.speckle.prepared import PreparedSweep
from sonosweep.tracking.options import TrackingOptions
from sonosweep.tracking.track import track_prepared
from sonosweep.workflows.inputs import SweepSource, as_probe, as_sweep
from sonosweep.workflows.options import MotionEvidence, TrackKeywords
from sonosweep.workflows.reference import placer


@checked
@serial_blas
def track(
    sweep: SweepSource, probe: Probe | PathName | None = None, **evidence: Unpack[TrackKeywords]
) -> Trajectory:
    """Find each frame's pose from the pixels. Poses in the sweep's file are ignored.

    Parameters
    ----------
    sweep
        The clip.
    probe
        A calibration, or its file. This, `length_mm`, `cross` or any mix gives the scale.
    **evidence
        What else is known about the motion, as below.

    Other Parameters
    ----------------
    length_mm
        The distance between the centres of the first and last frames.
    length_sd_mm
        How well that is known; by default to 5%.
    cross
        A clip or a still of the same anatomy, with the probe turned about a quarter round the beam;
        or a list of them. It measures the length and the tilt. If it does not match, it is refused,
        or left out with the finding "not_crossed" where something else gives the scale.
    fan_deg
        The net tilt, positive where the frames spread with depth; 0 for a slide.
    fan_sd_deg
        How well that is known; by default to 2 degrees or a tenth of it, whichever is more.
    orientation
        The log of an orientation sensor on the probe. It gives the rotations, and can settle the
        direction. Its clock may differ from the clip's.
    sensor_axes
        The sensor's axes that point roughly along the frame's x, y and z, such as "y,-z,-x". By
        default they are those in the probe file.
    direction
        "forward" or "backward": whether the probe went towards +z or -z. Without it the result may
        be mirrored.
    method
        "joint", the default, or one of Laporte and Arbel's "psd", "sr" and "nn".
    same_settings
        Accept a transducer, frame size or pixel size that is not the calibration's.
    reference
        An MRI, CT or ultrasound volume, or its file. Where the sweep has one clear place in it, the
        poses are corrected by it and given in its space. Otherwise they have the finding
        "not_placed".

    Returns
    -------
    Trajectory
        In the first frame's space, unless it was placed in a reference.

    Raises
    ------
    InputError
        If nothing gives the scale, the calibration is for other settings, or the clip shows no
        speckle to follow.

    References
    ----------
    Laporte and Arbel, Probabilistic Speckle Decorrelation for 3D Ultrasound, MICCAI 2007.

    Examples
    --------
    >>> from sonosweep.simulation import stepped_path
    >>> phantom = sonosweep.simulate(stepped_path(60, 0.1), rng=0).sweep
    >>> probe = sonosweep.calibrate(phantom, step_mm=0.1)
    >>> sweep = sonosweep.simulate(stepped_path(41, 0.15), rng=1).sweep
    >>> round(track(sweep, probe, direction="forward").length_mm)
    6
    """
    known = take(MotionEvidence, {**evidence, "probe": probe})
    sweep = as_sweep(sweep)
    place = None if known.reference is None else placer(known.reference)
    scan = track_sweeps([sweep], known)[0]
    return place(scan) if place else scan.trajectory


def track_sweeps(sweeps: list[Sweep], evidence: MotionEvidence) -> list[TrackedSweep]:
    """The poses in the very first frame's space, from all the evidence but the reference."""
    is_alone = len(sweeps) == 1 and not evidence.views
    evidence = replace(evidence, probe=as_probe(evidence.probe))
    options = [each.tracking_options(not is_alone) for each in evidence.for_each(len(sweeps))]
    if (probe := options[0].probe) and not evidence.same_settings:
        probe.require_settings(sweeps[0])
    if is_alone:
        prepared = PreparedSweep.of(sweeps[0])
        found = track_prepared(prepared, options[0], evidence.method)
        return [TrackedSweep(sweeps[0], found, prepared.region)]
    if evidence.method != "joint":
        raise InputError(
            f"The {evidence.method} method cannot join views.", "Use the default method."
        )

    from sonosweep.tracking.views.member import measured_view
    from sonosweep.tracking.views.together import track_together

    views = [*sweeps, *map(as_sweep, evidence.views)]
    options += [TrackingOptions(probe=probe, has_other_views=True)] * len(evidence.views)
    names = _numbered("sweep", len(sweeps)) + _numbered("crossing view", len(evidence.views))
    for (name, view), (other, again) in combinations(zip(names, views, strict=True), 2):
        if len(view) == len(again) and all(map(np.array_equal, view.frames, again.frames)):
            raise InputError(
                f"{name.capitalize()} and {other} are the same clip.", "Give each once."
            )
    sources = []
    for number, (view, own, name) in enumerate(zip(views, options, names, strict=True)):
        if probe and not evidence.same_settings and not probe.suits(view):
            own = replace(own, probe=None)  # it gets its scale from the match
        try:
            sources.append(measured_view(view, own, may_be_still=number >= len(sweeps)))
        except InputError as error:
            message, hint = with_flags([error.message, error.hint])
            raise InputError(f"In {name}: {message}", hint) from error
    return track_together(sources, names, len(sweeps))


def _numbered(kind: str, count: int) -> list[str]:
    return [f"the {kind}"] if count == 1 else [f"{kind} {n}" for n in range(1, count + 1)]
