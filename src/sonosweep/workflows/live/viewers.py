"""What viewers such as 3D Slicer are shown: poses, frames, the growing volume and the cue."""

import time
from collections import deque

import numpy as np

from sonosweep.core.arrays import Bytes, Floats
from sonosweep.core.geometry import transform_points
from sonosweep.core.image import Image
from sonosweep.core.region import Region
from sonosweep.core.sharing import Shareable
from sonosweep.core.status import FrameStatus
from sonosweep.core.trajectory import Trajectory
from sonosweep.io.igtl.messages import (
    frame_message,
    image_message,
    string_message,
    transform_message,
)
from sonosweep.io.igtl.sockets import Address, Viewers
from sonosweep.tracking.online.tracker import Pose
from sonosweep.volume.compounder import Blending, Compounder
from sonosweep.volume.grid import VoxelGrid, hull_mm, pixel_mm

POSE, FRAME, VOLUME, CUE = "FrameToWorld", "Frame", "Volume", "Cue"

_VOXELS_ACROSS = 128
_MAX_VOXELS = 16_000_000
_FRAMES_AT_ONCE = 8
_VOLUME_EVERY_S = 0.5


class Preview:
    """A coarse volume that grows with the sweep, and starts anew where it would grow too large."""

    def __init__(self) -> None:
        self._compounder: Compounder | None = None
        self._region: Region | None = None
        self._bounds_mm = np.empty((0, 3))
        self._voxel_mm = 0.0

    def add(self, frames: Bytes, trajectory: Trajectory, region: Region) -> None:
        """Add the next frames."""
        if not trajectory.usable.any() and self._compounder is None:
            return
        corners = transform_points(trajectory.poses[trajectory.usable], hull_mm(region)).reshape(
            -1, 3
        )
        if self._compounder is None or self._too_large(np.vstack([self._bounds_mm, corners])):
            if self._compounder is None:
                across_mm = float(np.ptp(hull_mm(region), axis=0).max())
                self._voxel_mm = max(across_mm / _VOXELS_ACROSS, pixel_mm(region))
            self._bounds_mm, self._region = corners[:0], None
            if self._too_large(corners):  # the leap lies among these very frames
                self._compounder = None
                return
            grid = VoxelGrid.around(corners, np.eye(3), self._voxel_mm)
            self._compounder = Compounder(grid, Blending(weighted=False), grows=True)
        if region is not self._region:
            self._compounder.start_sweep(region)
        self._compounder.add(frames, trajectory)
        points = np.vstack([self._bounds_mm, corners])
        self._bounds_mm, self._region = np.array([points.min(0), points.max(0)]), region

    def volume(self) -> Image | None:
        """The volume so far."""
        return self._compounder.volume() if self._compounder else None

    def _too_large(self, points_mm: Floats) -> bool:
        return bool(np.prod(np.ptp(points_mm, axis=0) / self._voxel_mm + 1) > _MAX_VOXELS)


class View:
    """Serves a session to its viewers. Messages about a frame carry the source's time for it."""

    def __init__(self, address: Address) -> None:
        self.viewers = Viewers(address)
        self._preview = Preview()
        self._batch: list[tuple[Bytes, Pose]] = []
        self._recent: deque[Bytes] = deque(maxlen=_FRAMES_AT_ONCE)
        self._shown: tuple[Region, Shareable] | None = None
        self._stamp_s = self._volume_sent_s = 0.0

    def show_frame(self, frame: Bytes, pose: Pose, region: Region | None, stamp_s: float) -> None:
        """Send a pose and what may be shared of its frame, and at times the volume."""
        if region is None or pose.status == FrameStatus.NO_POSE:
            return
        self._stamp_s, watched = stamp_s, self.viewers.admit()
        self._recent.append(frame)
        if watched:
            self.viewers.post(transform_message(POSE, stamp_s, pose.matrix))
            recent = np.array(self._recent)
            if self._shown is None or self._shown[0] is not region:
                self._shown = region, Shareable(recent, region)
            echoes = self._shown[1].of(recent).picture(-1)
            message = frame_message(FRAME, stamp_s, echoes, region.mm_from_px, pose.matrix)
            self.viewers.post(message, FRAME)
        self._batch.append((frame, pose))
        if len(self._batch) == _FRAMES_AT_ONCE:
            frames, poses = zip(*self._batch, strict=True)
            self._batch = []
            matrices, status = np.array([p.matrix for p in poses]), tuple(p.status for p in poses)
            self._preview.add(np.array(frames), Trajectory(poses=matrices, status=status), region)
            due = time.monotonic() - self._volume_sent_s > _VOLUME_EVERY_S
            if watched and due and (volume := self._preview.volume()):
                self.show_volume(volume)

    def show_volume(self, volume: Image) -> None:
        """Replace the volume."""
        self.viewers.admit()
        message = image_message(VOLUME, self._stamp_s, volume.array, volume.world_from_index)
        self.viewers.post(message, VOLUME)
        self._volume_sent_s = time.monotonic()

    def show_cue(self, text: str) -> None:
        """Replace the words for the operator."""
        self.viewers.admit()
        self.viewers.post(string_message(CUE, self._stamp_s, text), CUE)
