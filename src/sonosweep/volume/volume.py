"""A compounded volume."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.findings import Finding
from sonosweep.core.image import Image


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Volume(Image):
    """An `Image` of grey levels in the poses' world: 1 to 255, and 0 where nothing was scanned.

    Attributes
    ----------
    position_sd
        Each voxel's expected RMS position error in millimetres, if it was asked for.
    flow
        The colour flow in the same voxels, from -127 to 127 as in `Sweep`; None if there is none.
    mirror_settled
        While it is False, the anatomy may be the mirror image of the volume.
    findings
        The gaps, and any notable share of text, that were left unscanned.

    Examples
    --------
    >>> poses = np.tile(np.eye(4), (21, 1, 1))
    >>> poses[:, 2, 3] = np.arange(21) * 0.5
    >>> poses = sonosweep.Trajectory(poses=poses)
    >>> sweep = sonosweep.Sweep(np.full((21, 30, 40), 90, np.uint8), 0.5, mask=np.ones((30, 40)))
    >>> volume = sonosweep.compound(sweep, poses, voxel_mm=1.0)
    >>> volume.save("volume.nii.gz")
    >>> np.array_equal(sonosweep.read_image("volume.nii.gz"), volume)
    True
    """

    position_sd: Image | None = None
    flow: Image | None = None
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

    def _brief(self) -> str:
        return super()._brief() + ", may be mirrored" * (not self.mirror_settled)

    def _rows(self) -> list[tuple[str, object]]:
        return [*super()._rows(), ("Scanned", f"{self.scanned_ml:.3g} mL")]
