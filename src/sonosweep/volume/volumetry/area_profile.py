"""How an organ's area changes along the sweep: its bulge between outlines, and its two ends."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.volume.volumetry.sections import Sections

# The next frame that would have been outlined was empty, so an end lies within about one spacing
# of the last outline. A rounded end that fills that spacing holds this share of a full slab.
_FULLEST_END = 0.6
_CLOSES_WITHIN = 1.5  # spacings
_OPEN_REACH = 3.0  # spacings of full slab that an end which does not close may still hide


@dataclass(frozen=True)
class End:
    """What lies beyond an outermost outline, as slabs of that outline's area.

    `depth_mm` is the estimate and `most_mm` the most that is plausible. `closes` says that the
    outlines shrink to nothing nearby, and `cut_off` that the sweep ends before they do. The
    sweep goes on for `room_mm`.
    """

    frame: int
    area_mm2: float
    depth_mm: float
    most_mm: float
    closes: bool
    cut_off: bool
    room_mm: float


class Profile:
    """The sections' areas in their order in space, which need not be their order in time.

    `along` is the sweep's direction, and `scanned` holds the poses of all usable frames.
    """

    def __init__(self, sections: Sections, along: Floats, scanned: Floats) -> None:
        order = np.argsort(sections.centres_mm @ along)
        centres, normals = sections.centres_mm[order], sections.normals[order]
        normals = normals * np.copysign(1, normals @ along)[:, None]
        gaps = abs(((normals[1:] + normals[:-1]) / 2 * np.diff(centres, axis=0)).sum(axis=1))
        places = np.concatenate([[0], np.cumsum(gaps)])
        self.spacing_mm = float(gaps @ gaps / max(gaps.sum(), 1e-9))

        # Outlines at nearly one place, from a pause or a second pass, would give wild slopes.
        at, areas = _pooled(places, sections.areas_mm2[order], self.spacing_mm / 4)
        bends = np.zeros(len(gaps))
        if len(at) > 2:
            second = np.diff(np.diff(areas) / np.diff(at)) / (at[2:] - at[:-2])
            bends = np.interp(places[:-1] + gaps / 2, at[1:-1], second)
        self.bulge_mm3 = float(-(bends * gaps**3).sum() / 6)
        self.roundness = float(np.clip(6 * self.bulge_mm3 / (np.pi * sum(gaps**3) + 1e-9), 0, 2))

        # An outline far smaller than both its neighbours is more often a stray click than a waist.
        own = sections.areas_mm2[order]
        self._largest_mm2 = float(own.max())
        lacking = np.minimum(own[:-2], own[2:]) - own[1:-1]
        self.dips_mm3 = {
            int(sections.frames[order[n + 1]]): float(lacking[n] * (gaps[n] + gaps[n + 1]))
            for n in np.flatnonzero((lacking > own[1:-1]) & (lacking > 0.1 * own.max()))
        }

        self.ends = tuple(
            self._end(
                int(sections.frames[order[side]]),
                abs(at[::step][:3] - at[side]),
                areas[::step][:3],
                _room_mm(centres[side], -step * normals[side], scanned),
            )
            for side, step in ((0, 1), (-1, -1))
        )

    def is_unfinished(self, end: End) -> bool:
        """Whether the organ is still large at this end, as if it went on."""
        share = end.area_mm2 / self._largest_mm2
        return (end.cut_off and share > 0.1) or (not end.closes and share > 0.3)

    def _end(self, frame: int, inwards_mm: Floats, areas: Floats, room_mm: float) -> End:
        """Continue the areas outwards as a parabola, which is exact for an ellipsoid."""
        area, length_mm, depth_mm = float(areas[0]), np.inf, np.inf
        if len(areas) > 1:
            slopes = np.diff(areas) / np.diff(inwards_mm)
            bend = min(float(slopes[-1] - slopes[0]) / inwards_mm[-1], 0.0)
            fall = float(slopes[0] - bend * inwards_mm[1])
            if (divisor := fall + (fall**2 - 4 * bend * area) ** 0.5) > 1e-9:
                length_mm = 2 * area / divisor
                depth_mm = length_mm * (1 - length_mm * (fall / 2 - bend * length_mm / 3) / area)
        closes = length_mm <= _CLOSES_WITHIN * self.spacing_mm
        cut_off = room_mm < self.spacing_mm and length_mm > room_mm + self.spacing_mm / 2
        estimate = min(depth_mm, _FULLEST_END * self.spacing_mm, room_mm if cut_off else np.inf)
        most = estimate if cut_off else min(depth_mm, _OPEN_REACH * self.spacing_mm)
        return End(frame, area, float(estimate), float(most), bool(closes), bool(cut_off), room_mm)


def _pooled(places: Floats, values: Floats, width: float) -> tuple[Floats, Floats]:
    """Means of the runs of places that lie within `width` of the run's first."""
    starts = [0]
    for index, place in enumerate(places):
        if place - places[starts[-1]] > width + 1e-9:
            starts.append(index)
    counts = np.diff([*starts, len(places)])
    return np.add.reduceat(places, starts) / counts, np.add.reduceat(values, starts) / counts


def _room_mm(point_mm: Floats, outwards: Floats, scanned: Floats) -> float:
    """How far beyond a point the sweep went on."""
    normals = scanned[:, :3, 2]
    away = ((scanned[:, :3, 3] - point_mm) * normals).sum(axis=1) * np.sign(normals @ outwards)
    return max(float(away.max()), 0.0)
