"""How far a band's apparent motion can be trusted, judged from the clip itself.

Tissue that decorrelates faster at one side looks like a turn, and nothing in a plane fit shows it.
But tissue has no liking for planes: its curved patterns are about as strong as its flat ones, and
those do show, in what the fit leaves over. The anatomy that causes them also misleads the slides.
"""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Bools, Floats
from sonosweep.tracking.apparent import ApparentMotion, lever_arms
from sonosweep.tracking.parameters import PARAMETERS

BLOCK_RANGES = 4  # errors are independent over this many times the farthest measurable distance
_MOST_BLOCKS = 64
_SWAY_ERROR, _MAX_SWAY_ERROR = 0.25, 0.03  # simulated
_TAIL_FROM, _MAX_HASTE_SD = 1.25, 0.4  # in safe steps: where the correlation has halved


@dataclass(frozen=True, kw_only=True, eq=False)
class BandErrors:
    """For each part of a twist, `bias_sd` and `walk_sd` as `NoiseModel` defines them.

    Now and then a bias is as large as `wild_sd`. `unevenness` is z's random walk over the root of
    the band's range: about 0.01 in simulated tissue, and 0.03 to 0.15 in real tissue.
    """

    bias_sd: Floats
    walk_sd: Floats
    wild_sd: Floats
    unevenness: float


def travel_blocks(travel_mm: Floats, block_mm: float, fewest: int = 4) -> Bools:
    """Split steps into blocks of equal travel, about `block_mm` long: (blocks, steps)."""
    count = int(np.clip(travel_mm.sum() / block_mm, fewest, _MOST_BLOCKS))
    middles_mm = np.cumsum(travel_mm) - travel_mm / 2
    block = np.minimum(middles_mm / (travel_mm.sum() + 1e-9) * count, count - 1).astype(int)
    return np.asarray(block == np.unique(block)[:, None])


def estimate_errors(motion: ApparentMotion, block_mm: float) -> BandErrors:
    """The larger of what the clip and the calibration suggest."""
    model, measured, given = motion.model, motion.measured, PARAMETERS
    depths_mm = model.beam.depth_mm(measured.centres_mm)
    (down, across), walk = _patterns(
        motion, travel_blocks(abs(motion.steps[:, 5]), block_mm), depths_mm
    )
    unevenness = walk / np.sqrt(motion.range_mm)
    steady = steady_sd(unevenness)
    swaying, on_tissue = _sway_error(motion, depths_mm), motion.tissue.anatomy_share
    in_scale, in_slope = motion.correction * np.array(given.feature_errors)
    down = np.linalg.norm([down, steady, swaying, in_slope, given.tissue_slope * on_tissue])
    scale = [
        across,
        steady * (not model.noise.is_tracked_freehand),
        swaying,
        in_scale,
        motion.tissue.scale_sd,
        given.persistence_scale_sd * measured.persistence,
        given.static_scale_sd * measured.static_share,
        haste_sd(motion),
    ]

    # A pattern over the frame looks like a turn, the more so the shorter the patches' levers are.
    arms_mm = lever_arms(model.beam.sensed_mm(measured.centres_mm), motion.pivot_mm)
    per_turn = 1 / (arms_mm[:, 1:].std(axis=0) + 1e-6)
    radius_mm = np.sqrt(measured.centres_mm.var(axis=0).sum())
    per_slide = np.divide(given.slide_errors, [radius_mm, 1, 1])
    per_slide *= min(unevenness / given.anatomy_unevenness, 1)
    tilt_walk = 1 + (given.tissue_tilt_walk - 1) * on_tissue
    turns = per_turn * [down, np.hypot(across, steady) / 2]
    if motion.calibrated:
        turns, scale = (
            np.hypot(turns, motion.curve_sd[1:]),
            [*scale, motion.curve_sd[0]],
        )
    bias_sd = [*turns, *per_slide * unevenness, np.linalg.norm(scale)]
    walk_sd = walk * np.array([*per_turn * [tilt_walk, 1], *per_slide, 1])
    return BandErrors(
        bias_sd=np.maximum(bias_sd, model.noise.bias_sd),
        walk_sd=np.maximum(walk_sd, model.noise.random_walk_sd).clip(1e-5),
        wild_sd=np.pad(per_turn * unevenness**2 / given.wild_unevenness, (0, 4)),
        unevenness=unevenness,
    )


def steady_sd(unevenness: float) -> float:
    """The relative error of distance that lasts for as long as the tissue stays the same."""
    return min(unevenness**2 / PARAMETERS.steady_unevenness, PARAMETERS.max_steady_error)


def uneven_scale_mm(motion: ApparentMotion, unevenness: float) -> list[Floats]:
    """Errors of the steps that one scale cannot mend: it drifts with the tissue, and with speed.

    They matter where another view measures the scale over only a part of the sweep.
    """
    along_mm = motion.steps[:, 5]
    sizes_mm = abs(along_mm) + 1e-9
    shares = np.cumsum(sizes_mm) / sizes_mm.sum()
    speeds = np.log(sizes_mm) - np.average(np.log(sizes_mm), weights=sizes_mm)
    drifts = [np.sqrt(2) * np.cos(np.pi * n * shares) / n for n in (1, 2, 3)]
    return [steady_sd(unevenness) * each * along_mm for each in (*drifts, 2 * speeds)]


def haste_sd(motion: ApparentMotion) -> float:
    """The scale's error that comes of steps on the curve's tail, which is the anatomy's."""
    steps_mm = abs(motion.steps[:, 5]) + 1e-9
    haste = np.average(steps_mm, weights=steps_mm) / motion.model.curve.safe_step_mm()
    in_tissue = not motion.measured.is_even_speckle
    return (
        float(min(PARAMETERS.haste_scale_sd * max(haste - _TAIL_FROM, 0) ** 2, _MAX_HASTE_SD))
        * in_tissue
    )


def _patterns(motion: ApparentMotion, blocks: Bools, depths_mm: Floats) -> tuple[Floats, float]:
    """Relative errors of distance in quadratic and cubic patterns over the frame, of RMS 1.

    First the steady ones, down the beams and across them. Then the random one, in square-root
    millimetres: its mean over a travel of L mm is that over sqrt(L).
    """
    residual, weight = blocks @ motion.misfit.residual[1:], blocks @ motion.misfit.weight[1:]
    root = np.sqrt(weight.sum(axis=0) / (weight.sum() + 1e-12))
    y, x = (
        (values - values.mean()) / (values.std() + 1e-9)
        for values in (depths_mm, motion.measured.centres_mm[:, 0])
    )
    flat, down, across = [x**0, x, y], [y * y, y**3], [x * x, x * y, x**3]
    patterns = np.linalg.qr((np.array(flat + down + across) * root).T)[0][:, 3:]
    relative = residual / (0.8 * weight + 0.2 * weight.mean(axis=0) + 1e-12)
    strengths = np.zeros((len(blocks), 5))
    strengths[:, : patterns.shape[1]] = (relative * root) @ patterns
    # Blocks tell a random error about equally well in every pattern, so all five are pooled.
    variance = strengths.var(axis=0).mean() * len(blocks) / max(len(blocks) - 1, 1)
    steady = strengths.mean(axis=0) ** 2
    bias = np.sqrt(
        (np.array([steady[:2].mean(), steady[2:].mean()]) - variance / len(blocks)).clip(0)
    )
    return bias, float(np.sqrt(variance * abs(motion.steps[:, 5]).sum() / len(blocks)))


def _sway_error(motion: ApparentMotion, depths_mm: Floats) -> float:
    """Tilting decorrelates by itself, as its square, most of all where the beam is thick.

    That matters in a slow sweep. The yaw, which is measured well, shows how much the hand sways.
    """
    rate = np.std(motion.steps[:, 1]) / (np.sqrt(np.mean(motion.steps[:, 5] ** 2)) + 1e-9)
    return float(min(_SWAY_ERROR * (rate * np.ptp(depths_mm) / 2) ** 2, _MAX_SWAY_ERROR))
