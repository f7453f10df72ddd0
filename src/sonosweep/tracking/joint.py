"""The default method: six degrees of freedom from band-passed speckle, with their uncertainty."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sonosweep.calibration.model import SpeckleModel, Trust
from sonosweep.core.arrays import Floats
from sonosweep.core.findings import Finding
from sonosweep.speckle.measurements import Measurements
from sonosweep.tracking.bridging import bridge
from sonosweep.tracking.fusion import Fusion, fuse, levers
from sonosweep.tracking.path import Path
from sonosweep.tracking.sliding import fuse_slides
from sonosweep.tracking.steadying import SWAY_MM, SWAY_RAD, Axis, Steadied, steady
from sonosweep.tracking.unevenness import find_unevenness

_CORRECTION_SD = 0.15  # the share of the tissue correction that may be wrong, in scale
_CORRECTION_SLOPE_SD = 0.1  # and in its slope over depth
_OBLIQUE = 0.3  # a deliberate slide, a millimetre of travel
_FOCUS_SD = 0.1  # share of half the picture's depth
_GAIN_SD = 0.25
_WANDER_BLOCKS = 12
_LARGE_CORRECTION = 0.2


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    """What the speckle says of each step before any prior: the fusion, and the in-plane slides."""

    measured: Measurements
    fusion: Fusion
    slides: Floats

    @classmethod
    def of(cls, measured: Measurements, model: SpeckleModel) -> "Evidence":
        return cls(measured=measured, fusion=fuse(measured, model), slides=fuse_slides(measured))

    def findings(self) -> list[Finding]:
        """Doubts about how well the calibration suits this sweep."""
        if abs(self.fusion.correction) < _LARGE_CORRECTION:
            return []
        message = (
            "The speckle is unlike the calibration's, and distances were corrected by "
            f"{np.expm1(self.fusion.correction):+.0%} for it."
        )
        advice = "Check that the scanner's settings are the same, or give the length too."
        return [Finding("unlike_calibration", message, advice)]


def joint_path(
    evidence: Evidence,
    model: SpeckleModel,
    times_s: Floats | None = None,
    forward: bool | None = None,
) -> Path:
    """The steps between the nodes, with net travel towards +z.

    `times_s` are the nodes' times, which help to bridge gaps. `forward` says whether the probe truly
    went towards +z; where that is unknown it is taken to go as it did in the calibration.
    """
    measured, fusion, trust = evidence.measured, evidence.fusion, model.trust
    centres_mm, far_mm = measured.centres_mm, model.curve.range_mm()[1]
    along_mm = speed_response(fusion.steps[:, 0] * measured.linked, trust)
    travel_mm = abs(along_mm)
    # The fusion's z holds at its pivot and the slides at the centroid; all move to the pivot.
    x, y = fusion.pivot_mm - centres_mm.mean(axis=0)
    slides_mm = evidence.slides[:, :2] + np.outer(evidence.slides[:, 2], [-y, x])
    slides_mm += np.outer(along_mm, trust.skew) * (1 if forward in (None, trust.forward) else -1)
    turns = np.column_stack([fusion.steps[:, 1:] * measured.linked[:, None], evidence.slides[:, 2]])

    bias, wander = _errors(evidence, model)
    half_mm = np.sqrt(3) * centres_mm.std(axis=0)
    axes = [
        Axis(steps=steps, bias=bias[axis], wander=wander[axis], sway=sway, fan_rate=fan_rate)
        for axis, (steps, sway, fan_rate) in enumerate(
            zip(
                [*turns.T, *slides_mm.T],
                [SWAY_RAD] * 3 + [SWAY_MM] * 2,
                [*(0.5 / half_mm[[1, 0, 1]]), _OBLIQUE, _OBLIQUE],
                strict=True,
            )
        )
    ]
    tilt, *others = steady(axes, travel_mm, 2 * far_mm)
    tilt = _within_reach(tilt, travel_mm, half_mm[1], model.beam.tilt_gain)
    tilt = replace(tilt, modes=np.vstack([tilt.modes, trust.hidden_tilt * along_mm]))
    # An error in the depth about which tilt is sensed turns tilt into travel.
    misplaced = _FOCUS_SD * half_mm[1] * (1 - model.beam.tilt_gain) * tilt.steps
    along = _elevation(along_mm, bias[5], wander[5], misplaced)

    steadied = [tilt, *others, along]
    path = Path(
        numbers=measured.numbers,
        pivot_mm=fusion.pivot_mm,
        steps=np.column_stack([each.steps for each in steadied]),
        variances=np.column_stack([each.variances for each in steadied]),
        modes=np.concatenate(
            [each.modes[..., None] * axis for each, axis in zip(steadied, np.eye(6), strict=True)]
        ),
        scale_sd=float(bias[5]),
    )
    return bridge(path, measured, model, times_s)


def _errors(evidence: Evidence, model: SpeckleModel) -> tuple[Floats, Floats]:
    """Each axis' bias and wander: the larger of what this sweep and the calibration suggest."""
    fusion, centres_mm, trust = evidence.fusion, evidence.measured.centres_mm, model.trust
    depths_mm, far_mm = model.beam.depth_mm(centres_mm), model.curve.range_mm()[1]
    uneven = find_unevenness(fusion, depths_mm, centres_mm[:, 0], far_mm)
    reach_mm = levers(model.beam.sensed_mm(centres_mm), fusion.pivot_mm)[:, 1:].std(axis=0)
    radius_mm = np.sqrt(centres_mm.var(axis=0).sum())
    down = np.hypot(uneven.bias[0], _CORRECTION_SLOPE_SD * fusion.correction)
    scale = np.hypot(uneven.bias[1], _CORRECTION_SD * fusion.correction)
    # Slides are misled by anatomy that runs obliquely, which takes far more of it than scale does.
    slide = min(1.0, 0.3 + scale / 0.05)
    per_axis = np.array([*1 / reach_mm, 0.5 * slide / radius_mm, slide, 0.5 * slide, 1])
    bias = per_axis * [down, *[uneven.bias[1]] * 4, scale]
    return (
        np.maximum(bias, [*trust.turn_bias, *trust.shift_bias]),
        np.maximum(per_axis * uneven.wander, [*trust.turn_wander, *trust.shift_wander]),
    )


def _within_reach(tilt: Steadied, travel_mm: Floats, half_depth_mm: float, gain: float) -> Steadied:
    """A hand pivots on the probe's face or above it, so a faster fan means a higher gain.

    The gain is in any case known only roughly, which makes a fan's angle uncertain.
    """
    reach = 0.1 * len(travel_mm) + 1
    fan = gaussian_filter1d(tilt.steps, reach) / gaussian_filter1d(travel_mm + 1e-9, reach)
    limit = np.maximum(1 / half_depth_mm, gain * abs(fan))
    steps = tilt.steps * np.minimum(1, limit / (abs(fan) + 1e-12))
    return Steadied(steps, tilt.variances, np.vstack([tilt.modes, _GAIN_SD * (1 - gain) * steps]))


def _elevation(along_mm: Floats, bias: float, wander: float, misplaced: Floats) -> Steadied:
    """Most of the elevation's wander goes into modes, so that a known length can remove it."""
    travel_mm = abs(along_mm)
    share = np.cumsum(travel_mm) / (travel_mm.sum() + 1e-9)
    blocks = np.minimum(share * _WANDER_BLOCKS, _WANDER_BLOCKS - 1).astype(int)
    parts_mm = (blocks == np.unique(blocks)[:, None]) * along_mm
    parts = parts_mm * wander * np.sqrt(0.8 / (abs(parts_mm).sum(axis=1, keepdims=True) + 1e-9))
    return Steadied(
        along_mm, 0.2 * wander**2 * travel_mm, np.vstack([bias * along_mm, misplaced, parts])
    )


def speed_response(steps_mm: Floats, trust: Trust) -> Floats:
    """Undo the levelling of speeds that the calibration found."""
    ratio = gaussian_filter1d(abs(steps_mm), 1.5, mode="nearest") / trust.usual_step_mm
    return np.asarray(steps_mm * trust.speed_gain * ratio.clip(0.2, 1.6) ** (trust.speed_power - 1))
