"""The default method: six degrees of freedom from band-passed speckle, with their uncertainty."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sonosweep.calibration.model import SpeckleModel
from sonosweep.core.arrays import Floats
from sonosweep.core.findings import Finding
from sonosweep.speckle.measurements import Measurements
from sonosweep.tracking.bridging import bridge
from sonosweep.tracking.fusion import Fusion, fuse, levers
from sonosweep.tracking.path import Path
from sonosweep.tracking.sliding import fuse_slides
from sonosweep.tracking.steadying import SWAY_MM, SWAY_RAD, Axis, Steadied, steady
from sonosweep.tracking.unevenness import find_unevenness, travel_blocks

_CORRECTION_SD = 0.15  # the share of the tissue correction that may be wrong, in scale
_CORRECTION_SLOPE_SD = 0.1  # and in its slope over depth
_FAN_RAD, _FAN_CHANCE = 0.6, 0.025
_OBLIQUE, _OBLIQUE_CHANCE = 0.3, 0.7  # a steady slide, a millimetre of travel
_FOCUS_SD = 0.1  # share of half the picture's depth
_GAIN_SD = 0.25
_STEADY_MM, _MOST_UNSEEN = 0.12, 0.15
_WANDER_BLOCKS = 12
_UNLIKE_SD = 0.04
_NOTED_CHANCE = 0.02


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
        fusion, findings = self.fusion, []
        if max(fusion.unlike_sd, _CORRECTION_SD * abs(fusion.correction)) > _UNLIKE_SD:
            message = "The speckle is unlike the calibration's, which makes the scale uncertain."
            advice = "Check that the scanner's settings are the same, or give the length too."
            findings.append(Finding("unlike_calibration", message, advice))
        if len(doubtful := np.flatnonzero(fusion.reversed_chance > _NOTED_CHANCE)):
            first, last = self.measured.numbers[doubtful[[0, -1]] + 1]
            message = f"It is not clear whether the probe turned back near frame {first}."
            advice = "Sweep in one direction without stopping, or give the length too."
            findings.append(Finding("possible_reversal", message, advice, (int(first), int(last))))
        return findings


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
    along_mm = model.response.steps_mm(fusion.steps[:, 0] * measured.linked)
    travel_mm = abs(along_mm)
    slides = model.response.slides(evidence.slides, along_mm, forward)
    # The fusion's z holds at its pivot and the slides at the centroid; all move to the pivot.
    x, y = fusion.pivot_mm - centres_mm.mean(axis=0)
    slides_mm = slides[:, :2] + np.outer(slides[:, 2], [-y, x])
    turns = np.column_stack([fusion.steps[:, 1:] * measured.linked[:, None], slides[:, 2]])

    bias, wander = _errors(evidence, model)
    half_mm = np.sqrt(3) * centres_mm.std(axis=0)
    hands = [(SWAY_RAD, 0.5 / half, _FAN_RAD, _FAN_CHANCE) for half in half_mm[[1, 0, 1]]]
    hands += [(SWAY_MM, _OBLIQUE, np.inf, _OBLIQUE_CHANCE)] * 2
    axes = [
        Axis(steps, bias[axis], wander[axis], *hands[axis])
        for axis, steps in enumerate([*turns.T, *slides_mm.T])
    ]
    tilt, *others = steady(axes, travel_mm, 2 * far_mm)
    tilt = _within_reach(tilt, travel_mm, half_mm[1], model.beam.tilt_gain)
    tilt = replace(tilt, modes=np.vstack([tilt.modes, trust.hidden_tilt * along_mm]))
    # An error in the depth about which tilt is sensed turns tilt into travel.
    misplaced = _FOCUS_SD * half_mm[1] * (1 - model.beam.tilt_gain) * tilt.steps
    along = _elevation(along_mm, bias[5], wander[5], far_mm, misplaced)

    along = replace(
        along, modes=np.vstack([along.modes, 2 * np.sqrt(fusion.reversed_chance) * along_mm])
    )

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
    # Where no tracker has shown the steady errors on tissue, judge them by the random ones: real
    # tissue has far more of both than a phantom, and disproportionately more of the steady.
    unseen = 0.0 if trust.by_hand else min(uneven.wander**2 / _STEADY_MM, _MOST_UNSEEN)
    down = np.linalg.norm([uneven.bias[0], unseen, _CORRECTION_SLOPE_SD * fusion.correction])
    across = np.hypot(uneven.bias[1], unseen)
    scale = np.linalg.norm([across, _CORRECTION_SD * fusion.correction, fusion.unlike_sd])
    # Slides are misled by anatomy that runs obliquely, which takes far more of it than scale does.
    slide = min(1.0, 0.3 + scale / 0.05)
    per_axis = np.array([*1 / reach_mm, 0.5 * slide / radius_mm, slide, 0.5 * slide, 1])
    bias = per_axis * [down, *[across] * 4, scale]
    return (
        np.maximum(bias, trust.bias),
        np.maximum(per_axis * uneven.wander, trust.wander),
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


def _elevation(
    along_mm: Floats, bias: float, wander: float, far_mm: float, misplaced: Floats
) -> Steadied:
    """Most of the elevation's wander goes into modes, so that a known length can remove it."""
    travel_mm = abs(along_mm)
    parts_mm = travel_blocks(travel_mm, far_mm / 2, _WANDER_BLOCKS) * along_mm
    parts = parts_mm * wander * np.sqrt(0.8 / (abs(parts_mm).sum(axis=1, keepdims=True) + 1e-9))
    return Steadied(
        along_mm, 0.2 * wander**2 * travel_mm, np.vstack([bias * along_mm, misplaced, parts])
    )
