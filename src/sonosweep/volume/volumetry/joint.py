"""One structure as several sweeps show it.

The sweeps share each place among them, by how well their outlines tell of it. The shares add up to
1, so the place counts once: volume = sum over sweeps of the integral of share x cover.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sonosweep.core.arrays import Bools, Floats
from sonosweep.volume.volumetry.solid import Integral, Organ

_CLAIM = 1e-5  # the weight of a solid where no outlines tell, as in an open end
_SAMPLES = 40_000


class Joint:
    """The solids of one label in sweeps that share a world."""

    def __init__(self, organs: Sequence[Organ]) -> None:
        self.organs, self.poses = organs, np.concatenate([organ.poses for organ in organs])
        self.spacing_mm = max(organ.spacing_mm for organ in organs)

    @property
    def box_mm(self) -> Floats:
        """The corners of boxes that together hold the solid."""
        return np.concatenate([organ.box_mm for organ in self.organs])

    def integrals(self) -> list[Integral]:
        """Each sweep's part of the volume."""
        if len(self.organs) == 1:
            return [self.organs[0].integral()]
        parts = [organ.integral(partial(self._share, organ)) for organ in self.organs]
        return [
            replace(part, gradients=part.gradients + self._sideways_gradients(organ))
            for organ, part in zip(self.organs, parts, strict=True)
        ]

    def dispute_mm3(self) -> tuple[float, float]:
        """Of the space that two sweeps tell of: what only some enclose, and what any does."""
        disputed = overlap = 0.0
        for organ in self.organs:
            points, each_mm3 = organ.samples(_SAMPLES)
            points = points[organ.contains(points)]
            points = points[organ.weights(points) > 0]
            tell = np.array([each.weights(points) > 0 for each in self.organs])
            enclose = (tell & [each.contains(points) for each in self.organs]).sum(axis=0)
            once_mm3 = each_mm3 / enclose  # each sweep that encloses a place samples it
            disputed += float(once_mm3[enclose < tell.sum(axis=0)].sum())
            overlap += float(once_mm3[tell.sum(axis=0) > 1].sum())
        return disputed, overlap

    def inwardness(self, points_mm: Floats) -> Floats:
        """The sweeps' own values by their shares, and the highest where no outlines tell."""
        values = np.array([organ.inwardness(points_mm) for organ in self.organs])
        weights = np.array([organ.weights(points_mm) for organ in self.organs])
        total = (weights * values).sum(axis=0) + _CLAIM * values.max(axis=0)
        return np.asarray(total / (weights.sum(axis=0) + _CLAIM))

    def contains(self, points_mm: Floats) -> Bools:
        """Whether each point is inside the solid."""
        return self.inwardness(points_mm) > 0

    def is_cut(self, points_mm: Floats, along: Floats) -> Bools:
        """Whether every sweep's picture or outlines end at each point of a tube."""
        return np.asarray(np.all([each.is_cut(points_mm, along) for each in self.organs], axis=0))

    def _share(self, organ: Organ, points_mm: Floats) -> Floats:
        own, others = organ.weights(points_mm) + _CLAIM, np.zeros(len(points_mm))
        for each in self.organs:
            if each is not organ:
                weights = each.weights(points_mm)
                untold = weights == 0
                weights[untold] = _CLAIM * each.contains(points_mm[untold])
                others += weights
        return np.asarray(own / (own + others))

    def _sideways_gradients(self, organ: Organ) -> Floats:
        """A section that moves in its own plane gains volume as it moves into a larger share.

        dV = integral of cover x (gradient of the share . motion).
        """
        sections, (points, each_mm3) = organ.sections, organ.samples(_SAMPLES)
        points = points[organ.contains(points)]
        section = sections.around(points)[0].section
        step_mm = 0.1 * sections.radii_mm.max()
        across, down = (
            (self._share(organ, points + step) - self._share(organ, points - step)) / (2 * step_mm)
            for step in step_mm * sections.poses[section, :3, :2].transpose(2, 0, 1)
        )
        x, y = sections.in_plane_mm(section, points).T
        gradients = np.zeros((len(sections), 6))
        for part, slope in ((2, x * down - y * across), (3, across), (4, down)):
            gradients[:, part] = np.bincount(section, slope * each_mm3, minlength=len(sections))
        return gradients
