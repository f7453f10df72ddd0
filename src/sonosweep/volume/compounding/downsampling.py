"""Prepares frames for a volume: only the scanned pixels, shrunk to about a voxel's size."""

import cv2
import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Bytes, Floats
from sonosweep.core.kernels import kernel
from sonosweep.core.region import Region
from sonosweep.volume.compounding.kernels import ECHO, OUTSIDE, SHADOW, Words, pack

_BLACK = 10  # grey levels up to this hold no echo
_DIM = 0.35  # of the level of a frame's brighter echoes: below it there may be only noise
_PATCHES = 48  # along a frame's shorter side, at least, when noise is averaged out


class FrameDownsampler:
    """Cuts frames to the region and joins blocks of pixels into cells no larger than a voxel.

    A cell is the mean of its block, so that small pixels do not alias, or with `brightest` its
    maximum. Cells just outside the region repeat the nearest one inside, so that interpolation at
    the edge meets neither black nor the text on the screen.
    """

    def __init__(
        self, region: Region, voxel_mm: float, brightest: bool, finds_shadows: bool
    ) -> None:
        left, top, right, bottom = region.box_px
        size = np.array([right - left, bottom - top])
        sides_mm = np.linalg.norm(region.mm_from_px, axis=0)
        self._block = np.clip(voxel_mm / sides_mm + 1e-6, 1, size).astype(int)
        self._cells = -(-size // self._block)
        self._window = np.s_[top:bottom, left:right]
        self._spare = (self._cells * self._block - size).tolist()
        self._brightest, self._finds_shadows = brightest, finds_shadows
        self._mask = self._cut(region.mask.astype(np.uint8) * np.uint8(255))
        self._area_px = cv2.countNonZero(self._mask)

        share = np.pad(cv2.resize(self._mask, self._cells.tolist(), None, 0, 0, cv2.INTER_AREA), 1)
        inside = share >= min(127, share.max())
        self._states = np.where(inside, ECHO, OUTSIDE).astype(np.uint8)
        self._partial = np.flatnonzero(inside & (share < 255) & (not brightest))
        self._gain = 255 / share.flat[self._partial]
        around = np.ones((3, 3), bool)
        self._edge = np.flatnonzero(inside & ~ndimage.binary_erosion(inside, around))
        self._rim = np.flatnonzero(ndimage.binary_dilation(inside, around) & ~inside)
        nearest = ndimage.distance_transform_edt(~inside, None, False, True)
        self._rim_source = np.ravel_multi_index(tuple(nearest), inside.shape).flat[self._rim]

        self._patch = max(min(inside.shape) // _PATCHES, 2)
        self._whole_patches = _patch_means(inside * np.uint8(255), self._patch) == 255
        self._edge_patches = self._whole_patches & ~ndimage.binary_erosion(self._whole_patches)

        px_from_cell = np.diag([*self._block, 1.0])
        px_from_cell[:2, 2] = np.array([left, top]) + (self._block - 1) / 2 - self._block
        self.mm_from_cell: Floats = np.vstack([region.mm_from_px @ px_from_cell[:2], [0, 0, 1]])
        self.shape: tuple[int, int] = inside.shape

    def __call__(self, frame: Bytes, shareable: Bools, words: Words) -> None:
        """Pack each cell's grey level and state into `words`, which has a border of one cell."""
        shown = self._cut(shareable.view(np.uint8))
        pixels, shown_px = self._cut(frame), cv2.countNonZero(shown)
        pixels = pixels if shown_px == shown.size else pixels * shown
        grey, states = np.zeros(self.shape, np.uint8), self._states.copy()
        if self._brightest:
            cols, rows = self._block
            peaks = cv2.dilate(pixels, np.ones((rows, cols), np.uint8), anchor=(0, 0))
            grey[1:-1, 1:-1] = peaks[::rows, ::cols]
        else:
            grey[1:-1, 1:-1] = cv2.resize(pixels, self._cells.tolist(), None, 0, 0, cv2.INTER_AREA)
        flat = grey.reshape(-1)
        flat[self._partial] = np.minimum(flat[self._partial] * self._gain + 0.5, 255)
        flat[self._rim] = flat[self._rim_source]
        for find in (self._black_from_edge, self._dim_from_edge):
            if self._finds_shadows and (shadow := find(grey)) is not None:
                states[shadow & (states != OUTSIDE)] = SHADOW
        if shown_px < self._area_px:
            states[self._cells_near(self._mask * (1 - shown))] = OUTSIDE
        pack(flat, states.reshape(-1), words.reshape(-1))

    def _cut(self, frame: Bytes) -> Bytes:
        cols, rows = self._spare
        window = frame[self._window]
        return np.pad(window, ((0, rows), (0, cols))) if rows or cols else window

    def _cells_near(self, pixels: Bytes) -> Bools:
        """The cells that hold any of these pixels, and those that are interpolated with them."""
        share = cv2.resize(
            pixels.astype(np.float32), self._cells.tolist(), None, 0, 0, cv2.INTER_AREA
        )
        return np.asarray(cv2.dilate(np.pad(share, 1), np.ones((3, 3), np.uint8)) > 0)

    def _black_from_edge(self, grey: Bytes) -> Bools | None:
        """Black that reaches the region's edge is lost contact or shadow; a cyst is enclosed."""
        seeds = self._edge[grey.reshape(-1)[self._edge] <= _BLACK]
        if len(seeds) < 0.02 * len(self._edge):
            return None
        black = ((grey <= _BLACK) & (self._states != OUTSIDE)).view(np.uint8)
        count, pieces = cv2.connectedComponents(black, connectivity=4)
        reaches_edge = np.zeros(count, np.uint8)
        reaches_edge[pieces.reshape(-1)[seeds]] = 1
        shadow = cv2.dilate(np.asarray(reaches_edge.take(pieces)), np.ones((5, 5), np.uint8))
        return np.asarray(shadow > 0)

    def _dim_from_edge(self, grey: Bytes) -> Bools | None:
        """Lost contact may show noise. Unlike dark tissue, it runs down most of the picture."""
        dim = np.empty_like(self._whole_patches)
        if _dim_rows(_patch_means(grey, self._patch), self._whole_patches, dim) <= len(dim) / 2:
            return None
        count, pieces, boxes, _ = cv2.connectedComponentsWithStats(dim.view(np.uint8))
        lost = np.zeros(count, np.uint8)
        lost[pieces[dim & self._edge_patches]] = 1
        lost[boxes[:, cv2.CC_STAT_HEIGHT] <= len(dim) / 2] = 0
        shadow = cv2.dilate(np.asarray(lost.take(pieces)), np.ones((5, 5), np.uint8))
        rows, cols = (np.arange(side) // self._patch for side in grey.shape)
        return np.asarray(shadow.take(rows, 0, mode="clip").take(cols, 1, mode="clip") > 0)


@kernel
def _patch_means(cells: Bytes, side: int) -> Bytes:
    """The mean of each whole square of cells."""
    means = np.zeros((cells.shape[0] // side, cells.shape[1] // side), np.uint8)
    columns, share = np.zeros(cells.shape[1], np.uint32), 1 / (side * side)
    for row in range(means.shape[0]):
        columns[:] = 0
        for down in range(side):
            line = cells[row * side + down]
            for col in range(len(line)):
                columns[col] += line[col]
        for col in range(means.shape[1]):
            total = 0
            for at in range(np.uint64(col * side), np.uint64((col + 1) * side)):
                total += columns[at]
            means[row, col] = int(total * share + 0.5)
    return means


@kernel
def _dim_rows(means: Bytes, whole: Bools, dim: Bools) -> int:
    """Mark the `whole` patches that are dim beside their upper quartile, and count such rows."""
    counts = np.zeros(256, np.uint32)
    for row in range(means.shape[0]):
        for col in range(means.shape[1]):
            counts[means[row, col]] += whole[row, col]
    bright, left = 0, int(counts.sum()) * 3 // 4
    while bright < 255 and left >= counts[bright]:
        bright, left = bright + 1, left - counts[bright]
    rows = 0
    for row in range(means.shape[0]):
        has_any = False
        for col in range(means.shape[1]):
            dim[row, col] = whole[row, col] & (means[row, col] < _DIM * bright)
            has_any |= dim[row, col]
        rows += has_any
    return rows
