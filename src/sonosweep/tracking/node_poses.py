"""From the poses of a sweep's nodes to a pose for each of its frames."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.geometry import adjoint, invert
from sonosweep.core.status import FrameStatus
from sonosweep.core.trajectory import Trajectory
from sonosweep.core.uncertainty import Uncertainty
from sonosweep.speckle.prepared import PreparedSweep


@dataclass(frozen=True, eq=False)
class Origin:
    """The pose that is to be the world, and its error in each mode."""

    pose: Floats
    modes: Floats

    @classmethod
    def of(cls, prepared: PreparedSweep, poses: Floats, errors: Uncertainty | None) -> "Origin":
        """That of a sweep's first frame."""
        first = prepared.nodes[0]
        return cls(poses[first], errors.modes[:, first] if errors else np.zeros((0, 6)))


def by_frame(
    prepared: PreparedSweep,
    poses: Floats,
    uncertainty: Uncertainty | None,
    status: tuple[str, ...],
    origin: Origin | None = None,
) -> Trajectory:
    """A frame that repeats a picture gets that picture's pose. The world is the first frame's,
    unless another `origin` is given."""
    origin = origin or Origin.of(prepared, poses, uncertainty)
    nodes, words = prepared.nodes, np.array(status, object)
    lost = words[nodes] == FrameStatus.NO_CONTACT
    by_number = np.where(lost, FrameStatus.NO_CONTACT, FrameStatus.REPEATED).astype(object)
    by_number[prepared.numbers] = words
    poses = invert(origin.pose) @ poses[nodes]
    if uncertainty is not None:
        steps = np.zeros((len(nodes), 6, 6))
        steps[prepared.numbers] = uncertainty.step_covariances
        modes = uncertainty.modes[:, nodes]
        modes = modes - np.einsum("nij,mj->mni", adjoint(invert(poses)), origin.modes)
        uncertainty = replace(uncertainty, step_covariances=steps, modes=modes)
    return Trajectory(poses=poses, status=tuple(by_number), uncertainty=uncertainty)
