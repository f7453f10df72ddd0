"""Each tile's best shift, with an information that the two views themselves vouch for.

Speckle gives a picture steep gradients in every direction, even along a muscle's fibres, where
nothing tells one place from another. So the information is not taken from the gradients. It is
K V^-1 K, Godambe's sandwich: K is how the pull on the tiles really answers a shift, and V how the
pulls of large parts of the overlap scatter.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.geometry import pose_from_rotvec_translation
from sonosweep.tracking.factors.view_match import Meeting, ViewMatch
from sonosweep.tracking.views.comparison import Comparison, correlations
from sonosweep.tracking.views.stack import Stack

_TILES, _STILL_TILES = (6, 10), (10, 16)
_PARTS, _STILL_PARTS = (5, 3, 5), (1, 5, 8)  # that err independently
_CHANCE = 2.0  # standard errors of K that chance may have made
_STEADY, _STIFFEST = 0.5, 4.0
_BEST = 0.9  # no tile's correlation counts for more


@dataclass(frozen=True, kw_only=True, eq=False)
class Matcher:
    """Two stacks, with each tile's own correlation as its `gains`.

    `scaling` turns the gradients' information into the sandwich, and `pulling` their pulls.
    `least_curvature` is K's smallest share of what the gradients promise, and `worth` the logarithm
    of the determinant of all the information.
    """

    fixed: Stack
    moving: Stack
    gains: Floats
    scaling: Floats
    pulling: Floats
    least_curvature: float
    worth: float

    @classmethod
    def of(
        cls, fixed: Stack, moving: Stack, fixed_poses: Floats, moving_poses: Floats
    ) -> "Matcher":
        """Judge the match at poses that are nearly right."""
        seen = _compared(fixed, moving, fixed_poses, moving_poses)
        gains = correlations(uniform_filter(seen.sums, (5, 3, 3, 1), mode="constant")).clip(
            0, _BEST
        )
        information, pulls = _weighted(seen, gains)
        whiten = _power(information.sum(axis=0) + 1e-9 * np.eye(3), -0.5)

        answers = []
        for shift_mm in np.diag(fixed.grid[[2, 3, 2]] / 2):
            moves = pose_from_rotvec_translation(np.pad([shift_mm, -shift_mm], ((0, 0), (3, 0))))
            shifted = (_compared(fixed, moving, fixed_poses @ move, moving_poses) for move in moves)
            more, less = (_weighted(each, gains)[1].sum(axis=0) for each in shifted)
            answers.append((more - less) / (2 * shift_mm.sum()))
        sizes, axes = np.linalg.eigh(
            whiten @ (np.array(answers) + np.transpose(answers)) @ whiten / 2
        )
        usual = np.average(gains[seen.shared], weights=gains[seen.shared] + 1e-9) + 1e-9
        by_chance = _CHANCE / usual / np.sqrt(seen.independent_samples + 1)
        curvature = axes * (sizes - by_chance).clip(1e-4) @ axes.T

        parts = _parts(seen)
        sums = np.column_stack([np.bincount(parts, pull) for pull in (pulls @ whiten).T])
        scatter = sums.T @ sums + 1e-9 * np.eye(3)
        weighing = curvature @ np.linalg.inv(scatter)
        colour = np.linalg.inv(whiten)
        return cls(
            fixed=fixed,
            moving=moving,
            gains=gains,
            scaling=colour @ _power(weighing @ curvature, 0.5) @ whiten,
            pulling=colour @ weighing @ whiten,
            least_curvature=float(np.linalg.eigvalsh(curvature)[0]),
            worth=float(np.linalg.slogdet(colour @ weighing @ curvature @ colour)[1]),
        )

    def factor(
        self,
        poses: tuple[Floats, Floats],
        meeting: Meeting,
        first_nodes: tuple[int, int],
        is_stepping: bool,
    ) -> tuple[ViewMatch, Comparison]:
        """The matches as seen from these poses, between views whose nodes start at these.

        For a step, a faint match is made stiffer, since some of its parts answer far more than K.
        """
        seen = _compared(self.fixed, self.moving, *poses)
        information, pulls = _weighted(seen, self.gains)
        information = self.scaling @ information @ self.scaling.T
        if is_stepping:
            information *= np.clip(_STEADY / self.least_curvature, 1, _STIFFEST)
        ridge = 1e-3 * np.trace(information, axis1=1, axis2=2) + 1e-12
        roots = np.linalg.cholesky(information + ridge[:, None, None] * np.eye(3)).mT
        shares = seen.shares(*poses)
        targets = roots @ seen.landed_mm(*poses, shares)[..., None]
        targets += np.linalg.solve(roots.mT, (pulls @ self.pulling.T)[..., None])
        fixed_nodes = first_nodes[0] + self.fixed.keys[seen.keys[:, :2]]
        match = ViewMatch(
            meeting=meeting,
            nodes=np.column_stack(
                [fixed_nodes, first_nodes[1] + self.moving.keys[seen.keys[:, 2]]]
            ),
            shares=shares,
            points_mm=seen.points_mm,
            roots=roots,
            targets=targets[..., 0],
        )
        return match, seen


def _compared(fixed: Stack, moving: Stack, fixed_poses: Floats, moving_poses: Floats) -> Comparison:
    tiles = _TILES if len(moving.keys) > 1 else _STILL_TILES
    return Comparison.of(fixed, fixed_poses, moving, moving_poses, tiles)


def _weighted(seen: Comparison, gains: Floats) -> tuple[Floats, Floats]:
    """The information and the pull of each shared tile, were b its gain times a plus noise."""
    gain = gains[seen.shared]
    weights = gain / (1 - gain**2)
    return (gain * weights)[:, None, None] * seen.information, weights[:, None] * seen.pulls


def _parts(seen: Comparison) -> Ints:
    """For each shared tile, its part of the overlap."""
    counts = _PARTS if len(seen.moving.keys) > 1 else _STILL_PARTS
    places = [
        (each - each.min()) * count // (np.ptp(each) + 1)
        for each, count in zip(np.nonzero(seen.shared), counts, strict=True)
    ]
    return np.asarray(np.ravel_multi_index(places, counts))


def _power(symmetric: Floats, exponent: float) -> Floats:
    sizes, axes = np.linalg.eigh(symmetric)
    return np.asarray(axes * sizes.clip(1e-30) ** exponent @ axes.T)
