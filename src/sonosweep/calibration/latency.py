"""Finds how far a tracker's record lags or leads the pictures."""

import numpy as np

from sonosweep.calibration.scan import trend
from sonosweep.core.arrays import Floats
from sonosweep.core.geometry import steps_between, transform_points
from sonosweep.speckle.measurements import PairMeasurements

_CANDIDATES = np.arange(-15, 15.01, 0.1)
_MIN_AGREEMENT, _CLEAR_SD = 0.5, 3.5


def find_delay(measured: PairMeasurements, poses: Floats) -> float:
    """The delay in frames: picture i matches pose i + delay. It is 0 unless the evidence is clear.

    The hand's changes of speed show both in the tracker and in the pictures, as decorrelation and
    as in-plane motion. The delay is the shift at which they agree best.
    """
    centre_mm = np.append(measured.centres_mm.mean(axis=0), 0)
    steps_mm = transform_points(steps_between(poses), [centre_mm])[:, 0] - centre_mm
    track_mm = np.cumsum(np.vstack([np.zeros(3), steps_mm]), axis=0)
    chosen = measured.nearest
    ends = measured.numbers[measured.pairs[chosen]]
    seen = np.column_stack([measured.slides[chosen], np.sqrt(1 - measured.typical[chosen])])
    if len(ends) < 20:
        return 0.0

    def agreement(delay: float) -> float:
        moves_mm = np.column_stack(
            [
                np.diff(np.interp(ends + delay, np.arange(len(poses)), axis))[:, 0]
                for axis in track_mm.T
            ]
        )
        moves_mm[:, 2] = abs(moves_mm[:, 2])
        inside = (ends[:, 0] + delay >= 0) & (ends[:, 1] + delay <= len(poses) - 1)
        if inside.mean() < 0.7:
            return 0.0
        # Unsmoothed, a delay of half a frame would win by averaging the tracker's jitter.
        a, b = (trend(each[inside] - each[inside].mean(axis=0), 1.5) for each in (moves_mm, seen))
        each = (a * b).sum(axis=0) / np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0) + 1e-12)
        return float(np.sqrt(np.average(each.clip(0) ** 2, weights=[1, 1, 2])))

    scores = np.array([agreement(delay) for delay in _CANDIDATES])
    # Fisher's transform gives a correlation one deviation, whatever its size.
    gain = np.arctanh(0.999 * scores.max()) - np.arctanh(0.999 * agreement(0))
    clear = scores.max() > _MIN_AGREEMENT and gain > _CLEAR_SD / np.sqrt(len(ends))
    return round(float(_CANDIDATES[scores.argmax()]), 1) if clear else 0.0
