"""The ways in which a trajectory may be wrong, as coefficients that bend it."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.geometry import (
    adjoint,
    compose_steps,
    invert,
    point_jacobian,
    pose_from_rotvec_translation,
    rotvec_translation_from_pose,
    steps_between,
    transform_points,
)
from sonosweep.core.region import Region
from sonosweep.core.trajectory import Trajectory
from sonosweep.core.uncertainty import Uncertainty

_RIGID_SD = np.array([1.0, 1.0, 1.0, 50.0, 50.0, 50.0])  # as good as unknown
_SEGMENTS = 16  # the random walk is bent at this many joints
_STRETCH_SD = 0.25  # relative, of a length that the poses state too firmly
_SLACK_TURNS_RAD = (0.2, 0.1, 0.07)  # sd over the whole sweep; speckle senses tilt least
_SLACK_SLIDES = (0.1, 0.05, 0.15)  # sd for each millimetre of travel
_SLACK_WAVES = 8
_RESIZING_SD = 0.01  # tissue is never quite the size in two scans, however well they match
_KEPT_VARIANCE = 0.9999


@dataclass(frozen=True, eq=False)
class DeformationBasis:
    """A trajectory as a function of coefficients, each with a standard normal prior.

    `changes`, (coefficients, frames, 6), are twists added to the step that leads to each frame, so
    that a large coefficient still gives a smooth path. The first six move the whole sweep, and
    those up to `stated` are the trajectory's own errors. The rest are slack, for errors that it
    does not state: a stretch, then cosines on every axis. Exact poses have only the first six.
    """

    steps: Floats
    changes: Floats
    stated: int

    @classmethod
    def of(cls, trajectory: Trajectory, region: Region) -> "DeformationBasis":
        poses, own = trajectory.poses, trajectory.uncertainty
        steps = np.concatenate([poses[:1], steps_between(poses)])
        rigid = np.zeros((6, len(poses), 6))
        rigid[:, 0] = np.diag(_RIGID_SD)
        if own is None:
            return cls(steps, rigid, len(rigid))
        before = np.pad(own.modes[:, :-1], ((0, 0), (1, 0), (0, 0)))
        shared = own.modes - _applied(adjoint(invert(steps)), before)
        stated = np.concatenate([rigid, shared, _walk(own.step_covariances)])
        return cls(steps, np.concatenate([stated, _slack(steps, region)]), len(stated))

    @property
    def is_rigid(self) -> bool:
        return len(self.changes) == self.stated

    def stretched(self, factor: float) -> Floats:
        """The coefficients that multiply every distance along the sweep."""
        coefficients = np.zeros(len(self.changes))
        coefficients[self.stated : self.stated + 1] = (factor - 1) / _STRETCH_SD
        return coefficients

    def prior_sd(self, stretch: float = 1.0, waves: float = 1.0) -> Floats:
        """The deviation of each coefficient, when only these shares of the slack are allowed."""
        prior_sd = np.ones(len(self.changes))
        prior_sd[self.stated :] = waves
        prior_sd[self.stated : self.stated + 1] = stretch
        return prior_sd

    def poses(self, coefficients: Floats) -> Floats:
        """The bent poses: (frames, 4, 4)."""
        chain = self.steps @ pose_from_rotvec_translation(
            np.tensordot(coefficients, self.changes, 1)
        )
        return compose_steps(chain)

    def stretch(self, coefficients: Floats, centre_mm: Floats) -> float:
        """By how much the coefficients multiply travel along z. Below 0 the sweep is inside out."""
        along_mm = transform_points(self.steps[1:], [centre_mm])[:, 0, 2]
        added_mm = np.tensordot(coefficients, self.changes[:, 1:], 1) @ point_jacobian(centre_mm)[2]
        return 1 + float(added_mm @ along_mm / (along_mm @ along_mm + 1e-12))

    def world_twists(self, poses: Floats) -> Floats:
        """The world Jacobian of these bent poses: (frames, 6, coefficients)."""
        return np.asarray(np.cumsum(adjoint(poses) @ self.changes.transpose(1, 2, 0), axis=0))

    def uncertainty(
        self, poses: Floats, root: Floats, own: Uncertainty, region: Region
    ) -> Uncertainty:
        """The poses' errors when the coefficients' covariance is `root @ root.T`, in few modes."""
        modes = adjoint(invert(poses)) @ self.world_twists(poses) @ root
        centres_mm = transform_points(poses, [region.centre_mm])
        stretch = _RESIZING_SD * (centres_mm - centres_mm.mean(axis=0)) @ poses[:, :3, :3]
        modes = np.dstack([modes, np.pad(stretch[:, 0], ((0, 0), (3, 0)))])
        jacobians = point_jacobian(region.points_mm)
        moved = (jacobians.mT @ jacobians).mean(axis=0) @ modes
        variances, mixes = np.linalg.eigh(np.tensordot(modes, moved, ((0, 1), (0, 1))))
        kept = np.cumsum(variances) > (1 - _KEPT_VARIANCE) * variances.sum()
        # Between joints the walk is a Brownian bridge: on average a sixth of a segment's variance.
        return Uncertainty(
            step_covariances=own.step_covariances / (3 * _SEGMENTS),
            modes=np.ascontiguousarray((modes @ mixes[:, kept]).transpose(2, 0, 1)[::-1]),
        )


def _applied(matrices: Floats, twists: Floats) -> Floats:
    """Each frame's matrix times that frame's twist of every mode."""
    return np.asarray((matrices @ twists.transpose(1, 2, 0)).transpose(2, 0, 1))


def _walk(covariances: Floats) -> Floats:
    """The steps' expected errors, given their sum over each segment."""
    count = len(covariances)
    changes = np.zeros((min(_SEGMENTS, count), 6, count, 6))
    for change, frames in zip(changes, np.array_split(np.arange(count), len(changes)), strict=True):
        variances, axes = np.linalg.eigh(covariances[frames].sum(axis=0))
        whitening = axes / np.sqrt(np.maximum(variances, 1e-14))
        change[:, frames] = (covariances[frames] @ whitening).transpose(2, 0, 1)
    return changes.reshape(-1, count, 6)


def _slack(steps: Floats, region: Region) -> Floats:
    from_centre = pose_from_rotvec_translation([0, 0, 0, *region.centre_mm])
    twists = rotvec_translation_from_pose(invert(from_centre) @ steps @ from_centre)
    travel_mm = abs(transform_points(steps, region.points_mm[::20])[..., 2]).mean(axis=1)
    twists[0] = travel_mm[0] = 0
    total_mm = travel_mm.sum() + 1e-9
    along_mm = np.copysign(travel_mm, twists[:, 5])
    orders = np.arange(_SLACK_WAVES)[:, None]
    waves = np.cos(np.pi * orders * np.cumsum(travel_mm) / total_mm) / (1 + orders) * along_mm
    sizes = np.diag([*np.divide(_SLACK_TURNS_RAD, total_mm), *_SLACK_SLIDES])
    slack = (waves[:, None, :, None] * sizes[:, None]).reshape(-1, len(steps), 6)
    stretch = _STRETCH_SD * twists * [1, 1, 0, 0, 0, 1]
    return np.asarray(np.concatenate([stretch[None], slack]) @ adjoint(from_centre).T)
