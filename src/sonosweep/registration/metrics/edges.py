"""How well the directions of edges agree: a second measure, which chose none of the places.

It is the squared dot product of normalised gradient fields (Haber and Modersitzki, 2006), less its
mean for unrelated directions. It knows nothing of brightness, and every clear edge counts alike.
"""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Floats, Ints, Singles
from sonosweep.registration.images.resampling import SampledImage
from sonosweep.registration.images.samples import Samples
from sonosweep.registration.similarity import values_at

_BLOCK_SAMPLES = 50


@dataclass(frozen=True, eq=False)
class Edges:
    """The part's normalised gradients at some points, which lie in blocks as in `Samples`.

    A gradient is the difference between the two halves of `stencils_mm`, (offsets, points, 3).
    """

    stencils_mm: Floats
    gradients: Singles
    starts: Ints

    @classmethod
    def of(cls, part: SampledImage, scale_mm: float, limit: int) -> "Edges":
        samples = Samples.of(part, limit, _BLOCK_SAMPLES)
        steps_mm = (part.world_from_index[:3, :3] * scale_mm / part.spacing_mm).T[part.size > 1]
        stencils_mm = samples.points_mm + np.vstack([steps_mm, -steps_mm])[:, None]
        return cls(
            stencils_mm, _normalised(_read(part, stencils_mm, np.eye(4)[None]))[0], samples.starts
        )

    def read(self, full: SampledImage, poses: Floats) -> Singles:
        """The full image's values at the stencils: (places, offsets, points)."""
        return _read(full, self.stencils_mm, poses)

    def agreement(self, values: Singles, *, signed: bool = False) -> Floats:
        """(places, blocks), from values as `read` gives them. It is 0 on average by chance.

        With `signed`, an edge that rises the other way counts against a place.
        """
        own, other = self.gradients, _normalised(values)
        dots = (own * other).sum(axis=1)
        if signed:
            terms = dots * np.abs(dots)
        else:
            terms = dots**2 - (own**2).sum(axis=0) * (other**2).sum(axis=1) / len(own)
        return np.asarray(np.add.reduceat(terms, self.starts[:-1], axis=1), float)


def _read(image: SampledImage, stencils_mm: Floats, poses: Floats) -> Singles:
    return values_at(image, stencils_mm.reshape(-1, 3), poses).reshape(
        len(poses), *stencils_mm.shape[:2]
    )


def _normalised(values: Singles) -> Singles:
    """g / sqrt(|g|^2 + median |g|^2) of the central differences g, and 0 where unknown."""
    axes = values.shape[1] // 2
    gradients = values[:, :axes] - values[:, axes:]
    squares = np.square(gradients).sum(axis=1, keepdims=True)
    some = squares.ravel()[:: squares.size // 2000 | 1]
    some = np.sort(some[some > 0])
    gradients /= np.sqrt(squares + (some[len(some) // 2] if len(some) else 1))
    gradients[np.isnan(gradients)] = 0
    return np.asarray(gradients)
