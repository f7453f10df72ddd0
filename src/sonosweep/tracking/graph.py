"""Least squares over a chain of nodes that pairs and a smooth hand tie together."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from sonosweep.core.arrays import Floats, Ints


class Graph:
    """Unknowns of `width` numbers a node, of which the first node's are held at zero.

    `bend` is, for each number, the deviation expected of the change from one step to the next.
    """

    def __init__(self, pairs: Ints, count: int, bend: Floats) -> None:
        self._width = len(bend)
        chain = sparse.eye_array(count, format="csr")
        across = chain[pairs[:, 1]] - chain[pairs[:, 0]]
        self._across = sparse.kron(across[:, 1:], sparse.eye_array(self._width), format="csr")
        steps = (chain[1:] - chain[:-1])[:, 1:]
        changes = steps[1:] - steps[:-1]
        smooth = changes.T @ changes + 1e-4 * steps.T @ steps
        self._prior = sparse.kron(smooth, sparse.diags_array(bend**-2.0), format="csr")

    def gather(self, by_pair: Floats) -> Floats:
        """Sum what each pair asks of its two nodes: (pairs, width, ...) -> (unknowns, ...)."""
        return np.asarray(self._across.T @ by_pair.reshape(-1, *by_pair.shape[2:]))

    def prior_pull(self, positions: Floats) -> Floats:
        """What the smooth hand asks of the unknowns, at these positions (nodes, width)."""
        return np.asarray(-self._prior @ positions[1:].ravel())

    def solver(self, blocks: Floats) -> Callable[[Floats], Floats]:
        """Factor the normal equations, given each pair's information (pairs, width, width)."""
        places = np.arange(len(blocks) + 1)
        weights = sparse.bsr_array(
            (blocks, places[:-1], places), shape=(len(blocks) * self._width,) * 2
        )
        normal = (self._across.T @ weights.tocsr() @ self._across + self._prior).tocsc()
        factors = splu(
            normal, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
        return factors.solve  # type: ignore[no-any-return]

    def positions(self, unknowns: Floats) -> Floats:
        """The unknowns as (nodes, width), with the first node's zeros."""
        return np.concatenate([np.zeros(self._width), unknowns]).reshape(-1, self._width)
