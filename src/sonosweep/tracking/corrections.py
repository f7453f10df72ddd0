"""Turns the bands' apparent motions into evidence: in millimetres, corrected, with their errors."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from sonosweep.core.arrays import Bools, Floats
from sonosweep.core.errors import InputError
from sonosweep.tracking.apparent import IN_PLANE, ApparentMotion
from sonosweep.tracking.factors.band import BandEvidence
from sonosweep.tracking.noise_estimation import estimate_errors
from sonosweep.tracking.parameters import PARAMETERS

_MAX_GAIN = 4.0
_SMOOTHED_STEPS = 3.5  # that share one error, after a Gaussian of one step
_UNKNOWN_SCALE_SD = 2.0  # of its logarithm
_UNKNOWN_TILT_SD = 1.0  # radians a millimetre
_WRONG_SCALE_SD, _WRONG_TILT_SD = 0.4, 0.05  # the same two, under another probe's calibration


def corrected_steps(motion: ApparentMotion, forward: bool | None) -> Floats:
    """The steps with the distortions undone that a tracked calibration found."""
    steps, corrections = motion.steps.copy(), motion.model.corrections
    steps[:, 5] = corrections.steps_mm(steps[:, 5])
    steps[:, IN_PLANE] = corrections.slides(steps[:, IN_PLANE], steps[:, 5], forward)
    return steps


def unit_for_length(steps: Floats, length_mm: float) -> float:
    """The millimetres in the unit of these twists' z at which the ends lie this far apart."""
    slid_mm, net = float(np.linalg.norm(steps[:, 3:5].sum(axis=0))), abs(steps[:, 5].sum())
    if net < 0.2 * abs(steps[:, 5]).sum() or slid_mm > 1.5 * length_mm:
        raise InputError(
            f"A length of {length_mm:g} mm cannot set the scale: the sweep ends close to where "
            "it began, or moves farther than that within its own plane.",
            hint="Check the length, keep one pass with --frames, or use --probe alone.",
        )
    return float(np.sqrt(max(length_mm**2 - slid_mm**2, length_mm**2 / 4)) / net)


def slide_gain(motions: list[ApparentMotion]) -> float:
    """By how much the first band underrates slides, as the coarser ones show.

    Frame averaging leaves old speckle where it was, so a fine band sees a slide too short. Anatomy
    outlasts the averaging, and shows the slides' quick changes in full. Only what exceeds 1 by more
    than its standard error is believed.
    """
    lead, gains = motions[0], [1.0]
    for other in motions[1:]:
        both = (lead.measured.linked & other.measured.linked)[:, None]
        fine, coarse = (
            gaussian_filter1d(each, 1, axis=0) - gaussian_filter1d(each, 10, axis=0)
            for each in (lead.steps[:, 3:5] * both, other.steps[:, 3:5] * both)
        )
        sizes = np.linalg.norm(fine, axis=1, keepdims=True)
        weights = fine / (sizes + np.median(sizes) + 1e-9) ** 2  # a large slide is seen in full
        total = (weights * fine).sum() + 1e-12
        gain = (weights * coarse).sum() / total
        variance = _SMOOTHED_STEPS * ((weights * (coarse - gain * fine)) ** 2).sum() / total**2
        gains.append(gain - np.sqrt(variance))
    return min(max(gains), _MAX_GAIN)


def band_evidence(
    motions: list[ApparentMotion], forward: bool | None, block_mm: float
) -> list[BandEvidence]:
    """The first band gives all of each step. The others give z, and slides where it cannot."""
    bands: list[BandEvidence] = []
    slid = np.zeros(len(motions[0].steps), bool)
    for motion in motions:
        linked = motion.measured.linked
        used = np.tile(linked[:, None], 6)
        if bands:
            both = linked & motions[0].measured.linked
            motion = motion.scaled(
                abs(bands[0].steps[both, 5]).sum() / abs(motion.steps[both, 5]).sum()
            )
            used[:, :3] = used[slid, 3:5] = False
        errors, steps = estimate_errors(motion, block_mm), corrected_steps(motion, forward)
        errors.bias_sd[0] = np.hypot(errors.bias_sd[0], motion.model.noise.hidden_tilt)
        if bands:
            errors.walk_sd[5] *= PARAMETERS.coarse_walk
        elif not motion.model.noise.is_tracked_freehand:
            steps[:, 3:5] *= slide_gain(motions)
        if not motion.calibrated:
            errors.bias_sd[[0, 5]] = _UNKNOWN_TILT_SD, _UNKNOWN_SCALE_SD
        slid |= linked
        bands.append(BandEvidence(motion=motion, steps=steps, errors=errors, used=used))
    return bands


def beside_tilts(band: BandEvidence, tilts: Floats, blocks: Bools) -> BandEvidence:
    """The band with its tilt distrusted as far as it strays from another view's `tilts`."""
    misses, travels_mm = blocks @ (band.steps[:, 0] - tilts), blocks @ abs(band.steps[:, 5]) + 1e-9
    misses -= travels_mm * misses.sum() / travels_mm.sum()
    walk_sd = band.errors.walk_sd.copy()
    walk_sd[0] = max(walk_sd[0], np.sqrt(np.mean(misses**2 / travels_mm)))
    return replace(band, errors=replace(band.errors, walk_sd=walk_sd))


def yielding_to_length(
    band: BandEvidence, found_mm: float, length_mm: float, length_sd_mm: float
) -> tuple[BandEvidence, float]:
    """The band with its calibration distrusted as far as a length disputes it.

    The scale's prior is a mixture: now and then a calibration is simply not the clip's. Also
    returns the chance of that.
    """
    miss, told = np.log(length_mm / found_mm), (length_sd_mm / length_mm) ** 2
    variances = band.errors.bias_sd[5] ** 2 + np.array([0, _WRONG_SCALE_SD**2])
    costs = (miss**2 / (variances + told) + np.log(variances + told)) / 2
    prior = PARAMETERS.wrong_probe_chance
    chance = float(expit(np.log(prior / (1 - prior)) + costs[0] - costs[1]))
    # The one Gaussian that leaves as much of the miss as the mixture does.
    left = np.dot([1 - chance, chance], told / (variances + told))
    bias_sd = band.errors.bias_sd.copy()
    bias_sd[[0, 5]] = np.hypot(bias_sd[0], chance * _WRONG_TILT_SD), np.sqrt(told / left - told)
    return replace(band, errors=replace(band.errors, bias_sd=bias_sd)), chance
