"""The solid that a label's outlines enclose: its volume, the error of that, and its shape.

The volume is the integral of a cover that is 1 inside an outline and blends linearly from each
section to the next, plus the bulge that the areas' curvature implies. For frames that do not cross,
that is planimetry with cubic interpolation of the areas. Since it is an integral over space, frames
may cross, pause and return.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Floats, Ints
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.volume.grid import mean_axes, pixel_mm
from sonosweep.volume.volumetry.area_profile import Profile
from sonosweep.volume.volumetry.sections import Sections, Side

_SAMPLES = 250_000
_STRIDES = 1.2207440846057595 ** -np.arange(1.0, 4)  # the root of x^4 = x + 1 spreads points evenly

# Relative deviations of what no outline shows, set by trials on random lobed shapes: of a slab as
# thick as the organ is wide, and of an end.
_UNSEEN_SD = 0.12
_END_SD = 0.4
_SAMPLING_SD = 0.002  # of the whole, since outlines are pixels and the integral is a sum

_FEATHER_MM = 3.0  # over this distance from the picture's edge, one sweep hands over to another
_END_WEIGHT = 0.1  # of a closed end, which is a guess, beside a place between two outlines
_LENGTHWISE = 0.3  # a vessel at a lesser sine to the frames lies along them


class Solid(Protocol):
    """A shape in the world."""

    @property
    def poses(self) -> Floats:
        """The poses of frames that show it."""

    @property
    def box_mm(self) -> Floats:
        """The corners of one or more boxes that hold it."""

    @property
    def spacing_mm(self) -> float:
        """The usual distance between the outlines or voxels that it rests on."""

    def inwardness(self, points_mm: Floats, /) -> Floats:
        """Smooth values that are higher inside it than outside."""

    def contains(self, points_mm: Floats, /) -> Bools:
        """Whether each point is inside it, as it was drawn."""

    def is_cut(self, points_mm: Floats, along: Floats, /) -> Bools:
        """Whether the picture or the outlines end at each point of a tube of these directions."""


@dataclass(frozen=True, eq=False)
class Integral:
    """A volume and what it depends on.

    `per_outline_mm` is its growth when every outline moves outwards. `gradients`, (sections, 6), is
    its derivative by each section's pose error. `unseen_sd_mm3` is the deviation of what lies
    between and beyond the outlines, and `hidden_mm3` what open ends may hide.
    `open_ends` says, for each end of the profile, whether no further section faces it.
    """

    volume_mm3: float
    enclosed_mm3: float
    per_outline_mm: float
    gradients: Floats
    unseen_sd_mm3: float
    hidden_mm3: float
    open_ends: tuple[bool, ...]


class Organ:
    """One label's sections, joined and closed, in the sweep that they were drawn on."""

    def __init__(self, sections: Sections, scan: TrackedSweep) -> None:
        self.sections, self.poses, self.scan = sections, sections.poses, scan
        self.axes = mean_axes(sections.poses)
        self.profile = Profile(sections, self.axes[:, 2], scan.usable_poses)
        self.spacing_mm = self.profile.spacing_mm
        self._end_lengths_mm = np.array([2 * end.depth_mm + 1e-6 for end in self.profile.ends])
        reach = self._end_lengths_mm.max() * sections.normals[:, None]
        points = np.array([sections.corners_mm - reach, sections.corners_mm + reach]) @ self.axes
        low, high = points.min(axis=(0, 1, 2)), points.max(axis=(0, 1, 2))
        self._low, self._size = low - 0.06 * (high - low), 1.12 * (high - low)

    @property
    def box_mm(self) -> Floats:
        """The eight corners of a box that holds the solid."""
        return np.asarray((self._low + np.argwhere(np.ones((2, 2, 2))) * self._size) @ self.axes.T)

    def samples(self, count: int) -> tuple[Floats, float]:
        """Points spread evenly through the box, and the cubic millimetres that each stands for."""
        in_cube = np.arange(count)[:, None] * _STRIDES % 1
        return (self._low + in_cube * self._size) @ self.axes.T, float(self._size.prod()) / count

    def integral(self, part: Callable[[Floats], Floats] | None = None) -> Integral:
        """Sum the cover over the box. `part` gives this sweep's share of each point."""
        sections, profile = self.sections, self.profile
        points, each_mm3 = self.samples(_SAMPLES)
        near, far, enclosed = sections.around(points)
        end, length_mm = self._end_beyond(near)
        gap_mm = np.where(enclosed, near.away_mm + far.away_mm + 1e-12, length_mm)
        shares = (1 - near.away_mm / gap_mm).clip(0), enclosed * near.away_mm / gap_mm
        depths = [
            sections.depth_mm(side.section, _swung(points, side, other, enclosed))
            for side, other in ((near, far), (far, near))
        ]

        def cover(outwards_mm: float) -> Floats:
            pairs = zip(shares, depths, strict=True)
            return np.asarray(sum(each_mm3 * share * (d > -outwards_mm) for share, d in pairs))

        nudge_mm = 0.1 * float(sections.radii_mm.max())
        whole, wider, own = cover(0.0), cover(nudge_mm), np.ones(len(points))
        if part:
            own[wider > 0] = part(points[wider > 0])
        solid = own * whole
        enclosed_mm3 = float(whole[enclosed].sum())
        own_share = float(solid.sum() / max(whole.sum(), 1e-9))
        bulge_mm3 = max(profile.bulge_mm3, -0.2 * enclosed_mm3)
        volume_mm3 = float(solid.sum()) + own_share * bulge_mm3

        # The solid changes where its cover changes from one section to the next, by as much as
        # the sections move there. An end moves with its section, and stretches with the rest.
        fall = ((depths[0] > 0) * (shares[0] > 0) - 1.0 * (depths[1] > 0) * enclosed) / gap_mm
        fall *= own
        gradients = self._gradients(points, near, -fall * np.where(enclosed, shares[0], 1))
        gradients += self._gradients(points, far, fall * shares[1])
        gradients *= each_mm3 * (whole.sum() + bulge_mm3) / max(enclosed_mm3, 1e-9)

        width_mm = float(sections.areas_mm2.max()) ** 0.5
        unseen = _UNSEEN_SD * solid * enclosed * np.minimum(gap_mm / width_mm, 2)
        slabs = np.bincount(np.minimum(near.section, far.section), unseen)
        ends = np.bincount(end, solid * ~enclosed, minlength=2)
        hidden = [2 * (each.most_mm - each.depth_mm) for each in profile.ends]
        unseen_sds = [*slabs, *(_END_SD * ends), own_share * profile.bulge_mm3 / 2]
        return Integral(
            volume_mm3,
            enclosed_mm3,
            float(own @ (wider - cover(-nudge_mm))) / (2 * nudge_mm),
            gradients,
            float(np.linalg.norm([*unseen_sds, _SAMPLING_SD * volume_mm3])),
            float(ends / self._end_lengths_mm @ hidden),
            tuple(np.bincount(end, ~enclosed & (depths[0] > 0), minlength=2) > 0),
        )

    def inwardness(self, points: Floats) -> Floats:
        """Blend the sections' depth maps, in a form that is R^2 - r^2 for a circle of radius R."""
        sections = self.sections
        near, far, enclosed = sections.around(points)
        values = np.zeros(len(points))
        for side, weight, shifted in self._followed(points, near, far, enclosed):
            depth = sections.depth_mm(side.section, shifted)
            values += weight * depth * (2 * sections.radii_mm[side.section] - depth)
        bulge = self.profile.roundness * near.away_mm * far.away_mm
        beyond = near.away_mm / self._end_beyond(near)[1]
        closing = sections.radii_mm[near.section] ** 2 * beyond + near.away_mm**2 * (beyond > 1)
        return np.asarray(values + np.where(enclosed, bulge, -closing))

    def contains(self, points: Floats) -> Bools:
        """Whether each point is inside the solid."""
        return self.inwardness(points) > 0

    def weights(self, points: Floats) -> Floats:
        """How well the outlines tell whether each point is inside: 0 where they do not, up to 1."""
        near, far, enclosed = self.sections.around(points)
        inset_mm = np.minimum(*(self._inset_mm(side.section, points) for side in (near, far)))
        gap_mm = np.where(enclosed, near.away_mm + far.away_mm, self.spacing_mm)
        ends = self.profile.ends
        room_mm = np.array([0 if self.profile.is_unfinished(end) else end.room_mm for end in ends])
        beyond = _END_WEIGHT * (near.away_mm < room_mm[self._end_beyond(near)[0]])
        closeness = 1 / (1 + (2 * gap_mm / self.sections.radii_mm.max()) ** 2)
        feather = (inset_mm / _FEATHER_MM).clip(0, 1)
        return np.asarray(feather * closeness * np.where(enclosed, 1, beyond))

    def is_cut(self, points: Floats, along: Floats) -> Bools:
        """Whether the picture or the outlines end at each point of a tube of these directions.

        Beyond the outermost outline of a tube that lies along the frames is its wall, and no cut.
        """
        near, far, enclosed = self.sections.around(points)
        followed = self._followed(points, near, far, enclosed)
        inset_mm = np.minimum(*(self._inset_mm(side.section, at) for side, _, at in followed))
        cut_off = np.array([end.cut_off for end in self.profile.ends])[self._end_beyond(near)[0]]
        crosses = abs((near.towards * along).sum(axis=1)) > _LENGTHWISE
        at_edge = inset_mm < pixel_mm(self.scan.region)
        return np.asarray(at_edge | (~enclosed & (crosses | cut_off)))

    def _followed(
        self, points: Floats, near: Side, far: Side, enclosed: Bools
    ) -> list[tuple[Side, Floats, Floats]]:
        """Each side, its weight, and the points as they reach it along the line of the centres.

        Along the normal, a slanting vessel would fall apart into beads.
        """
        sections = self.sections
        share = enclosed * near.away_mm / (near.away_mm + far.away_mm + 1e-12)
        alike = sections.pieces[near.section] == sections.pieces[far.section]
        drift = (sections.centres_mm[far.section] - sections.centres_mm[near.section]).T * alike
        return [
            (side, weight, points + (drift * shift).T)
            for side, weight, shift in ((near, 1 - share, -share), (far, share, 1 - share))
        ]

    def _inset_mm(self, section: Ints, points: Floats) -> Floats:
        """How far inside the scanned region of its section's frame each point falls."""
        px_from_mm = np.linalg.inv(self.scan.region.mm_from_px)
        pixels = self.sections.in_plane_mm(section, points) @ px_from_mm.T
        return np.asarray(ndimage.map_coordinates(self._insets_mm, pixels.T[::-1] + 1, order=1))

    @cached_property
    def _insets_mm(self) -> Floats:
        sides_mm = np.diag(self.scan.region.mm_from_px)[::-1]
        distances = ndimage.distance_transform_edt(np.pad(self.scan.region.mask, 1), sides_mm)
        return np.asarray((distances - sides_mm.max() / 2).clip(0))

    def _end_beyond(self, near: Side) -> tuple[Ints, Floats]:
        """The end that each point would belong to, 0 or 1, and that end's length."""
        end = (near.towards @ self.axes[:, 2] < 0).astype(int)
        return end, self._end_lengths_mm[end]

    def _gradients(self, points: Floats, side: Side, weights: Floats) -> Floats:
        """The weighted sum of how far each section's plane moves away from its points."""
        sections, some = self.sections, np.flatnonzero(weights)
        section = side.section[some]
        x, y = sections.in_plane_mm(section, points[some]).T
        away = weights[some] * (side.towards[some] * sections.normals[section]).sum(axis=1)
        gradients = np.zeros((len(sections), 6))
        for part, lever in ((0, y), (1, -x), (5, 1.0)):
            gradients[:, part] = np.bincount(section, away * lever, minlength=len(sections))
        return gradients


def _swung(points: Floats, side: Side, other: Side, enclosed: Bools) -> Floats:
    """Shift points so that they reach a section along the arc about its hinge with the other.

    A straight line would make the solid between two tilted sections too large.
    """
    cosine = np.where(enclosed, -(side.towards * other.towards).sum(axis=1), 1.0)
    to_hinge = (other.towards + cosine[:, None] * side.towards) * enclosed[:, None]
    across = other.away_mm + side.away_mm * cosine
    arc = np.sqrt(across**2 + side.away_mm**2 * (1 - cosine**2).clip(0)) + across + 1e-12
    return np.asarray(points - to_hinge * (side.away_mm**2 / arc)[:, None])
