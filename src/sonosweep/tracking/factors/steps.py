"""Evidence on each step's twist, with errors of its own and errors that all the steps share."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.geometry import ALONG_Z
from sonosweep.tracking.factors.relative_pose import Scale
from sonosweep.tracking.graph.factor import ResidualFactor, Residuals
from sonosweep.tracking.graph.variables import State, successive


@dataclass(frozen=True, kw_only=True, eq=False)
class Steps(ResidualFactor):
    """`(exp(-scale_sd a0) mapping @ twist - steps - sum(a_k modes_k)) / sd` along the `nodes`.

    `steps` and `sd` are (nodes - 1, 6), with an infinite `sd` where nothing is known. The a are
    the parameters at `shared`: the scale's, and one for each of `modes`, (modes, nodes - 1, 6).
    """

    nodes: Ints
    steps: Floats
    sd: Floats
    shared: Ints
    modes: Floats
    mapping: Floats
    scale_sd: float = 0.0

    @property
    def scale(self) -> Scale:
        return Scale(int(self.shared[0]), self.scale_sd)

    def residuals(self, state: State) -> Residuals:
        twists, jacobians = (part[self.nodes[:-1]] for part in state.steps)
        amounts = state.shared[self.shared]
        mapping = self.scale.per_mm(state)[:, None] * self.mapping
        seen = twists @ mapping.T
        by_shared = np.concatenate([self.scale_sd * ALONG_Z * seen[None], self.modes]) / self.sd
        return Residuals(
            keys=successive(self.nodes),
            values=(seen - self.steps - np.tensordot(amounts[1:], self.modes, 1)) / self.sd,
            by_nodes=mapping @ jacobians / self.sd[:, None, :, None],
            shared=self.shared,
            by_shared=-by_shared.transpose(1, 2, 0),
        )
