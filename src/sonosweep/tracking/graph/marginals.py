"""The posterior covariance of the poses, as a few modes."""

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.tracking.graph.solver import Solution

_MAX_MODES = 48
_KEPT_VARIANCE = 0.9999


def shared_modes(solution: Solution, places: Ints) -> Floats:
    """The nodes' errors, were these shared parameters truly one prior deviation from zero."""
    picks = np.eye(len(solution.state.shared))[:, places]
    no_nodes = np.zeros((6 * (len(solution.state.nodes) - 1), len(places)))
    columns = solution.equations.solve(no_nodes, picks)[0]
    return np.pad(columns.T.reshape(len(places), -1, 6), ((0, 0), (1, 0), (0, 0)))


def error_modes(solution: Solution, knots: Ints, reach_mm: float) -> Floats:
    """Independent errors of one deviation each, (modes, nodes, 6), as twists on the right.

    Their sum has the exact covariance C at the `knots`, and between them what the knots explain:
    the modes are C[:, k] C[k, k]^(-1/2), Nystrom's approximation. `reach_mm` turns radians into
    millimetres, so that the smallest modes can be dropped.
    """
    count = len(solution.state.nodes)
    places = (6 * (knots[knots > 0, None] - 1) + np.arange(6)).ravel()
    as_mm = np.tile([reach_mm] * 3 + [1.0] * 3, count - 1)
    picks = np.zeros((len(as_mm), len(places)), order="F")
    picks[places, np.arange(len(places))] = as_mm[places]
    no_shared = np.zeros((len(solution.state.shared), len(places)))
    columns = solution.equations.solve(picks, no_shared)[0] * as_mm[:, None]
    variances, axes = np.linalg.eigh(columns[places])
    kept = np.flatnonzero(np.cumsum(variances) > (1 - _KEPT_VARIANCE) * variances.sum())
    kept = kept[::-1][:_MAX_MODES]
    modes = columns @ (axes[:, kept] / np.sqrt(variances[kept])) / as_mm[:, None]
    return np.pad(modes.T.reshape(len(kept), -1, 6), ((0, 0), (1, 0), (0, 0)))
