"""How two views lie in each other, in few enough numbers to be found from afar."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.geometry import pose_from_rotvec_translation
from sonosweep.tracking.parameters import PARAMETERS
from sonosweep.tracking.views.comparison import Comparison
from sonosweep.tracking.views.stack import Stack
from sonosweep.tracking.views.view import LOG_LENGTH, SLIDES, View

# The unknowns: both shapes, the moving view's strain along the beam, and a twist of its place.
FIXED, MOVING, STRAIN, _TWIST, _UNKNOWNS = slice(4), slice(4, 8), 8, slice(9, None), 15
_TILES, _STILL_TILES = (3, 5), (6, 10)
_NUDGE = 1e-5
_LEAST_GAIN = 0.5  # off the peak the correlation is lower than its curvature, and would overshoot
_SETTLED = 0.04  # the RMS move of a round, in deviations of the smoothing
_SLIDE_SD = 0.08, 0.04  # of what a sweep's own steady slides miss, a millimetre


@dataclass(frozen=True, kw_only=True, eq=False)
class Arrangement:
    """The `moving` view in the space of the `fixed` one's arc.

    `placement` holds a reflection if the moving probe went towards its own -z. With `only`, just
    the slab at that node of the moving view counts. Views that do not cross cannot measure the
    fixed one's shape, which is then held.
    """

    fixed: View
    moving: View
    numbers: Floats
    placement: Floats
    is_crossing: bool
    only: int | None = None

    @classmethod
    def of(
        cls, fixed: View, moving: View, shapes: Floats, node: int, pose: Floats, **rest: object
    ) -> "Arrangement":
        """With both views' `shapes`, and this pose for one of the moving nodes."""
        placement = pose @ np.linalg.inv(moving.poses(shapes[MOVING], np.array([node]))[0])
        numbers = np.pad(shapes, (0, _UNKNOWNS - len(shapes)))
        return cls(fixed=fixed, moving=moving, numbers=numbers, placement=placement, **rest)  # type: ignore[arg-type]

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.placement) < 0)

    def placed(self, numbers: Floats) -> Floats:
        """From the moving view's arc to the fixed one's."""
        return np.asarray(self.placement @ pose_from_rotvec_translation(numbers[..., _TWIST]))

    def stacks(self, level: float) -> tuple[Stack, Stack]:
        fixed = self.fixed.stack(level, self.numbers[FIXED][LOG_LENGTH])
        moving = self.moving.stack(level, self.numbers[MOVING][LOG_LENGTH])
        if self.only is None:
            return fixed, moving
        index = int(abs(moving.keys - self.only).argmin())
        return fixed, moving.select(slice(index, index + 1))

    def poses(
        self, fixed_nodes: Ints, moving_nodes: Ints, numbers: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Those of both views, for its own `numbers` or for many others."""
        numbers = self.numbers if numbers is None else numbers
        placed = self.placed(numbers)
        moving = placed[..., None, :, :] @ self.moving.poses(numbers[..., MOVING], moving_nodes)
        moving[..., 1] *= 1 + numbers[..., STRAIN, None, None]
        return self.fixed.poses(numbers[..., FIXED], fixed_nodes), moving

    def compared(self, level: float, stacks: tuple[Stack, Stack] | None = None) -> Comparison:
        fixed, moving = stacks or self.stacks(level)
        fixed_poses, moving_poses = self.poses(fixed.keys, moving.keys)
        tiles = _TILES if len(moving.keys) > 1 else _STILL_TILES
        return Comparison.of(fixed, fixed_poses, moving, moving_poses, tiles)

    def apart_mm(self, seen: Comparison, other: "Arrangement") -> float:
        """How far the other parts the tissue that meets in a comparison of this one, as an RMS."""
        nodes = seen.fixed.keys, seen.moving.keys
        own, others = self.poses(*nodes), other.poses(*nodes)
        shares = seen.shares(*own)
        moves = seen.landed_mm(*others, shares) - seen.landed_mm(*own, shares)
        return float(np.sqrt((moves**2).sum() / max(len(moves), 1)))

    def refined(self, level: float, rounds: int) -> "Arrangement":
        """Gauss-Newton on the correlation, from within about two of the level's deviations."""
        found, stacks = self, self.stacks(level)
        stiffness = np.zeros(_UNKNOWNS)
        stiffness[FIXED][SLIDES] = stiffness[MOVING][SLIDES] = np.power(_SLIDE_SD, -2)
        stiffness[STRAIN] = PARAMETERS.view_strain_sd**-2
        reach_mm = self.fixed.side_mm
        damping = np.power([0.3, 0.5, 1, 1] * 2 + [1] + [0.3] * 3 + [reach_mm / 5] * 3, -2.0)
        damping[FIXED] *= 1 if self.is_crossing else 1e12
        for _ in range(rounds):
            seen = found.compared(level, stacks)
            if (gain := seen.correlation) <= 0 or not seen.shared.any():
                break
            nudged = found.numbers + _NUDGE * np.eye(_UNKNOWNS + 1, _UNKNOWNS, -1)
            fixed, moving = found.poses(stacks[0].keys, stacks[1].keys, nudged)
            landed_mm = seen.landed_mm(fixed, moving, seen.shares(fixed[0], moving[0]))
            jacobians = (landed_mm[1:] - landed_mm[0]).transpose(1, 2, 0) / _NUDGE
            weight = seen.independence * gain / (1.01 - gain**2)
            flat = jacobians.reshape(-1, _UNKNOWNS).T
            information = (
                weight
                * max(gain, _LEAST_GAIN)
                * flat
                @ (seen.information @ jacobians).reshape(-1, _UNKNOWNS)
            )
            gradient = weight * flat @ seen.pulls.ravel() - stiffness * found.numbers
            step = np.linalg.solve(information + np.diag(stiffness + damping), gradient)
            found = replace(found, numbers=found.numbers + step)
            if np.sqrt(np.mean((jacobians @ step) ** 2)) < _SETTLED * stacks[0].smoothing_mm:
                break
        return found
