"""Known twists between any two frames: a revisit, a guess across a gap, a stated tilt."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.geometry import ALONG_Z
from sonosweep.tracking.graph.factor import ResidualFactor, Residuals
from sonosweep.tracking.graph.variables import State


@dataclass(frozen=True)
class Scale:
    """The shared parameter at `place`, times `sd`, is the logarithm of a band's error of scale.

    Evidence in that band's unit of z is compared in that unit, so a shorter path gains nothing.
    """

    place: int
    sd: float

    def per_mm(self, state: State) -> Floats:
        """The factors from a twist to one in the band's unit."""
        return np.asarray(np.exp(-self.sd * state.shared[self.place] * ALONG_Z))


@dataclass(frozen=True, eq=False)
class RelativePoses(ResidualFactor):
    """`(between(pairs) - twists) / sd`, each (pairs, 6). An infinite `sd` leaves a part free."""

    pairs: Ints
    twists: Floats
    sd: Floats
    scale: Scale | None = None

    def residuals(self, state: State) -> Residuals:
        twists, jacobians = state.between(self.pairs)
        gains = (self.scale.per_mm(state) if self.scale else 1) / self.sd
        found = Residuals(
            keys=self.pairs,
            values=twists * gains - self.twists / self.sd,
            by_nodes=jacobians * gains[:, None, :, None],
        )
        if self.scale is None:
            return found
        by_scale = -self.scale.sd * ALONG_Z * twists * gains
        return replace(found, shared=np.array([self.scale.place]), by_shared=by_scale[..., None])
