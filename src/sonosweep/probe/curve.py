"""How correlation falls with elevational distance, as a smooth function of depth."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError

FAINT = 0.15  # the correlation at which a curve's range ends
_SAFE_STEP = 0.8


def require(holds: bool, rule: str) -> None:
    """Refuse a part of a calibration that breaks a rule, as a damaged file's may."""
    if not holds:
        raise InputError(f"The calibration is not valid: {rule}.")


@dataclass(frozen=True, kw_only=True, eq=False)
class DecorrelationCurve:
    """`correlation = ceiling * (floor + (1 - floor) * f)`, where
    `f = (1 + tail * (distance / width_mm) ** power) ** (-1 / tail)`.

    With power 2 and no tail that is a Gaussian; log compression sharpens its top, side lobes and
    tissue give it a tail, noise keeps the ceiling below 1, and what never changes makes a
    floor. Each is given at `depths_mm`, along the beam, and is linear in between.
    """

    depths_mm: Floats
    width_mm: Floats
    power: Floats
    tail: Floats
    ceiling: Floats
    floor: Floats

    def __post_init__(self) -> None:
        parts = (self.width_mm, self.power, self.tail, self.ceiling)
        require(
            self.depths_mm.ndim == 1
            and all(part.shape == self.depths_mm.shape for part in (*parts, self.floor))
            and bool((np.diff(self.depths_mm) > 0).all() and (np.array(parts) > 0).all())
            and bool((abs(self.floor) < 1).all() and (self.ceiling <= 1).all()),
            "a curve needs a positive width, power, tail and ceiling at each of some rising depths",
        )

    def correlation(self, distance_mm: ArrayLike, depth_mm: ArrayLike) -> Floats:
        """The expected correlation; the arguments broadcast."""
        width_mm, power, tail, ceiling, floor = self.at(depth_mm)
        falling = (1 + tail * (np.abs(distance_mm) / width_mm) ** power) ** (-1 / tail)
        return np.asarray(ceiling * (floor + (1 - floor) * falling))

    def distance_mm(self, correlation: ArrayLike, depth_mm: ArrayLike) -> Floats:
        """The distance at which this correlation is expected."""
        ceiling, floor = self.at(depth_mm)[3:]
        return self.fallen_mm((np.divide(correlation, ceiling) - floor) / (1 - floor), depth_mm)

    def fallen_mm(self, share: ArrayLike, depth_mm: ArrayLike) -> Floats:
        """The distance at which f has fallen to this share."""
        width_mm, power, tail = self.at(depth_mm)[:3]
        return np.asarray(width_mm * ((np.clip(share, 0.02, 1) ** -tail - 1) / tail) ** (1 / power))

    def half_width_mm(self, depth_mm: Floats) -> Floats:
        """The distance at which the correlation has halved."""
        return self.fallen_mm(0.5, depth_mm)

    def range_mm(self) -> tuple[float, float]:
        """The distances between which a pair of frames says much about how far apart it is.

        A long tail is anatomy's, and does not lengthen the range.
        """
        return self._range_mm

    @cached_property
    def _range_mm(self) -> tuple[float, float]:
        near = self.fallen_mm(1 - (1 - self.ceiling).clip(0.02, 0.1), self.depths_mm)
        far = np.minimum(
            self.fallen_mm(FAINT, self.depths_mm), 3 * self.half_width_mm(self.depths_mm)
        )
        return float(np.median(near)), float(np.median(far))

    def safe_step_mm(self) -> float:
        """The step at which, at three depths in four, the correlation is still well over a half.

        Up to there the speckle sets the distance, and a clip can tell its noise from its speed.
        """
        return _SAFE_STEP * float(np.quantile(self.half_width_mm(self.depths_mm), 0.25))

    def scaled(self, factor: float | Floats) -> "DecorrelationCurve":
        """The same curve with its distances multiplied, by one factor or one a depth."""
        return replace(self, width_mm=self.width_mm * factor)

    def at(self, depth_mm: ArrayLike) -> list[Floats]:
        """The width, power, tail, ceiling and floor."""
        parts = (self.width_mm, self.power, self.tail, self.ceiling, self.floor)
        return [np.interp(np.asarray(depth_mm, float), self.depths_mm, part) for part in parts]


def unit_curve() -> DecorrelationCurve:
    """A typical shape, one millimetre wide, from which to start without a calibration."""
    one = np.ones(1)
    return DecorrelationCurve(
        depths_mm=0 * one,
        width_mm=one,
        power=1.8 * one,
        tail=0.4 * one,
        ceiling=0.99 * one,
        floor=0 * one,
    )


def decorrelation(correlation: ArrayLike) -> Floats:
    """The square root of 1 - correlation, which grows nearly in proportion to distance."""
    return np.asarray(np.sqrt(np.maximum(1 - np.asarray(correlation), 1e-4)))
