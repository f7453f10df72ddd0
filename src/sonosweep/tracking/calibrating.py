"""From scans with known motion to a probe."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sonosweep.calibration.curve import FAINT, Curve
from sonosweep.calibration.delay import find_delay, poses_at
from sonosweep.calibration.model import SpeckleModel
from sonosweep.calibration.probe import Fit, HeldOut, Probe, face_mm
from sonosweep.calibration.psd import PsdModel, fit_psd
from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding
from sonosweep.core.progress import counted
from sonosweep.speckle.decompression import find_compression
from sonosweep.speckle.layout import tiled_layout
from sonosweep.tracking.fusion import fuse
from sonosweep.tracking.learning import Example, known_positions, learn_model, pair_distances_mm
from sonosweep.tracking.published import intensity_meter
from sonosweep.tracking.sweeps import LENGTH_SD_SHARE, Footage
from sonosweep.tracking.trial import tried_model
from sonosweep.tracking.unscaled import length_trust, level_finding

_BANDS = (1.0, 2.0)  # times the grain; a scanner's smoothing can leave the coarser more to go by
_CLEARLY_BETTER = 0.9
_PSD_PATCHES = 64
_PSD_DISTANCES = 20
_FEWEST_FRAMES = 15
_POOR_DRIFT_PERCENT = 10.0
_UNTRIED_SCALE_SD = 0.1
_PLAUSIBLE_REACH_MM = (0.1, 30.0)


@dataclass(frozen=True, eq=False)
class Scan:
    """Footage with a pose for each of its frames, or else with its length."""

    footage: Footage
    poses: Floats | None = None
    length_mm: float = 0.0


def calibrate_scans(
    scans: list[Scan], source: str, compression: float | None, length_sd_mm: float | None
) -> Probe:
    """Learn every model. Where there is a choice, held-out stretches make it."""
    first = scans[0].footage
    if (frames := sum(len(scan.footage.numbers) for scan in scans)) < _FEWEST_FRAMES:
        raise InputError(
            f"Calibration needs at least {_FEWEST_FRAMES} distinct frames; there are {frames}.",
            hint="Scan at least 15 mm, slowly.",
        )
    grain_mm = np.mean([scan.footage.grain_mm() for scan in scans], axis=0)
    examples, delays = _examples(scans, grain_mm, None)
    by_hand = all(each.by_hand for each in examples)
    bands = _BANDS if by_hand else _BANDS[:1]

    best: tuple[SpeckleModel, HeldOut | None, list[Example]] | None = None
    for band in counted(bands, "Calibrating", len(bands)):
        x, y = (band * grain_mm).tolist()
        if best:
            examples = _examples(scans, band * grain_mm, delays)[0]
        learn = partial(learn_model, grain_mm=(x, y), apex_mm=first.region.apex_mm)
        model, held_out = tried_model(examples, learn)
        if best is None or _drift(held_out) < _CLEARLY_BETTER * _drift(best[1]):
            best = model, held_out, examples
    assert best is not None
    model, held_out, examples = best
    _require_plausible(model.curve)

    findings = []
    if source == "length":
        share = np.mean(
            [(length_sd_mm or LENGTH_SD_SHARE * scan.length_mm) / scan.length_mm for scan in scans]
        )
        scale_sd = max(
            share / np.sqrt(len(scans)), held_out.length_error_percent / 100 if held_out else 0
        )
        model = replace(model, trust=length_trust(model, float(scale_sd)))
        findings.append(level_finding(model, "the calibration's scan"))
    elif held_out is None:
        bias = model.trust.bias
        trust = replace(model.trust, bias=(*bias[:5], max(bias[5], _UNTRIED_SCALE_SD)))
        model = replace(model, trust=trust)
        findings.append(
            Finding(
                "untried_calibration",
                "The calibration's scans were too short to hold a stretch out, so its error is a guess.",
                "Calibrate on a longer scan.",
            )
        )
    elif _drift(held_out) > _POOR_DRIFT_PERCENT:
        findings.append(
            Finding(
                "poor_calibration",
                f"The calibration drifts by {_drift(held_out):.0f}% on its own held-out stretches.",
                "Turn frame averaging and compounding off, and scan more slowly.",
            )
        )

    positions = [
        known_positions(each, model.beam, fuse(each.measured, model).steps[:, 0])
        for each in examples
    ]
    observed = _observed(examples, positions, model)
    misses = observed[:, 2] - model.curve.correlation(observed[:, 1], observed[:, 0])
    fit = Fit(
        source=source,
        frames=frames,
        travel_mm=float(sum(abs(np.diff(each[:, 0])).sum() for each in positions)),
        misfit=float(np.sqrt(np.mean(misses**2))),
        observed=observed,
        delays=delays,
        held_out=held_out,
    )
    assert first.sweep.spacing_mm is not None
    return Probe(
        frame_shape=first.sweep.shape,
        spacing_mm=first.sweep.spacing_mm,
        face_mm=face_mm(first.region),
        fit=fit,
        model=model,
        psd=_learn_psd(scans, positions, model, compression),
        findings=tuple(findings),
    )


def _drift(held_out: HeldOut | None) -> float:
    return held_out.drift_percent if held_out and held_out.drift_percent is not None else np.inf


def _examples(
    scans: list[Scan], grain_mm: Floats, delays: tuple[float, ...] | None
) -> tuple[list[Example], tuple[float, ...]]:
    """Measure the scans, and move each tracker's record by its delay, which is found if not given."""
    examples, found = [], []
    for number, scan in enumerate(scans):
        measured = scan.footage.measure((grain_mm[0], grain_mm[1]))
        example = Example(
            measured=measured, centre_mm=scan.footage.region.centre_mm, length_mm=scan.length_mm
        )
        if scan.poses is not None:
            example = replace(example, poses=scan.poses[measured.numbers])
            found.append(
                delays[number]
                if delays
                else 0.0
                if example.exact
                else find_delay(measured, scan.poses)
            )
            if found[-1]:
                example = replace(example, poses=poses_at(scan.poses, measured.numbers + found[-1]))
        examples.append(example)
    return examples, tuple(found)


def _require_plausible(curve: Curve) -> None:
    if not _PLAUSIBLE_REACH_MM[0] < (reach_mm := curve.range_mm()[1]) < _PLAUSIBLE_REACH_MM[1]:
        raise InputError(
            f"By these distances the speckle would last for {reach_mm:.3g} mm, which no beam does.",
            hint="Give the step, lengths or poses in millimetres, and for these very frames.",
        )


def _observed(examples: list[Example], positions: list[Floats], model: SpeckleModel) -> Floats:
    """Mean depth, distance and correlation in three bands of depth and some of distance."""
    columns = []
    for example, known in zip(examples, positions, strict=True):
        measured = example.measured
        distances_mm = pair_distances_mm(measured, model.beam, known)
        depths_mm = np.broadcast_to(model.beam.depth_mm(measured.centres_mm), distances_mm.shape)
        columns.append(np.stack([depths_mm, distances_mm, measured.correlations]).reshape(3, -1))
    samples = np.concatenate(columns, axis=1)
    samples = samples[
        :, np.isfinite(samples[2]) & (model.curve.correlation(samples[1], samples[0]) > FAINT)
    ]
    band = np.digitize(samples[0], np.quantile(samples[0], [1 / 3, 2 / 3]))
    cells = band * 100 + (samples[1] / samples[1].max() * 14).astype(int)
    counts = np.bincount(cells)
    return np.column_stack(
        [np.bincount(cells, row)[counts >= 8] / counts[counts >= 8] for row in samples]
    )


def _learn_psd(
    scans: list[Scan], positions: list[Floats], model: SpeckleModel, compression: float | None
) -> PsdModel | None:
    """The published method's densities, at the distances that the joint method was fitted to."""
    first = scans[0].footage
    size_px = max(16, int(np.sqrt(first.region.mask.sum() / _PSD_PATCHES)) - 1)
    layout = tiled_layout(first.region, (1, 1), size_px)
    corners_px = layout.corners + first.region.box_px[:2]
    compression = compression or find_compression(first.sweep.frames, layout)
    step_mm = float(np.median(np.concatenate([abs(np.diff(each[:, 0])) for each in positions])))
    reach_mm = 1.5 * model.curve.range_mm()[1]
    stride = max(1, int(reach_mm / (step_mm + 1e-6) / _PSD_DISTANCES))
    lags = range(
        stride,
        stride * (min(int(reach_mm / (step_mm + 1e-6) / stride), 2 * _PSD_DISTANCES) + 3),
        stride,
    )
    distances_mm, correlations = [], []
    for scan, known in zip(scans, positions, strict=True):
        layout = tiled_layout(scan.footage.region, (1, 1), size_px, corners_px)
        meter = intensity_meter(layout, compression, (1, *lags[stride == 1 :]), -1)
        measured = meter.read(scan.footage.sweep.frames, scan.footage.numbers)
        distances_mm.append(pair_distances_mm(measured, model.beam, known))
        correlations.append(np.where(distances_mm[-1] < reach_mm, measured.correlations, np.nan))
    stepped = all(np.ptp(np.diff(each[:, 0])) < 1e-4 for each in positions)
    interval_mm = stride * step_mm if stepped else max(min(step_mm, reach_mm / 8), reach_mm / 20)
    return fit_psd(
        np.concatenate(distances_mm),
        np.concatenate(correlations),
        interval_mm,
        compression=compression,
        size_px=size_px,
        corners_px=corners_px,
    )
