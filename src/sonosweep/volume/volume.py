"""A compounded volume."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.findings import Finding
from sonosweep.core.image import Image


@dataclass(frozen=True, eq=False, kw_only=True)
class Volume(Image):
    """Grey levels [z, y, x] in the poses' world: 1 to 255, and 0 where nothing was scanned.

    `position_sd` holds each voxel's expected RMS position error in millimetres, if it was asked
    for. While `mirror_settled` is False, the anatomy may be the mirror image of the volume.
    """

    position_sd: Image | None = None
    mirror_settled: bool = True
    findings: tuple[Finding, ...] = ()

    @property
    def voxel_mm(self) -> float:
        """The side of a voxel."""
        return round(float(self.spacing_mm[0]), 9)

    @property
    def coverage(self) -> Image:
        """1 where a voxel was scanned, else 0."""
        return Image((self.array > 0).view(np.uint8), self.world_from_index)

    @property
    def scanned_ml(self) -> float:
        """The size of the scanned space."""
        return float(np.count_nonzero(self.array) * self.voxel_mm**3 / 1000)
