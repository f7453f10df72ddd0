"""Pieces of tissue that two views both show."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.geometry import point_jacobian
from sonosweep.tracking.graph.factor import Linearization, Residuals
from sonosweep.tracking.graph.variables import State
from sonosweep.tracking.parameters import PARAMETERS

# The shared parameters: the first view's strain along x, and the second's along x and y. Those along
# x can hardly be told from the other view's length, so the fit gets little of their true freedom.
STRAIN_SD = np.array([0.003, 0.003, PARAMETERS.view_strain_sd])
STRAINS = len(STRAIN_SD)
REFLECTION = np.diag([1.0, 1.0, -1.0, 1.0])


@dataclass(frozen=True, kw_only=True, eq=False)
class Meeting:
    """Two views in a graph. The second one's nodes lie in the mirror image of the first's world if
    it `is_reflected`, so that every sweep can travel towards its own +z."""

    is_reflected: bool
    shared: Ints

    def poses(self, state: State, first: Ints, second: Ints) -> tuple[Floats, Floats]:
        """From these nodes' frames to where the tissue that they show would rest."""
        first_x, second_x, second_y = 1 + STRAIN_SD * state.shared[self.shared]
        placed = REFLECTION @ state.nodes[second] if self.is_reflected else state.nodes[second]
        return state.nodes[first] * [first_x, 1, 1, 1], placed * [second_x, second_y, 1, 1]


@dataclass(frozen=True, kw_only=True, eq=False)
class ViewMatch:
    """`roots @ (a point of the second node, in the first's space) - targets` for each of `pairs`.

    `points_mm` are (x, y, 0, 1), and `roots`, (pairs, 3, 3), those of each match's information.
    """

    meeting: Meeting
    pairs: Ints
    points_mm: Floats
    roots: Floats
    targets: Floats

    def linearize(self, state: State) -> Linearization:
        keys, groups = np.unique(self.pairs, axis=0, return_inverse=True)
        first, second = self.meeting.poses(state, *keys.T)
        between = (np.linalg.inv(first) @ second)[groups, :3]
        landed_mm, turns = (between @ self.points_mm[..., None])[..., 0], between[..., :3]
        by_nodes = [-point_jacobian(landed_mm), turns @ point_jacobian(self.points_mm[:, :3])]
        by_strains = np.dstack(
            [-landed_mm * [1, 0, 0], (turns * self.points_mm[:, None, :3])[..., :2]]
        )
        each = Residuals(
            keys=self.pairs,
            values=(self.roots @ landed_mm[..., None])[..., 0] - self.targets,
            by_nodes=np.stack([self.roots @ part for part in by_nodes], axis=1),
            shared=self.meeting.shared,
            by_shared=self.roots @ by_strains * STRAIN_SD,
        ).linearization()
        order = np.argsort(groups)
        starts = np.searchsorted(groups[order], np.arange(len(keys)))
        information, gradient, coupling = (
            np.add.reduceat(part[order], starts)
            for part in (each.information, each.gradient, each.coupling)
        )
        return replace(
            each, keys=keys, information=information, gradient=gradient, coupling=coupling
        )
