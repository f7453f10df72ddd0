"""From scans with known motion to a probe."""

from dataclasses import replace

import numpy as np

from sonosweep.calibration.densities_fit import learn_psd
from sonosweep.calibration.learning import Learned, learn_model
from sonosweep.calibration.scan import CalibrationScan, known_positions, pair_distances_mm
from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.probe.curve import FAINT
from sonosweep.probe.model import NoiseModel, SpeckleModel
from sonosweep.probe.probe import Fit, Probe, face_mm, transducer_of
from sonosweep.tracking.diagnostics import looks_fanned

_MIN_FRAMES = 15
_POOR_DRIFT_PERCENT = 10.0
_UNTRIED_SCALE_SD = 0.1
_HIDDEN_FAN = 0.7  # of the rate at which a probe pivots on the picture's edge
_DISTANCE_BINS, _MIN_IN_BIN = 14, 8


def calibrate_scans(scans: list[CalibrationScan], source: str, compression: float | None) -> Probe:
    """Learn every method's model."""
    first = scans[0].prepared
    if (frames := sum(len(scan.prepared.numbers) for scan in scans)) < _MIN_FRAMES:
        raise InputError(
            f"Calibration needs at least {_MIN_FRAMES} distinct frames; there are {frames}.",
            hint="Scan at least 15 mm, slowly.",
        )
    learned = learn_model(scans)
    model, findings = _with_doubts(learned, scans)
    positions = [known_positions(*each) for each in learned.seen]
    observed = _observed(learned, positions)
    misses = observed[:, 2] - model.curve.correlation(observed[:, 1], observed[:, 0])
    fit = Fit(
        source=source,
        frames=frames,
        travel_mm=float(sum(abs(np.diff(each[:, 0])).sum() for each in positions)),
        misfit=float(np.sqrt(np.mean(misses**2))),
        observed=observed,
        delays=learned.delays,
        held_out=learned.held_out,
    )
    assert first.sweep.spacing_mm is not None
    return Probe(
        frame_shape=first.sweep.shape,
        spacing_mm=first.sweep.spacing_mm,
        face_mm=face_mm(first.region),
        fit=fit,
        model=model,
        psd=learn_psd([scan.prepared for scan in scans], positions, model, compression),
        findings=findings,
        transducer=transducer_of(first.sweep),
    )


def _with_doubts(
    learned: Learned, scans: list[CalibrationScan]
) -> tuple[SpeckleModel, tuple[Finding, ...]]:
    """The model with the errors that its trial could not show."""
    model, held_out = learned.model, learned.held_out
    if scans[0].poses is None:
        told_sd = (
            np.mean([scan.length_sd_mm / scan.length_mm for scan in scans]) / len(scans) ** 0.5
        )
        scale_sd = max(float(told_sd), held_out.length_error_percent / 100 if held_out else 0.0)
        if fans := [scan.fan[1] / scan.length_mm for scan in scans if scan.fan]:
            noise = NoiseModel(bias_sd=(0, 0, 0, 0, 0, scale_sd), hidden_tilt=float(np.mean(fans)))
            return replace(model, noise=noise), ()
        return _from_lengths(model, scale_sd)
    if held_out is None:
        bias_sd = (*model.noise.bias_sd[:5], max(model.noise.bias_sd[5], _UNTRIED_SCALE_SD))
        message = "The calibration's scans were too short to try it, so its error is a guess."
        finding = Finding(FindingCode.UNTRIED_CALIBRATION, message, "Calibrate on a longer scan.")
        return replace(model, noise=replace(model.noise, bias_sd=bias_sd)), (finding,)
    if (drift_percent := held_out.drift_percent or 0) > _POOR_DRIFT_PERCENT:
        message = f"The calibration drifts by {drift_percent:.0f}% on held-out stretches."
        advice = "Turn frame averaging and compounding off, and scan more slowly."
        return model, (Finding(FindingCode.POOR_CALIBRATION, message, advice),)
    return model, ()


def _from_lengths(model: SpeckleModel, scale_sd: float) -> tuple[SpeckleModel, tuple[Finding, ...]]:
    """A model that is learned from lengths takes a steady tilt for the beam's shape."""
    noise = NoiseModel(bias_sd=(0, 0, 0, 0, 0, scale_sd))
    advice = "If the probe was fanned, calibrate it with --step or --poses."
    if not looks_fanned(model):
        message = "With a length alone, the calibration's scan is taken to have no steady tilt."
        return replace(model, noise=noise), (Finding(FindingCode.LEVEL, message, advice),)
    noise = replace(noise, hidden_tilt=_HIDDEN_FAN * 2 / float(np.ptp(model.curve.depths_mm)))
    message = (
        "The speckle of the calibration's scan changes far faster at one depth than at another, as "
        "in a fan. A length alone cannot give a fan's angle, so the frames are taken as parallel."
    )
    return replace(model, noise=noise), (Finding(FindingCode.POSSIBLE_FAN, message, advice),)


def _observed(learned: Learned, positions: list[Floats]) -> Floats:
    """Mean depth, distance and correlation in three bands of depth and some of distance."""
    model, columns = learned.model, []
    for (_, motion), known in zip(learned.seen, positions, strict=True):
        measured = motion.measured
        apart_mm = pair_distances_mm(measured, model.beam, known)
        parts = np.broadcast_arrays(
            model.beam.depth_mm(measured.centres_mm), apart_mm, measured.correlations
        )
        columns.append(np.array(parts)[:, np.isfinite(measured.correlations)])
    depths_mm, distances_mm, correlations = np.hstack(columns)
    kept = model.curve.correlation(distances_mm, depths_mm) > FAINT
    samples = np.array([depths_mm, distances_mm, correlations])[:, kept]
    bands = np.digitize(samples[0], np.quantile(samples[0], [1 / 3, 2 / 3]))
    bins = (samples[1] / samples[1].max() * _DISTANCE_BINS).astype(int)
    cells = bands * (_DISTANCE_BINS + 1) + bins
    counts = np.bincount(cells)
    enough = counts >= _MIN_IN_BIN
    return np.column_stack([np.bincount(cells, row)[enough] / counts[enough] for row in samples])
