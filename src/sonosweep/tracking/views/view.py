"""A sweep or a still, with the few numbers by which its path may be stretched and bent.

Speckle tells a hand's slides and its changes of speed, but hardly the length or the tilt. So a
path is taken as an arc, which a `shape` describes, and the sway about that arc.
"""

from dataclasses import dataclass, field

import numpy as np

from sonosweep.core.arrays import Bools, Floats, Ints
from sonosweep.core.geometry import (
    compose_steps,
    invert,
    pose_from_rotvec_translation,
    rotvec_translation_from_pose,
    steps_between,
)
from sonosweep.tracking.views.stack import Stack, Thumbnails

# A shape's parts: the length's logarithm, the fan in radians, and steady slides a millimetre.
LOG_LENGTH, FAN, SLIDES = 0, 1, slice(2, 4)
_IN_PLANE = np.array([0, 0, 1, 1, 1, 0])
_STACK_LENGTHS = 1.25  # stacks are made anew for lengths that differ by this factor


def arcs(shapes: Floats, shares: Floats) -> Floats:
    """The poses at `shares` of the way from an arc's middle: (..., 4), (n,) -> (..., n, 4, 4)."""
    run_mm, tilt = np.exp(shapes[..., [LOG_LENGTH]]) * shares, shapes[..., [FAN]] * shares
    poses = np.zeros((*run_mm.shape, 4, 4))
    poses[..., 0, 0] = poses[..., 3, 3] = 1
    poses[..., 1, 1] = poses[..., 2, 2] = np.cos(tilt)
    poses[..., 2, 1], poses[..., 1, 2] = np.sin(tilt), -np.sin(tilt)
    chord_mm = run_mm * np.sinc(tilt / (2 * np.pi))
    poses[..., 1, 3], poses[..., 2, 3] = -chord_mm * np.sin(tilt / 2), chord_mm * np.cos(tilt / 2)
    poses[..., :2, 3] += run_mm[..., None] * shapes[..., None, SLIDES]
    return poses


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """`run` are the nodes of its longest pass, in their order along z.

    Every node lies at one of `shares` of that pass from its middle, and `sways` from the arc there.
    `shape` is the sweep's own estimate. Poses have their origin at the region's centre.
    """

    thumbnails: Thumbnails
    run: Ints
    shares: Floats
    sways: Floats
    shape: Floats
    _stacks: dict[tuple[float, int], Stack] = field(default_factory=dict)

    @classmethod
    def of_sweep(cls, thumbnails: Thumbnails, poses: Floats, in_contact: Bools) -> "View":
        steps = steps_of(poses)
        along_mm, fans = travel(steps).T
        ends = int(along_mm.argmin()), int(along_mm.argmax())
        nodes = np.linspace(*ends, abs(ends[1] - ends[0]) + 1).round().astype(np.int64)
        reached = np.maximum.accumulate(along_mm[nodes])
        run = nodes[(np.diff(reached, prepend=-np.inf) > 0) & in_contact[nodes]]
        run = run if len(run) > 1 else np.array(ends)
        length_mm = max(np.ptp(along_mm[run]), 1e-6)
        shares = (along_mm - along_mm[run[0]]) / length_mm - 0.5
        shape = np.array([np.log(length_mm), fans[run[-1]] - fans[run[0]], 0, 0])
        in_plane = np.pad(steps * _IN_PLANE, ((1, 0), (0, 0)))
        sways = compose_steps(pose_from_rotvec_translation(in_plane))
        sways = invert(sways[run[abs(shares[run]).argmin()]]) @ sways
        return cls(thumbnails=thumbnails, run=run, shares=shares, sways=sways, shape=shape)

    @classmethod
    def of_still(cls, thumbnails: Thumbnails) -> "View":
        return cls(
            thumbnails=thumbnails,
            run=np.zeros(1, np.int64),
            shares=np.zeros(1),
            sways=np.eye(4)[None],
            shape=np.zeros(4),
        )

    @property
    def is_still(self) -> bool:
        return len(self.shares) == 1

    @property
    def side_mm(self) -> float:
        return self.thumbnails.side_mm

    def poses(self, shapes: Floats, nodes: Ints | slice = slice(None)) -> Floats:
        """In the space of the arc's middle: (..., nodes, 4, 4)."""
        return np.asarray(arcs(shapes, self.shares[nodes]) @ self.sways[nodes])

    def stack(self, level: float, log_length: float) -> Stack:
        """Slabs as thick as the level's smoothing, if the pass is about that long."""
        steps = 0 if self.is_still else round(log_length / np.log(_STACK_LENGTHS))
        if (level, steps) not in self._stacks:
            along_mm = self.shares[self.run] * _STACK_LENGTHS**steps
            self._stacks[level, steps] = self.thumbnails.stack(level, self.run, along_mm)
        return self._stacks[level, steps]


def steps_of(poses: Floats) -> Floats:
    """The twist from each pose to the next: (n - 1, 6)."""
    return rotvec_translation_from_pose(steps_between(poses))


def travel(steps: Floats) -> Floats:
    """For each pose, the sums of the steps along the frames' normal and of their tilts: (n, 2)."""
    return np.asarray(np.pad(steps[:, [5, 0]].cumsum(axis=0), ((1, 0), (0, 0))))
