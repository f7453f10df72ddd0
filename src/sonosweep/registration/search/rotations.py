"""Sets of poses: even rotations, the user's bounds, and how far apart two poses put the part."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from sonosweep.core.arrays import Bools, Floats, Ints
from sonosweep.core.geometry import pose_from_rotvec_translation
from sonosweep.core.kernels import kernel
from sonosweep.registration.motion import MAX_STRETCH, Motion, nearest, stretches


def even_rotations(spacing_rad: float, max_angle_rad: float, *, planar: bool) -> Floats:
    """Rotations about `spacing_rad` apart that cover all up to an angle: (rotations, 3, 3)."""
    if planar:
        half = math.ceil(max_angle_rad / spacing_rad)
        angles = np.arange(-half, half + 1) * (max_angle_rad / max(half, 1))
        angles = angles[1:] if max_angle_rad == math.pi else angles
        turns = np.tile(np.eye(3), (len(angles), 1, 1))
        turns[:, 0, 0] = turns[:, 1, 1] = np.cos(angles)
        turns[:, 1, 0], turns[:, 0, 1] = np.sin(angles), -np.sin(angles)
        return turns
    turns = _spiral(math.ceil(8 * math.pi**2 / spacing_rad**3))
    least_trace = 1 + 2 * math.cos(min(max_angle_rad + spacing_rad / 2, math.pi))
    return np.concatenate([np.eye(3)[None], turns[np.einsum("nii->n", turns) >= least_trace]])


def _spiral(count: int) -> Floats:
    """The super-Fibonacci spiral of Alexa (2022)."""
    steps = np.arange(count) + 0.5
    inner, outer = np.sqrt(steps / count), np.sqrt(1 - steps / count)
    a, b = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    quaternions = [inner * np.sin(a), inner * np.cos(a), outer * np.sin(b), outer * np.cos(b)]
    return np.asarray(Rotation.from_quat(np.column_stack(quaternions)).as_matrix())


@dataclass(frozen=True, eq=False)
class Bounds:
    """How far the part may move from where its header puts it.

    Poses act on the part's centred space, in which `pivot_mm` is the centre of the part's image.
    The header puts that point at `home_mm`, and does not turn the part.
    """

    pivot_mm: Floats
    home_mm: Floats
    shift_mm: float = math.inf
    angle_rad: float = math.pi
    motion: Motion = "rigid"

    @property
    def limit_anything(self) -> bool:
        return self.shift_mm < math.inf or self.angle_rad < math.pi

    def poses(self, turns_rad: Floats, shifts_mm: Floats) -> Floats:
        """The poses that turn the part about its pivot by rotation vectors, then shift it."""
        poses = pose_from_rotvec_translation(np.hstack([turns_rad, self.home_mm + shifts_mm]))
        poses[:, :3, 3] -= poses[:, :3, :3] @ self.pivot_mm
        return poses

    def shifts_mm(self, poses: Floats) -> Floats:
        return np.asarray(poses[:, :3, :3] @ self.pivot_mm + poses[:, :3, 3] - self.home_mm)

    def allow(self, poses: Floats, slack_mm: float, radius_mm: float) -> Bools:
        """Which poses are within the bounds, or would be if the part moved by the slack."""
        slack_rad = slack_mm / radius_mm
        angle_rad = self.angle_rad + slack_rad
        least_trace = 1 + 2 * math.cos(angle_rad) - 1e-9 if angle_rad < math.pi else -math.inf
        allowed: Bools = self._turns(poses).trace(axis1=1, axis2=2) >= least_trace
        if self.motion != "rigid":
            allowed &= np.abs(np.log(stretches(poses))).max(axis=1) < math.log(MAX_STRETCH)
        if self.shift_mm < math.inf:
            reach_mm = self.shift_mm + slack_mm + slack_rad * math.hypot(*self.pivot_mm)
            allowed &= np.square(self.shifts_mm(poses)).sum(axis=1) <= reach_mm**2
        return allowed

    def clamp(self, poses: Floats) -> Floats:
        """The nearest poses within the bounds."""
        if not self.limit_anything or self.allow(poses, 0.0, 1.0).all():
            return poses
        own, clamped = Rotation.from_matrix(self._turns(poses).copy()), poses.copy()
        back = Rotation.from_rotvec(_shortened(own.as_rotvec(), self.angle_rad)) * own.inv()
        clamped[:, :3, :3] = back.as_matrix() @ poses[:, :3, :3]
        shifts_mm = self.shifts_mm(clamped)
        clamped[:, :3, 3] += _shortened(shifts_mm, self.shift_mm) - shifts_mm
        return clamped

    def _turns(self, poses: Floats) -> Floats:
        return (poses if self.motion == "rigid" else nearest("rigid", poses))[:, :3, :3]


def _shortened(vectors: Floats, limit: float) -> Floats:
    """Each row, scaled down to length `limit` if it is longer."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors * np.minimum(1, limit / np.maximum(lengths, 1e-12)))


@dataclass(frozen=True, eq=False)
class Shape:
    """The spread of a centred part: its principal axes as columns, each one deviation long."""

    axes_mm: Floats

    @classmethod
    def of(cls, points_mm: Floats) -> "Shape":
        variances, directions = np.linalg.eigh(points_mm.T @ points_mm / len(points_mm))
        return cls((directions * np.sqrt(variances.clip(0)))[:, ::-1].copy())

    @cached_property
    def sides_mm(self) -> Floats:
        """The sides of the box with the same spread, longest first."""
        return np.asarray(np.sqrt(12 * np.square(self.axes_mm).sum(axis=0)))

    @cached_property
    def radius_mm(self) -> float:
        """The RMS distance of the part's points from their centre."""
        return float(np.linalg.norm(self.axes_mm))

    def distances_mm(self, poses: Floats, other: Floats) -> Floats:
        """The RMS distance between the part's points under each pose and under one other."""
        return _distances(np.ascontiguousarray(poses), np.ascontiguousarray(other), self.axes_mm)

    def distinct(self, poses: Floats, apart_mm: float, limit: int) -> Ints:
        """The first `limit` poses that each lie `apart_mm` from all those chosen before."""
        return _distinct(np.ascontiguousarray(poses), self.axes_mm, apart_mm**2, limit)


@kernel
def _marks(poses: Floats, axes: Floats) -> Floats:
    """Twelve numbers a pose, between which the distance is the part's RMS displacement."""
    marks = np.zeros((len(poses), 12))
    for n in range(len(poses)):
        for i in range(3):
            marks[n, 9 + i] = poses[n, i, 3]
            for j in range(3):
                for k in range(3):
                    marks[n, 3 * i + j] += poses[n, i, k] * axes[k, j]
    return marks


@kernel
def _distances(poses: Floats, other: Floats, axes: Floats) -> Floats:
    marks, own, result = (
        _marks(poses, axes),
        _marks(other.reshape(1, 4, 4), axes),
        np.zeros(len(poses)),
    )
    for n in range(len(poses)):
        for i in range(12):
            result[n] += (marks[n, i] - own[0, i]) ** 2
        result[n] = np.sqrt(result[n])
    return result


@kernel
def _distinct(poses: Floats, axes: Floats, least_square: float, limit: int) -> Ints:
    marks = _marks(poses, axes)
    chosen, count = np.empty(limit, np.int64), 0
    for n in range(len(marks)):
        for other in chosen[:count]:
            square = 0.0
            for i in range(12):
                square += (marks[n, i] - marks[other, i]) ** 2
            if square < least_square:
                break
        else:
            chosen[count] = n
            count += 1
            if count == limit:
                break
    return chosen[:count]
