"""A sweep together with its poses and its scanned region."""

from dataclasses import dataclass

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding
from sonosweep.core.region import Region
from sonosweep.core.sweep import Sweep
from sonosweep.core.trajectory import Trajectory


@dataclass(frozen=True, eq=False)
class Scan:
    """Everything that volumes, slices and measurements are made from."""

    sweep: Sweep
    trajectory: Trajectory
    region: Region

    def __post_init__(self) -> None:
        if len(self.sweep) != len(self.trajectory):
            raise InputError(
                f"There are {len(self.trajectory)} poses for {len(self.sweep)} frames.",
                hint="Give one pose for each frame.",
            )
        if (usable := int(self.trajectory.usable.sum())) < 2:
            raise InputError(
                f"Only {usable} of the {len(self.sweep)} frames can be placed; a volume needs two.",
                hint="Record a clip in which the probe moves and keeps contact.",
            )

    @property
    def usable_poses(self) -> Floats:
        """The poses of the frames that go into a volume."""
        return self.trajectory.poses[self.trajectory.usable]

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The doubts about the frames and the poses, each once."""
        return tuple(dict.fromkeys((*self.sweep.findings, *self.trajectory.findings)))
