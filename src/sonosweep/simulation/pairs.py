"""A second view of what a simulation scanned: across it, or beside it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import invert, pose_from_rotvec_translation
from sonosweep.core.trajectory import Trajectory
from sonosweep.simulation.scan import Simulation, simulate
from sonosweep.simulation.scanner import Scanner


def second_view(
    first: Simulation,
    poses: ArrayLike,
    scanner: Scanner | None = None,
    *,
    turn_deg: float = 90.0,
    shift_mm: float = 0.0,
    pressure: float = 0.0,
    rng: np.random.Generator | int | None = None,
) -> Simulation:
    """Lift the probe, turn and shift it, and scan the same anatomy again with new speckle.

    Parameters
    ----------
    first
        The first scan. The second one's truth is in its world.
    poses
        The second path, from anywhere. Its middle is put at the first's. One pose makes a still.
    scanner
        By default the first's.
    turn_deg
        The turn round the beam: about 90 or -90 to cross, and 0 or 180 for a parallel pass.
    shift_mm
        How far the probe is moved along the first view's x.
    pressure, rng
        As for `simulate`.

    Returns
    -------
    Simulation

    Raises
    ------
    InputError
        If the turn or the shift is not finite, and as `simulate` does.

    Examples
    --------
    >>> from sonosweep.simulation import stepped_path
    >>> across = simulate(stepped_path(3, 1.0), phantom="tissue", rng=0)
    >>> along = second_view(across, stepped_path(3, 1.0), rng=1)
    >>> np.diff(along.truth.centres_mm, axis=0)[0].round(6) + 0
    array([1., 0., 0.])
    """
    if not np.isfinite([turn_deg, shift_mm]).all():
        raise InputError("The turn and the shift of a second view must be finite.")
    rng, scanner = np.random.default_rng(rng), scanner or first.scanner
    path, truth = Trajectory(poses=np.asarray(poses, float)).poses, first.truth.poses
    (first_x, first_y), (x, y) = first.scanner.face_mm, scanner.face_mm
    there = pose_from_rotvec_translation(
        [0, np.radians(turn_deg), 0, first_x + shift_mm, first_y, 0]
    )
    from_face = pose_from_rotvec_translation([0, 0, 0, -x, -y, 0])
    placed = _middle(truth) @ there @ from_face @ invert(_middle(path)) @ path
    phantom = replace(first.phantom, speckle_seed=int(rng.integers(2**61)))
    return simulate(placed, scanner, phantom, pressure=pressure, rng=rng)


def _middle(poses: Floats) -> Floats:
    """The middle frame's pose, or where the path goes back, that of the middle of its ground."""
    along_mm = (invert(poses[0]) @ poses)[:, 2, 3]
    goes_back = np.ptp(along_mm) > 2 * abs(along_mm[-1])
    return np.asarray(
        poses[np.argsort(along_mm)[len(poses) // 2] if goes_back else len(poses) // 2]
    )
