"""All that the joint method knows about a probe."""

from dataclasses import dataclass, field

import numpy as np

from sonosweep.calibration.beam import Beam
from sonosweep.calibration.curve import Curve
from sonosweep.core.arrays import Floats

Three = tuple[float, float, float]


@dataclass(frozen=True, kw_only=True)
class Trust:
    """How far the speckle's evidence can be trusted, beyond what a sweep shows by itself.

    Triples are along x, y and z, or about them for turns. `*_bias` is the deviation of a steady
    error a millimetre of travel, so `shift_bias[2]` is the scale's. `*_wander` is that of a random
    error after one millimetre, which grows as the square root of the travel.

    `hidden_tilt` is the deviation, in radians a millimetre, of a steady tilt that a calibration from
    lengths may have taken for the beam's shape.

    `skew` is a steady in-plane motion a millimetre of travel that the tracker saw and the pictures
    did not, in a sweep that went `forward` (towards +z) or not. Frame averaging makes speeds look alike; where it cannot be undone, a speed of
    `ratio * usual_step_mm` a frame is taken as `speed_gain * ratio ** speed_power * usual_step_mm`.
    """

    shift_bias: Three = (0.0, 0.0, 0.0)
    shift_wander: Three = (0.0, 0.0, 0.0)
    turn_bias: Three = (0.0, 0.0, 0.0)
    turn_wander: Three = (0.0, 0.0, 0.0)
    hidden_tilt: float = 0.0
    skew: tuple[float, float] = (0.0, 0.0)
    forward: bool = True
    speed_gain: float = 1.0
    speed_power: float = 1.0
    usual_step_mm: float = 1.0


@dataclass(frozen=True, kw_only=True, eq=False)
class SpeckleModel:
    """`grain_mm` (x, y) sets the band that is correlated.

    `traits` holds the calibration's mean traits at each of the curve's depths, from which tissue
    departs; it is None where the local correction made the calibration's own trial worse.
    """

    grain_mm: tuple[float, float]
    beam: Beam
    curve: Curve
    traits: Floats | None = None
    trust: Trust = field(default_factory=Trust)

    def traits_at(self, depths_mm: Floats) -> Floats | None:
        """The calibration's traits at these depths: (depths, traits)."""
        if self.traits is None:
            return None
        columns = [np.interp(depths_mm, self.curve.depths_mm, trait) for trait in self.traits.T]
        return np.column_stack(columns)
