"""A sweep together with its poses and its scanned region."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding
from sonosweep.core.region import Region
from sonosweep.core.sweep import Sweep
from sonosweep.core.trajectory import Trajectory

if TYPE_CHECKING:  # it loads Numba, which a table of poses does not need
    from sonosweep.core.sharing import Shareable

_REACH_MM = 2000.0  # longer than any body


@dataclass(frozen=True, kw_only=True, eq=False)
class MatchedFrame:
    """A `frame` of the named `view`, and where it lies in the space of a sweep's frame `near`.

    `correlation` is that of the anatomy over all that the two views share.
    """

    view: str
    sweep: Sweep
    region: Region
    frame: int
    near: int
    near_from_frame: Floats
    crosses: bool
    correlation: float


@dataclass(frozen=True, eq=False)
class TrackedSweep:
    """Everything that volumes, slices and measurements are made from."""

    sweep: Sweep
    trajectory: Trajectory
    region: Region
    matched: tuple[MatchedFrame, ...] = ()

    def __post_init__(self) -> None:
        self.trajectory.require_frames(self.sweep.frames)
        if (usable := int(self.trajectory.usable.sum())) < 2:
            raise InputError(
                f"Only {usable} of the {len(self.sweep)} frames can be placed; a volume needs two.",
                hint="Record a clip in which the probe moves and keeps contact.",
            )
        frames = np.flatnonzero(self.trajectory.usable)
        places_mm = self.trajectory.poses[frames, :3, 3]
        strays_mm = abs(places_mm - np.median(places_mm, axis=0)).max(axis=1)
        if strays_mm.max() > _REACH_MM:
            raise InputError(
                f"Frame {frames[strays_mm.argmax()]} lies {strays_mm.max():.4g} mm from the rest "
                f"of the sweep; the limit is {_REACH_MM:g} mm.",
                hint="Correct its pose, or set its status to no_pose to leave it out.",
            )

    @cached_property
    def shareable(self) -> "Shareable":
        """What may be shown of each frame. All the outputs of a job share its search for text."""
        from sonosweep.core.sharing import Shareable

        return Shareable(self.sweep.frames, self.region)

    @property
    def usable_poses(self) -> Floats:
        """The poses of the frames that go into a volume."""
        return self.trajectory.poses[self.trajectory.usable]

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The doubts about the frames and the poses, each once."""
        return tuple(dict.fromkeys((*self.sweep.findings, *self.trajectory.findings)))
