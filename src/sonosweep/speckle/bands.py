"""The scales at which frames are compared, from speckle to anatomy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sonosweep.core.arrays import Bytes, Singles
from sonosweep.core.region import Region
from sonosweep.core.threads import thread_map
from sonosweep.speckle.filtering import Texture, coarse_texture, speckle_texture
from sonosweep.speckle.pairs import PairCorrelator, PairSelection
from sonosweep.speckle.patches import (
    COARSE_WORKING_PX,
    MIN_PATCHES,
    PatchGrid,
    coarse_grid,
    speckle_grid,
)
from sonosweep.speckle.static import static_texture

COARSE_ACROSS_PX = (100, 36)  # the thumbnails of the coarse bands
_TEXTURE_POWER = 0.4  # the mean square of any saturated texture
_FINE_PAIRS = PairSelection(min_pairs=3)
_COARSE_PAIRS = PairSelection((1, 2, 3, 4, 6, 8, 12), key_below=0.985, stop_below=0.45, min_pairs=3)


@dataclass(frozen=True, eq=False)
class Band:
    """A band-pass for structures of radius `size_mm` (x, y), over a region.

    `persistence` is the frame averaging to undo, and `static` the texture to take away.
    With `as_version_1` it measures as the probe files of that version were calibrated: each patch
    at its own peak, with fewer pairs, and with static echoes left in.
    """

    region: Region
    size_mm: tuple[float, float]
    is_coarse: bool = False
    persistence: float = 0.0
    static: Singles | None = None
    as_version_1: bool = False

    @classmethod
    def coarse(cls, region: Region, across_px: int) -> "Band":
        """The band of a thumbnail with square pixels, about this many across."""
        area_mm2 = region.mask.sum() * np.linalg.det(region.mm_from_px)
        size_mm = float(COARSE_WORKING_PX * np.sqrt(area_mm2) / across_px)
        return cls(region, (size_mm, size_mm), is_coarse=True)

    @cached_property
    def size_px(self) -> tuple[float, float]:
        x, y = np.divide(self.size_mm, self.region.mm_from_px.diagonal())
        return float(x), float(y)

    @cached_property
    def grid(self) -> PatchGrid:
        return (coarse_grid if self.is_coarse else speckle_grid)(self.region, self.size_px)

    @property
    def has_patches(self) -> bool:
        """Whether the region is large enough for this band."""
        return len(self.grid.corners) >= MIN_PATCHES

    @property
    def static_share(self) -> float:
        """The share of a texture's power that `static` holds."""
        if self.static is None:
            return 0.0
        return float(np.mean(self.static[self.grid.inside] ** 2) / _TEXTURE_POWER)

    def texture(self, frame: Bytes, previous: Bytes) -> Texture:
        """The picture that is correlated."""
        if self.is_coarse:
            texture = coarse_texture(frame, self.grid, self.size_px)
        else:
            texture = speckle_texture(frame, previous, self.grid, self.size_px, self.persistence)
        if self.static is not None:
            np.subtract(texture.values, self.static, out=texture.values)
        return texture

    def without_static(self, samples: Sequence[tuple[Bytes, Bytes]]) -> "Band":
        """The band less what these frames, each with the one before it, have in common."""
        if self.as_version_1:
            return self
        textures = thread_map(lambda pair: self.texture(*pair).values * self.grid.inside, samples)
        static = static_texture(textures)
        return self if static is None else replace(self, static=static)

    def correlator(self) -> PairCorrelator:
        """One that compares frames in this band."""
        selection = _COARSE_PAIRS if self.is_coarse else _FINE_PAIRS
        selection = PairSelection(own_peaks=True) if self.as_version_1 else selection
        return PairCorrelator(self.grid, self.texture, selection, self.persistence)
