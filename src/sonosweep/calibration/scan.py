"""A sweep with what is known of its motion."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sonosweep.core.arrays import Floats
from sonosweep.core.geometry import (
    MIRROR_SIGNS,
    rotvec_translation_from_pose,
    steps_between,
    transform_points,
)
from sonosweep.probe.beam import Beam
from sonosweep.speckle.measurements import PairMeasurements
from sonosweep.speckle.prepared import PreparedSweep
from sonosweep.tracking.apparent import OUT_OF_PLANE, ApparentMotion, lever_arms
from sonosweep.tracking.corrections import unit_for_length

JITTER_NODES = 2.0  # a tracker's jitter is gone from a mean over about this many steps each way


@dataclass(frozen=True, eq=False)
class CalibrationScan:
    """A sweep with a pose for each of its frames, or else with its length and that's deviation.

    A crossing view also gives the `fan`, in radians with its deviation.
    """

    prepared: PreparedSweep
    poses: Floats | None = None
    length_mm: float = 0.0
    length_sd_mm: float = 0.0
    fan: tuple[float, float] | None = None

    @property
    def is_tracked_freehand(self) -> bool:
        """Whether a tracker gave the poses. A stage's are parallel, which no tracker's ever are."""
        return self.poses is not None and bool(abs(self.steps_at(np.zeros(2))[:, :3]).max() > 1e-7)

    @property
    def forward(self) -> bool:
        """Whether the known poses end towards +z."""
        return self.poses is None or bool(
            self.steps_at(self.prepared.region.centre_mm[:2])[:, 5].sum() >= 0
        )

    def known_steps(self, motion: ApparentMotion) -> Floats:
        """The twists between the nodes where `motion` has them, mirrored if need be to go its way.

        With only a length they are the motion's own, in millimetres, and turn only by the fan.
        """
        if self.poses is None:
            steps = motion.steps * [0, 0, 0, 1, 1, 1]
            fan_rad = self.fan[0] if self.fan else 0.0
            steps[:, 5] *= unit_for_length(steps, self.length_mm / np.sinc(fan_rad / (2 * np.pi)))
            steps[:, 0] = fan_rad * steps[:, 5] / abs(steps[:, 5].sum())
            steps[:, 5] += steps[:, 0] * (motion.pivot_mm[1] - self.prepared.region.centre_mm[1])
            return steps
        steps = self.steps_at(motion.slide_at_mm)
        steps[:, 5] = self.steps_at(motion.pivot_mm)[:, 5]
        return steps if motion.steps[:, 5] @ trend(steps[:, 5]) >= 0 else steps * MIRROR_SIGNS

    def steps_at(self, at_mm: Floats) -> Floats:
        """The poses' twists between the nodes, at a point (x, y) of frame space."""
        assert self.poses is not None
        poses, at_mm = self.poses[self.prepared.numbers], np.append(at_mm, 0)
        moves = steps_between(poses)
        return np.column_stack(
            [
                rotvec_translation_from_pose(moves)[:, :3],
                transform_points(moves, [at_mm])[:, 0] - at_mm,
            ]
        )


def known_positions(scan: CalibrationScan, motion: ApparentMotion) -> Floats:
    """Each node's summed z, tilt and yaw, with z at the origin of frame space: (nodes, 3)."""
    steps = scan.known_steps(motion)[:, OUT_OF_PLANE]
    steps[:, 0] = steps @ lever_arms(np.zeros((1, 2)), motion.pivot_mm)[0]
    return np.cumsum(np.vstack([np.zeros(3), steps]), axis=0)


def pair_distances_mm(measured: PairMeasurements, beam: Beam, positions: Floats) -> Floats:
    """How far each patch of each pair lay apart, as its speckle senses it: (pairs, patches)."""
    moves = positions[measured.pairs[:, 1]] - positions[measured.pairs[:, 0]]
    return np.asarray(abs(moves @ lever_arms(beam.sensed_mm(measured.centres_mm), np.zeros(2)).T))


def trend(values: Floats, nodes: float = 3.0) -> Floats:
    """Smooth along the sweep."""
    return np.asarray(gaussian_filter1d(values, nodes, axis=0, mode="reflect"))


def senses(steps_mm: Floats) -> Floats:
    """The way that the probe was going at each step, 1 or -1, ignoring a tracker's jitter."""
    return np.where(trend(steps_mm, JITTER_NODES) < 0, -1.0, 1.0)
