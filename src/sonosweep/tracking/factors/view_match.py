"""Pieces of tissue that two views both show."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.geometry import point_jacobian
from sonosweep.tracking.graph.factor import Linearization, Residuals
from sonosweep.tracking.graph.variables import State

STRAINS = 3  # shared parameters: the first view's along x, and the second's along x and y
REFLECTION = np.diag([1.0, 1.0, -1.0, 1.0])


@dataclass(frozen=True, kw_only=True, eq=False)
class Meeting:
    """Two views in a graph. The second one's nodes lie in the mirror image of the first's world if
    it `is_reflected`, so that every sweep can travel towards its own +z."""

    is_reflected: bool
    shared: Ints
    strain_sd: Floats

    def poses(self, state: State, first: Ints, second: Ints) -> tuple[Floats, Floats]:
        """From these nodes' frames to where the tissue that they show would rest."""
        first_x, second_x, second_y = 1 + self.strain_sd * state.shared[self.shared]
        placed = REFLECTION @ state.nodes[second] if self.is_reflected else state.nodes[second]
        return state.nodes[first] * [first_x, 1, 1, 1], placed * [second_x, second_y, 1, 1]


@dataclass(frozen=True, kw_only=True, eq=False)
class ViewMatch:
    """`roots @ (where a point of the second view lands in the first) - targets` for many points.

    Each row of `nodes` is two neighbouring frames of the first view and the point's own. It lands
    at a blend of its places in the two, by `shares`, so that a match says nothing of how far apart
    they are. `points_mm` are (x, y, 0, 1), and `roots`, (points, 3, 3), those of the information.
    """

    meeting: Meeting
    nodes: Ints
    shares: Floats
    points_mm: Floats
    roots: Floats
    targets: Floats

    def linearize(self, state: State) -> Linearization:
        keys, groups = np.unique(self.nodes, axis=0, return_inverse=True)
        first, second = self.meeting.poses(state, keys[:, :2], keys[:, 2:])
        between = (np.linalg.inv(first) @ second)[groups, :, :3] * self.shares[..., None, None]
        parts_mm = (between @ self.points_mm[:, None, :, None])[..., 0]
        landed_mm, turns = parts_mm.sum(axis=1), between[..., :3].sum(axis=1)
        by_first = -point_jacobian(parts_mm)
        by_first[..., 3:] *= self.shares[..., None, None]
        by_second = turns @ point_jacobian(self.points_mm[:, :3])
        by_strains = np.dstack(
            [-landed_mm * [1, 0, 0], turns[..., :2] * self.points_mm[:, None, :2]]
        )
        each = Residuals(
            keys=self.nodes,
            values=(self.roots @ landed_mm[..., None])[..., 0] - self.targets,
            by_nodes=self.roots[:, None] @ np.concatenate([by_first, by_second[:, None]], axis=1),
            shared=self.meeting.shared,
            by_shared=self.roots @ by_strains * self.meeting.strain_sd,
        ).linearization()
        summing = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        information, gradient, coupling = (
            (summing @ part.reshape(len(groups), -1)).reshape(-1, *part.shape[1:])
            for part in (each.information, each.gradient, each.coupling)
        )
        return replace(
            each, keys=keys, information=information, gradient=gradient, coupling=coupling
        )
