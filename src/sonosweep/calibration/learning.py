"""Learns the joint method's model from scans of known motion."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.calibration.cross_validation import validated
from sonosweep.calibration.curve_fit import Seen, first_model, rescaled
from sonosweep.calibration.latency import find_delay
from sonosweep.calibration.scan import CalibrationScan, senses
from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import poses_at
from sonosweep.core.progress import counted
from sonosweep.probe.model import NoiseModel, SpeckleModel
from sonosweep.probe.probe import HeldOut
from sonosweep.speckle.measurements import PairMeasurements
from sonosweep.speckle.prepared import PreparedSweep
from sonosweep.tracking.apparent import find_apparent_motion
from sonosweep.tracking.evidence import band_of, first_course, gather_evidence
from sonosweep.tracking.refusals import require_links, require_plausible

_ROUNDS = 2


@dataclass(frozen=True, eq=False)
class Learned:
    """The `model`, the scans as it saw them once their trackers' `delays` were removed, and how it
    did on stretches that were held out."""

    model: SpeckleModel
    seen: list[Seen]
    delays: tuple[float, ...]
    held_out: HeldOut | None


def learn_model(scans: list[CalibrationScan]) -> Learned:
    """The longest scan gives the curve its shape, and all of them its scale.

    The scans are then tracked as any sweep will be, so that the tracker's own biases cancel.
    """
    longest = max(scans, key=lambda scan: len(scan.prepared.numbers))
    shaped = gather_evidence(longest.prepared, None, coarse=False).lead
    measured = [
        shaped.measured if scan is longest else _measure(scan.prepared, shaped.model)
        for scan in counted(scans, "Calibrating", len(scans))
    ]
    delays = [_delay(*each) for each in zip(scans, measured, strict=True)]
    timed = [_without_delay(*each) for each in zip(scans, delays, strict=True)]
    model = first_model(timed[scans.index(longest)], shaped)
    require_plausible(model)
    model = replace(model, noise=NoiseModel(is_tracked_freehand=longest.is_tracked_freehand))
    for _ in range(_ROUNDS):
        seen = [
            (scan, find_apparent_motion(pairs, model, True, _start_mm(scan, pairs, model)))
            for scan, pairs in zip(timed, measured, strict=True)
        ]
        model = rescaled(model, seen, model.beam)
    if longest.poses is None:
        return Learned(model, seen, (), _held_out_lengths(seen))
    model, held_out = validated(model, seen)
    return Learned(model, seen, tuple(delays), held_out)


def _measure(prepared: PreparedSweep, model: SpeckleModel) -> PairMeasurements:
    return prepared.measure(prepared.fitted(band_of(model, prepared.region)))


def _delay(scan: CalibrationScan, measured: PairMeasurements) -> float:
    require_links(measured)
    if scan.poses is not None:
        return find_delay(measured, scan.poses) if scan.is_tracked_freehand else 0.0
    if lost := int((~measured.linked).sum()):
        raise InputError(
            f"A scan is too fast or out of contact in {lost} of its steps, so its length "
            "cannot be shared among the rest.",
            hint="Calibrate on a slower scan that keeps contact from end to end.",
        )
    return 0.0


def _without_delay(scan: CalibrationScan, delay: float) -> CalibrationScan:
    if scan.poses is None or not delay:
        return scan
    return replace(
        scan, poses=poses_at(scan.poses, np.arange(len(scan.poses), dtype=float) + delay)
    )


def _start_mm(scan: CalibrationScan, measured: PairMeasurements, model: SpeckleModel) -> Floats:
    """The speckle's steps, in the directions that the poses give."""
    steps_mm = first_course(measured, model)[0]
    if scan.poses is None:
        return np.asarray(steps_mm * np.sign(steps_mm.sum()))
    known = senses(scan.steps_at(measured.centres_mm.mean(axis=0))[:, 5])
    return np.asarray(abs(steps_mm) * known * (1 if scan.forward else -1))


def _held_out_lengths(seen: list[Seen]) -> HeldOut | None:
    """With lengths alone, only whole scans can be held out."""
    if len(seen) < 2:
        return None
    logs = np.log(
        [scan.known_steps(each)[:, 5].sum() / each.steps[:, 5].sum() for scan, each in seen]
    )
    errors = (logs - logs.mean()) * len(logs) / (len(logs) - 1)
    rms = float(np.sqrt(np.mean(errors**2)))
    return HeldOut(stretches=len(seen), drift_percent=None, length_error_percent=100 * rms)
