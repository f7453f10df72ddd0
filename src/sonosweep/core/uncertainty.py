"""How wrong a trajectory may be."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.geometry import MIRROR_SIGNS, adjoint, invert, point_jacobian

Z_95 = 1.96  # standard deviations on either side that hold 95% of a Gaussian


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Uncertainty:
    """A Gaussian model of the errors of all poses together.

    The true pose of a frame is `pose @ pose_from_rotvec_translation(error)`: an error is a
    rotation vector in radians, then a shift in millimetres. It is the sum of a walk and of modes.

    Parameters
    ----------
    step_covariances
        (frames, 6, 6): what each frame adds to the error of the one before it, independently of
        the others, so that it accumulates as a random walk.
    modes
        (modes, frames, 6): errors that many frames share, such as the calibration's scale. Each is
        the error of every frame for one standard deviation of one independent cause.
    scale_sd
        Repeats, for people to read, the relative error of the elevation scale in `modes`.

    Examples
    --------
    >>> steps = np.tile(np.diag([0, 0, 0, 0, 0, 0.01]), (4, 1, 1))  # 0.1 mm a step, along z
    >>> walk = Uncertainty(step_covariances=steps, modes=np.zeros((0, 4, 6)))
    >>> walk.sd_mm(np.tile(np.eye(4), (4, 1, 1)), np.zeros((1, 3))).round(2)
    array([0.1 , 0.14, 0.17, 0.2 ])
    """

    step_covariances: Floats
    modes: Floats
    scale_sd: float = 0.0

    def __repr__(self) -> str:
        return (
            f"<Uncertainty: a walk of {len(self.step_covariances)} steps, {len(self.modes)} modes>"
        )

    def covariances(self, poses: Floats) -> Floats:
        """The covariance of each frame's error: (frames, 6, 6)."""
        back = adjoint(invert(poses))
        walk = np.cumsum(self._world_steps(poses), axis=0)
        by_frame = self.modes.transpose(1, 2, 0)
        return np.asarray(back @ walk @ back.mT + by_frame @ by_frame.mT)

    def sd_mm(self, poses: Floats, points_mm: Floats) -> Floats:
        """For each frame, the expected RMS position error over points of frame space."""
        jacobians = point_jacobian(points_mm)
        moments = (jacobians.mT @ jacobians).mean(axis=0)
        return np.asarray(np.sqrt((self.covariances(poses) * moments).sum(axis=(1, 2)).clip(0)))

    def variance(self, poses: Floats, gradients: Floats) -> float:
        """The variance of any quantity, given its derivative by each frame's error, (frames, 6)."""
        in_world = np.einsum("ni,nij->nj", gradients, adjoint(invert(poses)))
        from_here_on = np.cumsum(in_world[::-1], axis=0)[::-1]
        walk = np.einsum("ni,nij,nj->", from_here_on, self._world_steps(poses), from_here_on)
        return float(max(walk, 0) + (np.einsum("kni,ni->k", self.modes, gradients) ** 2).sum())

    def modes_at(self, poses: Floats, frames: Ints) -> Floats:
        """All the errors of some rising frames as modes, the walk's too: (modes, frames, 6)."""
        walk = np.cumsum(self._world_steps(poses), axis=0)[frames]
        variances, axes = np.linalg.eigh(np.diff(walk, axis=0, prepend=0 * walk[:1]))
        roots = axes * np.sqrt(variances.clip(0))[:, None]
        reached = np.tri(len(frames))
        walked = np.einsum("nij,sjk,ns->skni", adjoint(invert(poses[frames])), roots, reached)
        return np.concatenate([self.modes[:, frames], walked.reshape(-1, len(frames), 6)])

    def mirrored(self) -> "Uncertainty":
        """The errors of the same poses, each reflected in its own plane."""
        steps = self.step_covariances * np.outer(MIRROR_SIGNS, MIRROR_SIGNS)
        return replace(self, step_covariances=steps, modes=self.modes * MIRROR_SIGNS)

    def select(self, poses: Floats, rows: Ints) -> "Uncertainty":
        """The errors of some rising rows of `poses`. Those of the steps between them add up."""
        walk = np.cumsum(self._world_steps(poses), axis=0)[rows]
        back = adjoint(invert(poses[rows]))
        steps = back @ np.diff(walk, axis=0, prepend=0 * walk[:1]) @ back.mT
        return replace(self, step_covariances=steps, modes=self.modes[:, rows])

    def _world_steps(self, poses: Floats) -> Floats:
        forth = adjoint(poses)
        return np.asarray(forth @ self.step_covariances @ forth.mT)
