"""What probes really do: about each axis, a steady rate a millimetre and a random sway.

A motor does not sway at all. A hand sways by more or less, and now and then fans on purpose. The
clip's own evidence weighs these ways of moving. The factor is the Gaussian that leads to the same
mean and variance as their mixture, so a steady turn is believed only when the errors cannot account
for it, and one that the pictures cannot show stays in the uncertainty.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from sonosweep.core.arrays import Bools, Floats, Ints
from sonosweep.tracking.apparent import ApparentMotion
from sonosweep.tracking.factors.band import BandEvidence
from sonosweep.tracking.factors.steps import Steps
from sonosweep.tracking.graph.variables import SharedParameters
from sonosweep.tracking.parameters import PARAMETERS

_LEVELS = np.array([0.01, 0.25, 0.5, 1.0, 2.0, 4.0])  # times the usual sway; the first is a motor's
_LEVEL_CHANCES = np.array([1.0, 0.12, 0.3, 0.4, 0.15, 0.03])
# The courses: one held, which undoes half of the sway's variance; one left to drift; a steady one.
_KEPT_SWAY, _IS_STEADY = np.array([0.5, 1.0, 1.0]), np.array([False, False, True])
_RARE = 0.025  # the chance of a deliberate turn that is no usual way of scanning
_LINEAR_PIVOT = 0.4  # a linear probe slides as it fans, and turns at this share of a pivot's rate


@dataclass(frozen=True)
class Hand:
    """What a hand does about one axis.

    `sway` is its usual random motion after one millimetre of travel. With a chance of
    `steady_chance` it also moves steadily, by about `steady_rate` a millimetre. With
    `hidden_chance` it does so although the pictures show nothing of it. What they do show is off
    by the share `gain_sd`.
    """

    sway: float
    steady_chance: float
    steady_rate: float
    hidden_chance: float = 0.0
    gain_sd: float = 0.0


@dataclass(frozen=True, eq=False)
class MotionPrior:
    """For tilt, yaw, turn and the two slides: the `sway`, and the steady rate's `mean` and `sd`.

    `bias_sd` is the band's steady error that goes with them.
    """

    sway: Floats
    mean: Floats
    sd: Floats
    bias_sd: Floats

    def factor(
        self, nodes: Ints, along_mm: Floats, room_mm: Floats, shared: SharedParameters
    ) -> Steps:
        return Steps(
            nodes=nodes,
            steps=np.outer(along_mm, np.append(self.mean, 0)),
            sd=np.outer(np.sqrt(room_mm), np.append(self.sway, np.inf)),
            shared=shared.take(6),
            modes=np.eye(5, 6)[:, None] * np.outer(self.sd, along_mm)[..., None],
            mapping=np.eye(6),
        )


def usual_hand(travel_mm: float, half_depth_mm: float, motion: ApparentMotion) -> list[Hand]:
    """The fastest turn pivots on the picture's edge. Curved probes are made for that.

    Without a calibration no fan shows. One with a tracker also tells how strongly a fan is sensed.
    """
    model = motion.model
    curved = model.beam.apex_mm is not None
    given = PARAMETERS
    rate = min(given.fan_rad / travel_mm, (1 if curved else _LINEAR_PIVOT) / half_depth_mm)
    chance = max(given.fan_chance * np.exp(-travel_mm / given.fan_travel_mm), _RARE)
    hidden_chance = max(chance, given.curved_fan_chance * (curved and not motion.calibrated))
    gain_sd = given.tilt_gain_sd * (not model.noise.is_tracked_freehand)
    sliding = Hand(given.sway_mm, 1 - _RARE, given.steady_slide)
    return [
        Hand(
            given.sway_rad,
            chance,
            rate,
            hidden_chance,
            gain_sd,
        ),
        Hand(given.yaw_sway_rad, _RARE, rate),
        Hand(given.sway_rad, _RARE, rate),
        sliding,
        sliding,
    ]


def find_motion_prior(
    band: BandEvidence, hands: list[Hand], blocks: Bools, room_mm: Floats
) -> MotionPrior:
    """Weigh the ways of moving by the band's steps, summed over `blocks` of travel."""
    axes = [_Axis(band, n, blocks & band.used[:, n], room_mm, hand) for n, hand in enumerate(hands)]
    # Breathing moves the tissue along the beam, whatever holds the probe.
    odds = np.log(PARAMETERS.motor_chance) + sum(axis.motor_log_odds() for axis in axes[:4])
    return MotionPrior(*np.transpose([axis.gaussian(float(expit(odds))) for axis in axes]))


class _Axis:
    """One axis' evidence. Arrays are indexed [level of sway, size of the band's bias, course]."""

    def __init__(
        self, band: BandEvidence, axis: int, blocks: Bools, room_mm: Floats, hand: Hand
    ) -> None:
        sums, travels_mm = (blocks @ band.steps[:, [axis, 5]]).T
        rooms_mm, errors = blocks @ room_mm + 1e-9, band.errors
        self._hand, self._walk = hand, errors.walk_sd[axis] ** 2
        self._size_mm = travels_mm @ (travels_mm / rooms_mm) + 1e-9
        self._rate = sums @ (travels_mm / rooms_mm) / self._size_mm
        self._sways = (_LEVELS[:, None, None] * hand.sway) ** 2
        biases = errors.bias_sd[axis] ** 2 + np.array([[0], [errors.wild_sd[axis] ** 2]])
        self._noises = self._walk / self._size_mm + biases  # the variances of the measured rate
        self._priors = self._sways * _KEPT_SWAY / self._size_mm  # and of the true one
        self._priors[1:] += _IS_STEADY * hand.steady_rate**2

        chances = np.where(_IS_STEADY, hand.steady_chance, (1 - hand.steady_chance) / 2)
        chances = np.outer([1 - PARAMETERS.wild_chance, PARAMETERS.wild_chance], chances)
        squares = (sums - self._rate * travels_mm) ** 2 @ (1 / rooms_mm)
        spread, total = self._sways + self._walk, self._priors + self._noises
        costs = squares / spread + (len(blocks) - 1) * np.log(spread)
        costs = costs + self._rate**2 / total + np.log(total)
        self._scores = np.log(_LEVEL_CHANCES[:, None, None] * chances) - costs / 2

    def motor_log_odds(self) -> float:
        """Only a measurement that would have shown a hand's sway can vouch for a motor."""
        by_level = np.logaddexp.reduce(self._scores.reshape(len(_LEVELS), -1), axis=1)
        odds = float(by_level[0] - np.logaddexp.reduce(by_level[1:]))
        return odds if self._walk < (self._hand.sway / 3) ** 2 else min(odds, 0)

    def gaussian(self, motor_chance: float) -> tuple[float, float, float, float]:
        """The sway, the steady rate's mean and deviation, and the deviation of the band's bias."""
        by_motor, by_hand = softmax(self._scores[:1]), softmax(self._scores[1:])
        weights = np.concatenate([motor_chance * by_motor, (1 - motor_chance) * by_hand])
        evened = weights / (self._sways + self._walk)
        sway = float((evened * self._sways).sum() / evened.sum())  # keeps the mean Wiener gain

        gains = self._priors / (self._priors + self._noises)
        gain = min(float((weights * gains).sum()), 1 - 1e-9)
        variance = (weights * (gains * self._noises + (gains - gain) ** 2 * self._rate**2)).sum()
        variance += (self._hand.gain_sd * gain * self._rate) ** 2
        hidden_chance = self._hand.hidden_chance * (1 - motor_chance * (1 - _RARE))
        unseen = weights[..., ~_IS_STEADY].sum() * hidden_chance
        variance = max(variance, unseen * self._hand.steady_rate**2)
        # No prior leaves more variance than the measurement has, so that may have to grow.
        noise = max(self._noises.min(), variance / max(gain, 0.5))
        prior = max(variance * noise / (noise - variance + 1e-30), sway / self._size_mm + 1e-14)
        reached = prior / (prior + noise)
        return (
            sway**0.5,
            self._rate * (gain - reached) / (1 - reached),
            max(prior - sway / self._size_mm, 0) ** 0.5,
            max(noise - self._walk / self._size_mm, 0) ** 0.5,
        )
