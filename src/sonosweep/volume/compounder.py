"""Builds a volume from frames and poses, all at once or a few frames at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Literal, get_args

import numpy as np

from sonosweep.core.arrays import Bools, Bytes, Floats, Ints
from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.geometry import invert, point_jacobian, transform_points
from sonosweep.core.image import Image
from sonosweep.core.progress import announce
from sonosweep.core.region import Region
from sonosweep.core.sharing import Shareable
from sonosweep.core.status import FrameStatus
from sonosweep.core.threads import thread_count, thread_map
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.volume.compounding import kernels as insertion
from sonosweep.volume.compounding.downsampling import FrameDownsampler
from sonosweep.volume.compounding.gaps import MAX_GAP_MM, widest_gaps_mm
from sonosweep.volume.grid import VoxelGrid, hull_mm
from sonosweep.volume.volume import Volume

Mode = Literal["mean", "maximum", "latest"]
Interpolation = Literal["linear", "nearest"]

_HALF_WEIGHT_SD_MM = 0.5  # a pose error below the size of speckle hardly blurs
_CELLS_AT_ONCE = 8_000_000


@dataclass(frozen=True, kw_only=True)
class Blending:
    """How frames become voxels.

    Parameters
    ----------
    mode
        What a voxel keeps of the frames that reach it.
    interpolation
        Blend neighbouring pixels and frames, or take the nearest.
    max_gap_mm
        The widest gap between neighbouring frames to fill.
    weighted
        Let a mean favour the frames whose poses are known best.
    position_sd
        Also give the volume each voxel's position error.

    Raises
    ------
    InputError
        If a word is unknown, or the gap is negative.

    Examples
    --------
    >>> Blending(mode="maximum").max_gap_mm
    4.0
    """

    mode: Mode = "mean"
    interpolation: Interpolation = "linear"
    max_gap_mm: float = MAX_GAP_MM
    weighted: bool = True
    position_sd: bool = False

    def __post_init__(self) -> None:
        for value, kind in ((self.mode, Mode), (self.interpolation, Interpolation)):
            if value not in get_args(kind):
                raise InputError(f"{value!r} is not one of {', '.join(get_args(kind))}.")
        if self.max_gap_mm != 0:
            require_positive(self.max_gap_mm, "The widest gap to fill")


@dataclass(frozen=True)
class _Frame:
    pixels: Bytes
    shareable: Callable[[], Bools]  # called only if the frame reaches the grid
    pose: Floats
    covariance: Floats
    after_blind: bool

    def kept(self) -> "_Frame":
        """A copy that outlasts the caller's array of frames."""
        return replace(self, pixels=self.pixels.copy(), shareable=self.shareable().copy)


class Compounder:
    """A volume that frames are added to, in the order in which they were taken.

    A frame goes in once the next one is known, so call `end_sweep` after the last. Text on a frame
    is left unscanned, and fainter text the more frames a call holds. Otherwise the result does not
    depend on how the frames are split among calls, nor on the number of threads. With `grows`, the
    grid is only a start and widens to hold every frame; otherwise frames are cut to it.
    """

    def __init__(
        self, grid: VoxelGrid, blending: Blending | None = None, grows: bool = False
    ) -> None:
        self._grid = self._used = grid
        self._blending = blending or Blending()
        self._grows = grows
        self._sums = np.zeros((2 + self._blending.position_sd, *grid.shape), np.float32)
        self._region: Region | None = None
        self._shown: Shareable | None = None
        self._waiting: list[_Frame] = []  # the frame last inserted, then those not yet inserted
        self._blind = False

    @classmethod
    def growing(
        cls, region: Region, voxel_mm: float, blending: Blending | None = None
    ) -> "Compounder":
        """An empty volume, ready for `add`, for a sweep whose world is its first frame's space."""
        compounder = cls(
            VoxelGrid.around(hull_mm(region), np.eye(3), voxel_mm), blending, grows=True
        )
        compounder.start_sweep(region)
        return compounder

    def add_sweep(self, scan: TrackedSweep, trajectory: Trajectory | None = None) -> None:
        """Add a whole sweep, at its own poses or at others."""
        self.start_sweep(scan.region)
        self._add(scan.shareable, scan.sweep.frames, trajectory or scan.trajectory, None)
        self.end_sweep()

    def add_overlay(self, scan: TrackedSweep, pictures: Iterable[Bytes]) -> None:
        """Add a picture in the place of each frame of a sweep, wherever that frame may be shown."""
        self.start_sweep(scan.region, finds_shadows=False)
        self._add(scan.shareable, pictures, scan.trajectory, None)
        self.end_sweep()

    def start_sweep(self, region: Region, finds_shadows: bool = True) -> None:
        """Begin frames with this scanned region. Nothing is filled from one sweep to the next."""
        self.end_sweep()
        smooth = self._blending.interpolation == "linear"
        brightest = self._blending.mode == "maximum"
        self._shrink = FrameDownsampler(
            region, self._grid.voxel_mm * (smooth or brightest), brightest, finds_shadows
        )
        self._region, self._hull_mm, self._shown = region, hull_mm(region), None

    def add(self, frames: Bytes, trajectory: Trajectory, covariances: Floats | None = None) -> None:
        """Add the next frames. `covariances`, (frames, 6, 6), replaces the trajectory's own."""
        if len(frames) != len(trajectory):
            raise InputError(f"There are {len(trajectory)} poses for {len(frames)} frames.")
        if self._region is None or frames.shape[1:] != self._region.mask.shape:
            raise InputError("The frames are not of the size that the scanned region was found in.")
        self._shown = self._shown.of(frames) if self._shown else Shareable(frames, self._region)
        self._add(self._shown, frames, trajectory, covariances)

    def _add(
        self,
        shareable: Shareable,
        pictures: Iterable[Bytes],
        trajectory: Trajectory,
        covariances: Floats | None,
    ) -> None:
        assert self._region
        covariances = trajectory.covariances if covariances is None else covariances
        at_once = max(4, _CELLS_AT_ONCE // int(np.prod(self._shrink.shape)))
        for index, (usable, picture) in enumerate(zip(trajectory.usable, pictures, strict=True)):
            self._blind |= trajectory.status[index] == FrameStatus.NO_CONTACT
            if usable:
                covariance = np.zeros((6, 6)) if covariances is None else covariances[index]
                shown = partial(shareable.mask, index)
                frame = _Frame(picture, shown, trajectory.poses[index], covariance, self._blind)
                self._waiting += [frame] if self._waiting else [frame, frame]
                self._blind = False
            if len(self._waiting) >= at_once or index == len(trajectory) - 1:
                self._insert_waiting(self._region)
                announce("Compounding", index + 1, len(trajectory))
        self._waiting = [frame.kept() for frame in self._waiting]

    def end_sweep(self) -> None:
        """Insert the last frame."""
        if self._region and self._waiting:
            self._waiting.append(self._waiting[-1])
            self._insert_waiting(self._region)
        self._waiting, self._blind = [], False

    def volume(self) -> Volume:
        """A copy of the volume so far."""
        sums, placement = self._sums[:, *self._grid.window(self._used)], self._used.world_from_index
        grey = np.empty(sums.shape[1:], np.uint8)

        def fill(layers: range) -> None:
            for z in layers:
                insertion.grey_levels(sums[0, z].ravel(), sums[1, z].ravel(), grey[z].ravel())

        thread_map(fill, [range(*ends) for ends in _bands(len(grey))])
        position_sd = None
        if self._blending.position_sd:
            position_sd = Image(sums[2] / np.maximum(sums[0], 1e-30), placement)
        return Volume(grey, placement, position_sd=position_sd)

    def _insert_waiting(self, region: Region) -> None:
        """Insert the waiting frames that have a neighbour on both sides."""
        queue, self._waiting = self._waiting, self._waiting[-2:]
        if len(queue) < 3:
            return
        poses = np.array([frame.pose for frame in queue])
        blind = np.array([frame.after_blind for frame in queue[1:]])
        corners = transform_points(poses[1:-1], self._hull_mm)
        if self._grows:
            self._grow(corners)
        gaps_mm = widest_gaps_mm(poses, blind, region, self._blending.max_gap_mm)
        maps, limits = self._maps(poses), self._limits(poses, corners, gaps_mm)
        boxes = self._boxes(poses[1:-1], corners, limits)
        variances = self._variances(np.array([frame.covariance for frame in queue[1:-1]]))
        if self._blending.weighted and self._blending.mode == "mean":
            centre = np.linalg.solve(self._shrink.mm_from_cell, [*region.centre_mm[:2], 1])
            limits[:, insertion.TRUST] /= 1 + variances @ centre @ centre / _HALF_WEIGHT_SD_MM**2

        seen = np.flatnonzero((boxes[:, 1] > boxes[:, 0]).all(axis=1))
        cells = np.empty((len(seen), *self._shrink.shape), np.uint32)

        def shrink(ends: tuple[int, int]) -> None:
            for place in range(*ends):
                frame = queue[1 + seen[place]]
                self._shrink(frame.pixels, frame.shareable(), cells[place])

        thread_map(shrink, _bands(len(seen)))
        insert = partial(
            insertion.insert,
            *(self._sums, cells, maps[seen], limits[seen], boxes[seen], variances[seen]),
            get_args(Mode).index(self._blending.mode),
            self._blending.interpolation == "linear",
        )
        thread_map(lambda rows: insert(*rows), _bands(self._grid.shape[1]))

    def _maps(self, poses: Floats) -> Floats:
        frame_from_index = invert(poses) @ self._grid.world_from_index
        in_plane = np.linalg.inv(self._shrink.mm_from_cell)[:2] @ frame_from_index[1:-1, [0, 1, 3]]
        away = frame_from_index[:, 2:3] / self._grid.voxel_mm
        return np.concatenate([in_plane, away[1:-1], away[:-2], away[2:]], axis=1)

    def _limits(self, poses: Floats, corners: Floats, gaps_mm: Floats) -> Floats:
        voxel_mm = self._grid.voxel_mm
        limits = np.ones((len(corners), 5))
        limits[:, insertion.GAP_BEFORE] = gaps_mm[:-1] / voxel_mm + 1e-6
        limits[:, insertion.GAP_AFTER] = gaps_mm[1:] / voxel_mm + 1e-6
        behind = np.full(len(corners), -insertion.HALF_VOXEL)
        ahead = -behind
        for other, widest in ((poses[:-2], gaps_mm[:-1]), (poses[2:], gaps_mm[1:])):
            normals = other[:, :3, 2]
            slant = np.maximum((normals * poses[1:-1, :3, 2]).sum(axis=1), 0.5)
            away = np.einsum("nck,nk->nc", other[:, None, :3, 3] - corners, normals)
            reach = np.clip(away / slant[:, None], -widest[:, None], widest[:, None]) / voxel_mm
            behind, ahead = np.minimum(behind, reach.min(1)), np.maximum(ahead, reach.max(1))
        limits[:, insertion.BEHIND], limits[:, insertion.AHEAD] = behind, ahead
        return limits

    def _boxes(self, poses: Floats, corners: Floats, limits: Floats) -> Ints:
        """For each frame, the first voxel that it can reach and the one past the last."""
        index = transform_points(np.linalg.inv(self._grid.world_from_index).astype(float), corners)
        reach = limits[:, [insertion.BEHIND, insertion.AHEAD], None]
        depth = reach * (poses[:, None, :3, 2] @ self._grid.axes)
        cell = np.linalg.norm(self._shrink.mm_from_cell[:2, :2]) / self._grid.voxel_mm
        low = np.ceil(index.min(axis=1) + depth.min(axis=1) - cell)
        high = np.floor(index.max(axis=1) + depth.max(axis=1) + cell) + 1
        return np.stack([low, high], axis=1).clip(0, self._grid.shape[::-1]).astype(np.int64)

    def _variances(self, covariances: Floats) -> Floats:
        """Each frame's position variance as a quadratic form of a cell's (col, row, 1)."""
        jacobians = point_jacobian(np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 0]]))
        jacobians[:2] -= jacobians[2]
        per_cell = np.tensordot(self._shrink.mm_from_cell.T, jacobians, 1)
        return np.asarray(np.tensordot(covariances, np.einsum("aki,bkj->ijab", per_cell, per_cell)))

    def _grow(self, corners: Floats) -> None:
        """Make room for the points, and half as much again so that copying stays rare."""
        grid = self._grid
        new = VoxelGrid.around(corners, grid.axes, grid.voxel_mm, grid.origin_mm)
        used = grid.between(
            np.minimum(self._used.low, new.low), np.maximum(self._used.high, new.high)
        )
        if (used.low < grid.low).any() or (used.high > grid.high).any():
            spare = (used.high - used.low) // np.array([16, 16, 2]) + 4
            low = np.where(used.low < grid.low, used.low - spare, grid.low)
            high = np.where(used.high > grid.high, used.high + spare, grid.high)
            wider = replace(grid, low=low, high=high)
            sums = np.zeros((len(self._sums), *wider.shape), np.float32)
            sums[:, *wider.window(grid)] = self._sums
            self._grid, self._sums = wider, sums
        self._used = used


def _bands(count: int) -> list[tuple[int, int]]:
    """Ranges that share `count` items among the threads."""
    return list(pairwise(np.linspace(0, count, 2 * thread_count() + 1).astype(int).tolist()))
