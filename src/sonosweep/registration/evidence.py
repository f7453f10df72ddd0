"""How surely the best place beats each of the others, by two measures that share no arithmetic."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Bools, Floats
from sonosweep.registration.images.resampling import SampledImage
from sonosweep.registration.metrics.edges import Edges
from sonosweep.registration.modality import Modality
from sonosweep.registration.search.problem import RegistrationProblem
from sonosweep.registration.similarity import Fits
from sonosweep.registration.verdict import paired_t, strengths

# The total is t_fit + t_edges + 6 ln(lead): a small part has too few blocks for a large t. Of wrong
# places in `benchmarks/locating.py`, about one in a thousand gets enough. Within a modality
# more is needed, since similar anatomy has similar shading in many blocks.
ENOUGH = {Modality.SAME: 9.0, Modality.DIFFERENT: 7.5}
OVERWHELMING = 10.5
_LEAD_WEIGHT, _EACH_T = 6.0, 1.25
_FLAT_EDGE_SCALE = 1.5  # times the fit's: a plane averages less speckle than a volume does
LEAST_LEAD = 1.15  # two copies differ by their interpolation, slightly but in every block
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
        edge_mm = scale_mm * (_FLAT_EDGE_SCALE if problem.part.grid.is_flat else 1)

        def blurred(image: SampledImage) -> SampledImage:
            return image.resampled(image.spacing_mm, edge_mm / 2) if edge_mm > scale_mm else image

        edges = Edges.of(blurred(problem.part.at(scale_mm)), edge_mm, samples)
        pieces = problem.full_at(fits.poses, scale_mm)
        read = np.concatenate([edges.read(blurred(image), poses) for image, poses in pieces])
        ranked = strengths(fits)
        return cls(
            paired_t(problem.by_block(fits.poses, scale_mm, samples, modality)),
            paired_t(edges.agreement(read, signed=modality is Modality.SAME)),
            ranked[0] / np.maximum(ranked[1:], 0.01),
            are_far(problem, fits.poses[1:], fits.poses[0]),
        )

    def reaches(self, needed: float) -> bool:
        """Whether both measures prefer the best place to every wrong one, by this much together."""
        both, weaker = self.by_fit + self.by_edges, np.minimum(self.by_fit, self.by_edges)
        total = both + _LEAD_WEIGHT * np.log(self.leads)
        beaten = (total >= needed) & (weaker >= _EACH_T) & (self.leads >= LEAST_LEAD)
        return bool(self.far.any() and np.where(self.far, beaten, both >= _FLANK_SUM).all())


def are_far(problem: RegistrationProblem, poses: Floats, best: Floats) -> Bools:
    """Which poses are other places than the best one, and not its flanks."""
    return problem.shape.distances_mm(poses, best) > _FLANK_STEPS * problem.step_mm
