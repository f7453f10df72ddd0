"""A point of the volume moves with the frame that passes nearest to it."""

import drawn
import numpy as np

from sonosweep.core.geometry import transform_points
from sonosweep.tracking.reference.matches import nearest_frames
from sonosweep.workflows.inputs import as_scan


def test_a_point_in_a_frame_of_a_fan_belongs_to_that_frame():
    poses = drawn.posed(np.linspace(0, 20, 30), tilt_deg=np.linspace(-15, 15, 30), yaw_deg=8)
    rng = np.random.default_rng(0)
    frames = rng.integers(30, size=200)
    in_plane = rng.uniform([2, 2, -0.1], [27, 22, 0.1], (200, 3))
    points = transform_points(poses, in_plane)[frames, np.arange(200)]

    assert np.array_equal(nearest_frames(as_scan(*drawn.even(90, poses)), poses, points), frames)
