"""Gauss-Newton over the nodes' sparse system, with the shared parameters by Schur complement."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import splu

from sonosweep.core.arrays import Floats, Ints
from sonosweep.tracking.graph.factor import Factor, Linearization
from sonosweep.tracking.graph.variables import State

_SETTLED_SD = 0.02  # the RMS change of the unknowns, in their own deviations


class NormalEquations:
    """The factors' information at a state, factored. The first node is held: it is the world."""

    def __init__(self, factors: Sequence[Factor], state: State) -> None:
        width, count = state.width, len(state.shared)
        parts, nodes = [factor.linearize(state) for factor in factors], len(state.nodes)
        self._held = width
        gradient, coupling = np.zeros(nodes * width), np.zeros((nodes, width, count))
        shared_information, self.shared_gradient = np.eye(count), state.shared.copy()
        for part in parts:
            places = (width * part.keys[..., None] + np.arange(width)).ravel()
            gradient += np.bincount(places, part.gradient.ravel(), gradient.size)
            if len(part.shared):
                terms = part.coupling.reshape(part.keys.size, width, len(part.shared))
                coupling[..., part.shared] += _summed(part.keys.ravel(), terms, nodes)
                shared_information[np.ix_(part.shared, part.shared)] += part.shared_information
                self.shared_gradient[part.shared] += part.shared_gradient
        self.gradient = gradient[width:]
        self._coupling = coupling[1:].reshape(len(self.gradient), count)
        self._factors = splu(
            _information(parts, nodes, width),
            "MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            panel_size=1,  # the matrix is nearly banded, so wider panels only cost their setting up
            options={"SymmetricMode": True},
        )
        self._response = self._factors.solve(self._coupling)
        self._schur = cho_factor(shared_information - self._coupling.T @ self._response)

    def solve(self, by_node: Floats, by_shared: Floats) -> tuple[Floats, Floats]:
        """The inverse of the information times right-hand sides, without the first node's rows."""
        nodes = self._factors.solve(by_node)
        shared = cho_solve(self._schur, by_shared - self._coupling.T @ nodes)
        return nodes - self._response @ shared, shared

    def sd_through_shared(self, by_node: Floats) -> Floats:
        """For each column's sum over the nodes, the deviation that the shared parameters cause."""
        slopes = self._response.T @ by_node
        return np.asarray(np.sqrt((slopes * cho_solve(self._schur, slopes)).sum(axis=0)))

    def step(self) -> tuple[Floats, Floats, float]:
        """The changes of the nodes and of the shared parameters, and their RMS in deviations."""
        nodes, shared = self.solve(-self.gradient, -self.shared_gradient)
        gain = -(nodes @ self.gradient + shared @ self.shared_gradient)
        size = float(np.sqrt(abs(gain) / (len(nodes) + len(shared))))
        return np.concatenate([np.zeros(self._held), nodes]), shared, size


def _information(parts: Sequence[Linearization], nodes: int, width: int) -> sparse.csc_array:
    """That of all the nodes but the first, summed in blocks of one node by another."""
    places, terms = [], []
    for part in parts:
        count, each = part.keys.shape
        places.append((part.keys[:, :, None] * nodes + part.keys[:, None]).ravel())
        blocks = part.information.reshape(count, each, width, each, width).swapaxes(2, 3)
        terms.append(blocks.reshape(-1, width, width))
    distinct, which = np.unique(np.concatenate(places), return_inverse=True)
    rows, cols = np.divmod(distinct, nodes)
    free = (rows > 0) & (cols > 0)
    sums = _summed(which, np.concatenate(terms), len(distinct))[free]
    starts, size = np.searchsorted(rows[free], np.arange(1, nodes + 1)), (nodes - 1) * width
    return sparse.bsr_array((sums, cols[free] - 1, starts), (size, size)).tocsr().T


def _summed(places: Ints, terms: Floats, count: int) -> Floats:
    """The sum of the matrices (terms, rows, cols) that fall on each of `count` places."""
    gather = sparse.csc_array(
        (np.ones(len(places)), places, np.arange(len(places) + 1)), (count, len(places))
    )
    _, rows, cols = terms.shape
    return np.asarray(gather @ terms.reshape(-1, rows * cols)).reshape(count, rows, cols)


@dataclass(frozen=True, eq=False)
class Solution:
    """The estimate, the equations of its last round, and whether that round changed nothing."""

    state: State
    equations: NormalEquations
    converged: bool
    rounds: int


def solve(
    factors: Sequence[Factor],
    state: State,
    max_rounds: int = 20,
    limited: Callable[[Floats, Floats], tuple[Floats, Floats]] | None = None,
    settled_sd: float = _SETTLED_SD,
) -> Solution:
    """Iterate from `state`. `limited` may shorten a round's changes to where they are linear."""
    for rounds in range(1, max_rounds + 1):  # noqa: B007
        equations = NormalEquations(factors, state)
        nodes, shared, size = equations.step()
        state = state.moved(*(limited(nodes, shared) if limited else (nodes, shared)))
        if size < settled_sd:
            break
    return Solution(state, equations, size < settled_sd, rounds)
