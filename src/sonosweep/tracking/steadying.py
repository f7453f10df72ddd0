"""Weighs the measured turns and slides of the probe against what probes really do.

A motor does not sway at all; a hand sways, by more or less, and now and then fans on purpose. The
evidence has a random error and a steady one, and a steady error curls a long sweep. Each way of
moving is a spectrum along the path. The result is the mean of their Wiener filters, each weighted by
how well it explains the evidence, so a steady turn is believed only when tissue cannot account for it.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.fft import dct, idct
from scipy.special import expit, logsumexp, softmax

from sonosweep.core.arrays import Floats

# A hand's typical sway after one millimetre of travel; it grows as the travel's square root.
SWAY_RAD, SWAY_MM = np.radians(0.35), 0.2
_LEVELS = {0.25: 0.1, 0.5: 0.25, 1.0: 0.35, 2.0: 0.2, 4.0: 0.1}  # times the typical: probability
_SMOOTH_MM = {0.3: 0.3, 1.5: 0.7}
_FAN_SMOOTH_MM = 30.0
_MOTOR_LOG_ODDS = -3.0
_MOTOR_LEVEL = 0.01
_MOST_TELLING = (
    20  # waves' worth of evidence; the errors' own size is not known well enough for more
)
_SHARED_WAVES = 3


@dataclass(frozen=True)
class Axis:
    """One axis' measured steps, their errors, and what a hand does about it.

    `bias` is a millimetre of travel, `wander` and `sway` after one millimetre. `fan_rate` is the
    size, a millimetre, of a deliberate steady motion, `fan_most`
    its size over a whole sweep, and `fan_chance` its probability.
    """

    steps: Floats
    bias: float
    wander: float
    sway: float
    fan_rate: float
    fan_most: float
    fan_chance: float


@dataclass(frozen=True)
class Steadied:
    """The estimated steps, the variance that each adds, and shared errors (modes, steps)."""

    steps: Floats
    variances: Floats
    modes: Floats


def steady(axes: list[Axis], travel_mm: Floats, detail_mm: float) -> list[Steadied]:
    """Estimate the true steps of each axis. Errors are independent beyond `detail_mm` of travel."""
    # A hand sways in a pause too, so a pause takes up some room.
    room_mm = np.maximum(travel_mm, 0.3 * np.average(travel_mm + 1e-6, weights=travel_mm + 1e-6))
    along_mm = np.concatenate([[0], np.cumsum(room_mm)])
    total_mm, count = along_mm[-1], 2 * len(travel_mm)
    grid_mm = np.linspace(0, total_mm, count + 1)
    frequency = np.pi * np.arange(count) / total_mm
    telling = frequency <= np.pi / detail_mm

    def to_waves(steps: Floats) -> Floats:
        on_grid = np.diff(np.interp(grid_mm, along_mm, np.concatenate([[0], np.cumsum(steps)])))
        return np.asarray(dct(on_grid, norm="ortho") * np.sqrt(count / total_mm))

    def to_steps(waves: Floats) -> Floats:
        on_grid = idct(waves, norm="ortho") * np.sqrt(total_mm / count)
        return np.diff(np.interp(along_mm, grid_mm, np.concatenate([[0], np.cumsum(on_grid)])))

    weighed, motor_odds = [], _MOTOR_LOG_ODDS
    for axis in axes:
        waves, (spectra, chances) = to_waves(axis.steps), _ways_of_moving(axis, frequency, total_mm)
        noise = axis.wander**2 + 1e-14 + axis.bias**2 * total_mm * (frequency == 0)
        spread = (spectra + noise)[:, telling]
        misfits = (waves[telling] ** 2 / spread + np.log(spread)).sum(axis=1) / 2
        scores = np.log(chances) - misfits * min(1, _MOST_TELLING / telling.sum())
        weighed.append((waves, spectra / (spectra + noise), noise, scores))
        # Only a measurement that would have shown a hand's sway can vouch for a motor.
        vouching = scores[0] - logsumexp(scores[1:])
        motor_odds += vouching if axis.wander < axis.sway / 4 else min(vouching, 0)
    motor = expit(motor_odds)

    results = []
    for axis, (waves, gains, noise, scores) in zip(axes, weighed, strict=True):
        weights = np.concatenate([[motor], (1 - motor) * softmax(scores[1:])])
        gain = weights @ gains
        variance = gain * noise + weights @ (gains - gain) ** 2 * waves**2
        rest = variance[_SHARED_WAVES:][:12].mean() if count > _SHARED_WAVES else 0.0
        shared = np.sqrt((variance - rest).clip(0))[:_SHARED_WAVES, None] * np.eye(
            min(_SHARED_WAVES, count), count
        )
        steps = (
            axis.steps - to_steps((1 - gain) * waves) if gain[-1] > 0.5 else to_steps(gain * waves)
        )
        results.append(
            Steadied(steps, rest * room_mm, np.array([to_steps(each) for each in shared]))
        )
    return results


def _ways_of_moving(axis: Axis, frequency: Floats, total_mm: float) -> tuple[Floats, Floats]:
    """The spectrum of each way, (ways, waves), and its probability. The first way is a motor's."""
    power = min(axis.fan_rate**2 * min(total_mm, _FAN_SMOOTH_MM), axis.fan_most**2 / total_mm)
    fan = power / (1 + (frequency * _FAN_SMOOTH_MM) ** 2)
    spectra, chances = [np.full(len(frequency), (_MOTOR_LEVEL * axis.sway) ** 2)], [1.0]
    for level, smooth_mm, fanning in product(_LEVELS, _SMOOTH_MM, (False, True)):
        spectra.append(
            (level * axis.sway) ** 2 / (1 + (frequency * smooth_mm) ** 2) + fanning * fan
        )
        chances.append(
            _LEVELS[level]
            * _SMOOTH_MM[smooth_mm]
            * (axis.fan_chance if fanning else 1 - axis.fan_chance)
        )
    return np.array(spectra), np.array(chances)
