"""How surely the best place beats each of the others, by two measures that share no arithmetic."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Bools, Floats
from sonosweep.registration.metrics.edges import Edges
from sonosweep.registration.modality import Modality
from sonosweep.registration.search.problem import RegistrationProblem
from sonosweep.registration.similarity import Fits
from sonosweep.registration.verdict import paired_t, strengths

# Sums of the two t. On the cases of `benchmarks/locating.py`, wrong places reach about 4.5.
ENOUGH, OVERWHELMING = 5.0, 7.0
_EACH_T = 1.5
_LEAST_LEAD = 1.15  # two copies differ by their interpolation, slightly but in every block
# Within this many steps a rival is on the best place's own slope, and shares its match.
_FLANK_STEPS, _FLANK_SUM = 2.5, 2.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """For each rival: the paired t of the search's measure and of the edges, and the lead."""

    by_fit: Floats
    by_edges: Floats
    leads: Floats
    far: Bools

    @classmethod
    def of(
        cls,
        problem: RegistrationProblem,
        fits: Fits,
        modality: Modality,
        scale_mm: float,
        samples: int,
    ) -> "Evidence":
        """Compare the first of the places with the rest, on that many samples at that scale."""
        edges = Edges.of(problem.part.at(scale_mm), scale_mm, samples)
        read = np.concatenate([edges.read(*each) for each in problem.full_at(fits.poses, scale_mm)])
        ranked = strengths(fits)
        return cls(
            paired_t(problem.by_block(fits.poses, scale_mm, samples, modality)),
            paired_t(edges.agreement(read, signed=modality is Modality.SAME)),
            ranked[0] / np.maximum(ranked[1:], 0.01),
            are_far(problem, fits.poses[1:], fits.poses[0]),
        )

    def reaches(self, needed: float) -> bool:
        """Whether both measures prefer the best place to every wrong one, by this much together."""
        total, weaker = self.by_fit + self.by_edges, np.minimum(self.by_fit, self.by_edges)
        beaten = (total >= needed) & (weaker >= _EACH_T) & (self.leads >= _LEAST_LEAD)
        return bool(self.far.any() and np.where(self.far, beaten, total >= _FLANK_SUM).all())


def are_far(problem: RegistrationProblem, poses: Floats, best: Floats) -> Bools:
    """Which poses are other places than the best one, and not its flanks."""
    return problem.shape.distances_mm(poses, best) > _FLANK_STEPS * problem.step_mm
