"""A guess at the steps that were not measured."""

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.runs import runs
from sonosweep.core.status import FrameStatus
from sonosweep.speckle.measurements import PairMeasurements

_NEIGHBOURS = 10  # measured steps on either side of a gap that tell the speed


def bridged(
    steps_mm: Floats, measured: PairMeasurements, lapses: Floats, range_mm: tuple[float, float]
) -> tuple[Floats, Floats]:
    """The steps with their gaps filled, and the deviation of each guess (infinite elsewhere).

    A gap gets its neighbours' speed over its `lapses` of time, or more if the probe went too fast.
    """
    near_mm, far_mm = range_mm
    known = np.flatnonzero(measured.linked)
    fast = np.array(measured.status[1:]) == FrameStatus.TOO_FAST
    filled_mm, sd_mm = steps_mm.copy(), np.full(len(steps_mm), np.inf)
    for start, stop in runs(~measured.linked):
        at, gap, count = np.searchsorted(known, start), slice(start, stop), stop - start
        near = known[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]
        speed = steps_mm[near].sum() / (lapses[near].sum() + 1e-12)
        # A hand gathers speed, so the longer it stays out of range the faster it is likely to go.
        beyond_mm = min(1.3 + 0.3 * count, 2.5) * far_mm
        sizes_mm = np.maximum(abs(speed) * lapses[gap], fast[gap] * beyond_mm)
        filled_mm[gap] = np.copysign(sizes_mm, speed)
        sd_mm[gap] = 0.8 * np.maximum(sizes_mm, near_mm) * np.sqrt(count)  # they err together
    return filled_mm, sd_mm
