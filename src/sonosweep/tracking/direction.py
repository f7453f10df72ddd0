"""A first estimate of the elevation steps, and where the probe turned back."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.kernels import kernel
from sonosweep.speckle.measurements import MEASURABLE, Measurements

_MEMORY = 6  # steps whose signs are weighed together
# Costs are in squared deviations of one pair.
_TURN_COST, _LASTING_TURN_COST, _PAIR_COST_CAP = 10.0, 20.0, 9.0
_SHORT_WAY_KEYS = 12
_LEAST_RELATIVE_SD = 0.07


@dataclass(frozen=True, eq=False)
class Course:
    """The nodes' places along one axis, and each step's doubt: whether it may point the other way."""

    positions_mm: Floats
    doubtful: Floats


def find_course(measured: Measurements, distances_mm: Floats, floor_mm: float) -> Course:
    """Place the nodes, given each pair's distance without its sign.

    The probe turned back where frames on either side lie closer together than their steps add up
    to. `floor_mm` is the least distance that can be told from none.
    """
    older, newer = measured.pairs.T
    to_key_mm = np.zeros(len(measured))
    to_key_mm[newer[measured.nearest]] = distances_mm[measured.nearest]
    rank = (np.cumsum(measured.keys) - 1).clip(0)
    lags = rank[newer] - rank[older]
    weighed = measured.keys[newer] & (lags > 1) & (lags <= _MEMORY)
    steps_mm = to_key_mm[measured.keys]
    travels_mm = np.cumsum(steps_mm)[rank[newer]] - np.cumsum(steps_mm)[rank[older]]
    # A pair that is too far apart to measure agrees with going straight on.
    straight_mm = np.where(measured.typical > MEASURABLE, distances_mm, travels_mm)

    # Real distances add up only roughly. Most of a sweep goes straight on, and shows how roughly.
    spans_mm, relative_sd = np.full((len(steps_mm), _MEMORY + 1), np.nan), np.ones(_MEMORY + 1)
    for lag in np.unique(lags[weighed]):
        these = weighed & (lags == lag)
        ratios = straight_mm[these] / (travels_mm[these] + 1e-9)
        usual = np.clip(np.median(ratios), 0.6, 1) if len(ratios) > 2 * _MEMORY else 1
        spans_mm[rank[newer[these]], lag] = straight_mm[these] / usual
        relative_sd[lag] = np.clip(3 * np.median(abs(ratios / usual - 1)), _LEAST_RELATIVE_SD, 0.4)

    signs, sure = (
        _best_signs(steps_mm, spans_mm, relative_sd, floor_mm / 2, cost)
        for cost in (_TURN_COST, _LASTING_TURN_COST)
    )
    # A short way back costs little if it is wrong. A long one folds the sweep, and needs more proof.
    differ = signs != sure
    edges = np.flatnonzero(np.diff(differ, prepend=False, append=False))
    doubtful = np.zeros(len(signs))
    for start, stop in edges.reshape(-1, 2):
        if stop - start > _SHORT_WAY_KEYS:
            signs[start:stop], doubtful[start:stop] = sure[start:stop], 1

    # A node between two keys moves the way that the next key does.
    onward = np.append(signs[1:], signs[-1])[rank]
    positions_mm = np.cumsum(signs * steps_mm)[rank] + ~measured.keys * onward * to_key_mm
    return Course(positions_mm, doubtful[rank[1:]])


@kernel
def _best_signs(
    steps_mm: Floats, spans_mm: Floats, relative_sd: Floats, floor_mm: float, turn_cost: float
) -> Ints:
    """Viterbi's algorithm. A state's bits are the signs of the last steps, the newest lowest."""
    states = 2**_MEMORY
    costs = np.full(states, np.inf)
    costs[0] = 0.0
    came_from = np.zeros((len(steps_mm), states), np.int64)
    for key in range(1, len(steps_mm)):
        before, costs = costs, np.empty(states)
        for state in range(states):
            source = state // 2
            if before[source + states // 2] < before[source]:
                source += states // 2
            cost = before[source] + (turn_cost if (state ^ state >> 1) & 1 else 0.0)
            net = travel = 0.0
            for lag in range(1, min(_MEMORY, key) + 1):
                step = steps_mm[key - lag + 1]
                net += -step if state >> (lag - 1) & 1 else step
                travel += step
                if not np.isnan(spans_mm[key, lag]):
                    miss = (abs(net) - spans_mm[key, lag]) / (relative_sd[lag] * travel + floor_mm)
                    cost += min(miss * miss, _PAIR_COST_CAP)
            costs[state], came_from[key, state] = cost, source
    signs, state = np.ones(len(steps_mm), np.int64), int(costs.argmin())
    for key in range(len(steps_mm) - 1, 0, -1):
        signs[key] = -1 if state & 1 else 1
        state = came_from[key, state]
    return signs
