"""A first estimate of the elevation steps, and where the probe turned back."""

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.kernels import kernel
from sonosweep.speckle.measurements import MEASURABLE, Measurements

_MEMORY = 4  # steps whose signs are weighed together
_TURN_COST = 12.0  # in squared deviations of one pair
_PAIR_COST_CAP = 9.0
_RELATIVE_SD = 0.2  # real distances add up only roughly


def first_positions_mm(measured: Measurements, distances_mm: Floats, floor_mm: float) -> Floats:
    """Place the nodes along one axis, given each pair's distance without its sign.

    The probe turned back where frames on either side lie closer together than their steps add up
    to. `floor_mm` is the least distance that can be told from none.
    """
    older, newer = measured.pairs.T
    to_key_mm = np.zeros(len(measured))
    to_key_mm[newer[measured.nearest]] = distances_mm[measured.nearest]

    rank = np.cumsum(measured.keys) - 1
    lags = rank[newer] - rank[older]
    weighed = measured.keys[newer] & (lags <= _MEMORY) & (measured.typical > MEASURABLE)
    spans_mm = np.full((rank[-1] + 1, _MEMORY + 1), np.nan)
    spans_mm[rank[newer[weighed]], lags[weighed]] = distances_mm[weighed]
    steps_mm = to_key_mm[measured.keys]
    signs = _best_signs(steps_mm, spans_mm, floor_mm)

    # A node between two keys moves the way that the next key does.
    positions_mm = np.cumsum(signs * steps_mm)[rank.clip(0)]
    onward = np.append(signs[1:], signs[-1])[rank.clip(0)]
    return np.asarray(positions_mm + np.where(measured.keys, 0, onward * to_key_mm))


@kernel
def _best_signs(steps_mm: Floats, spans_mm: Floats, floor_mm: float) -> Ints:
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
            cost = before[source] + (_TURN_COST if (state ^ state >> 1) & 1 else 0.0)
            net = travel = 0.0
            for lag in range(1, min(_MEMORY, key) + 1):
                step = steps_mm[key - lag + 1]
                net += -step if state >> (lag - 1) & 1 else step
                travel += step
                if not np.isnan(spans_mm[key, lag]):
                    miss = (abs(net) - spans_mm[key, lag]) / (_RELATIVE_SD * travel + floor_mm)
                    cost += min(miss * miss, _PAIR_COST_CAP)
            costs[state], came_from[key, state] = cost, source
    signs, state = np.ones(len(steps_mm), np.int64), int(costs.argmin())
    for key in range(len(steps_mm) - 1, 0, -1):
        signs[key] = -1 if state & 1 else 1
        state = came_from[key, state]
    return signs
