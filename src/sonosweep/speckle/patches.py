"""The working grid on which a sweep's speckle is measured, and its patches."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from sonosweep.core.arrays import Bools, Bytes, Floats, Ints, Singles
from sonosweep.core.region import Region

_GRAIN_WORKING_PX = 1.2  # the least that lets a correlation peak be interpolated
_MIN_WORKING_PX = 160**2
_EDGE_WORKING_PX = 3  # filters carry the region's edge this far in
MIN_PATCHES = 6
COARSE_WORKING_PX = 1.7  # a coarse band's size on its thumbnail


@dataclass(frozen=True, kw_only=True, eq=False)
class PatchGrid:
    """Square patches of `size` working pixels, with top-left `corners` (patches, 2) as (x, y).

    Working pixels are every `stride`-th pixel (x, y) of the region's box. `inside` marks those
    among the echoes, and `allowed` the corners at which a patch lies wholly inside.
    """

    region: Region
    stride: tuple[int, int]
    size: int
    corners: Ints
    inside: Bools
    allowed: Bools

    @cached_property
    def mm_from_working(self) -> Floats:
        """The 2 x 2 matrix from a displacement in working pixels to one in frame space."""
        return self.region.mm_from_px * self.stride

    @cached_property
    def mask(self) -> Bytes:
        """255 on the echoes and 0 elsewhere, over the region's box."""
        left, top, right, bottom = self.region.box_px
        return np.asarray(self.region.mask[top:bottom, left:right] * np.uint8(255))

    @cached_property
    def coverage(self) -> Singles:
        """The share of each whole working pixel that holds echoes."""
        return np.asarray(shrunk(self.mask, self.stride) / 255, np.float32)

    @cached_property
    def affine_terms(self) -> Floats:
        """Each patch's (1, x, y), in working pixels from the patches' centroid."""
        places = self.corners - self.corners.mean(axis=0)
        return np.ascontiguousarray(np.column_stack([np.ones(len(places)), places]))

    @cached_property
    def centres_mm(self) -> Floats:
        """The patches' centres in frame space: (patches, 2)."""
        pixels = (self.corners + (self.size - 1) / 2) * self.stride + self.region.box_px[:2]
        return np.asarray(pixels @ self.region.mm_from_px.T)


def speckle_grid(region: Region, speckle_size_px: tuple[float, float]) -> PatchGrid:
    """Patches of some dozens of grains each, on a grid no finer than the speckle needs."""
    area_px = int(region.mask.sum())
    stride = np.maximum(1, np.array(speckle_size_px) // _GRAIN_WORKING_PX).astype(int)
    while stride.max() > 1 and area_px / stride.prod() < _MIN_WORKING_PX:
        stride[np.argmax(np.where(stride > 1, stride / speckle_size_px, 0))] -= 1
    size = int(np.clip(np.sqrt(area_px / stride.prod() / 120) // 4 * 4, 16, 40))
    return tiled_grid(region, (int(stride[0]), int(stride[1])), size)


def coarse_grid(region: Region, speckle_size_px: tuple[float, float]) -> PatchGrid:
    """Small patches on a thumbnail, for a band at the scale of anatomy."""
    x, y = (max(1, round(size / COARSE_WORKING_PX)) for size in speckle_size_px)
    across = np.sqrt(region.mask.sum() / (x * y))
    return tiled_grid(region, (x, y), int(np.clip(across // 7, 5, 14)), edge=0)


def tiled_grid(
    region: Region,
    stride: tuple[int, int],
    size: int,
    corners_px: Ints | None = None,
    edge: int = _EDGE_WORKING_PX,
) -> PatchGrid:
    """Patches side by side over the region, or at the given corners of the whole frame.

    They keep `edge` working pixels away from the region's edge.
    """
    left, top, right, bottom = region.box_px
    margin = np.ones((2 * edge * stride[1] + 1, 2 * edge * stride[0] + 1), np.uint8)
    inside = cv2.erode(region.mask.view(np.uint8), margin)[top:bottom, left:right]
    if edge:
        inside = inside[:: stride[1], :: stride[0]].copy()
    else:
        inside = (shrunk(np.asarray(inside * 255, np.uint8), stride) > 127).view(np.uint8)
    inside[[0, -1]] = inside[:, [0, -1]] = 0
    square = np.ones((size, size), np.uint8)
    allowed = cv2.erode(inside, square, anchor=(0, 0), borderValue=0).astype(bool)
    if corners_px is None:
        cols, rows = (_tile(np.flatnonzero(allowed.any(axis=axis)), size) for axis in (0, 1))
        corners = np.array([(x, y) for y in rows for x in cols if allowed[y, x]], int).reshape(
            -1, 2
        )
    else:
        corners = (corners_px - (left, top)) // stride
    return PatchGrid(
        region=region, stride=stride, size=size, corners=corners, inside=inside > 0, allowed=allowed
    )


def shrunk(picture: Bytes, stride: tuple[int, int]) -> Bytes:
    """The mean of each whole block of `stride` (x, y) pixels."""
    cols, rows = picture.shape[1] // stride[0], picture.shape[0] // stride[1]
    whole = picture[: rows * stride[1], : cols * stride[0]]
    return np.asarray(cv2.resize(whole, (cols, rows), interpolation=cv2.INTER_AREA))


def _tile(places: Ints, size: int) -> Ints:
    """Corners one patch apart, centred among the allowed places."""
    if not len(places):
        return places
    span = places[-1] - places[0]
    gaps = max(span - 2, 0) // size
    return np.asarray(places[0] + (span - gaps * size) // 2 + size * np.arange(gaps + 1))
