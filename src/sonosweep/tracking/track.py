"""From a sweep's frames and what is known of its motion to its trajectory."""

from dataclasses import replace

import numpy as np

from sonosweep.core.errors import InputError
from sonosweep.core.geometry import mirror
from sonosweep.core.trajectory import Trajectory
from sonosweep.speckle.patches import tiled_grid
from sonosweep.speckle.prepared import PreparedSweep
from sonosweep.tracking.baselines.laporte_arbel import (
    LONGEST_LAG,
    intensity_correlator,
    published_poses,
)
from sonosweep.tracking.diagnostics import (
    PUBLISHED,
)
from sonosweep.tracking.measured_sweep import MeasuredSweep, finished
from sonosweep.tracking.node_poses import by_frame
from sonosweep.tracking.options import Method, TrackingOptions
from sonosweep.tracking.posterior import solve_sweep
from sonosweep.tracking.refusals import require_echoes, require_links, require_plausible


def track_prepared(
    prepared: PreparedSweep, options: TrackingOptions, method: Method = "joint"
) -> Trajectory:
    """Track a sweep. The probe's settings are taken to be the sweep's."""
    if method != "joint":
        return finished(prepared, _published(prepared, options, method), method)
    return track_alone(MeasuredSweep.of(prepared, options))


def track_alone(sweep: MeasuredSweep) -> Trajectory:
    """The poses of a sweep that no other view helps."""
    posterior = solve_sweep(sweep.evidence, sweep.region, sweep.known)
    if sweep.probe is None:
        require_plausible(posterior.graph.lead.motion.model)
    forward = posterior.graph.forward
    found = sweep.trajectory(posterior, forward is False, forward is not None)
    return finished(sweep.prepared, found)


def _published(prepared: PreparedSweep, options: TrackingOptions, method: str) -> Trajectory:
    probe = options.probe
    if method not in ("psd", "sr", "nn"):
        raise InputError(f"The methods are joint, psd, sr and nn; got {method!r}.")
    if options.fan_deg is not None or options.orientation:
        raise InputError(
            f"The {method} method cannot use --fan or --orientation.", "Use the default method."
        )
    if probe is None or probe.psd is None or probe.frame_shape != prepared.sweep.shape:
        raise InputError(
            f"The {method} method needs densities for each patch of frames of this size, "
            "and there are none.",
            hint="Calibrate at the sweep's frame size on a longer, slower scan, and give the "
            "result with --probe; or use the default method.",
        )
    model = probe.psd
    grid = tiled_grid(prepared.region, (1, 1), model.size_px, model.corners_px)
    lags, usual = range(1, LONGEST_LAG + 1), float(np.median(model.threshold))
    correlator = intensity_correlator(grid, model.compression, lags, 0.7 * usual, model.own_peaks)
    measured = correlator.read(prepared.sweep.frames, prepared.numbers)
    require_echoes(measured)
    require_links(measured)
    poses, uncertainty = published_poses(measured, model, method, options.length_mm)
    if options.priors.forward is False:
        poses, uncertainty = mirror(poses), uncertainty and uncertainty.mirrored()
    found = by_frame(prepared, poses, uncertainty, measured.status)
    return replace(found, findings=(PUBLISHED,), mirror_settled=options.direction is not None)
