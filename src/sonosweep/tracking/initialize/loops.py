"""Turns a sweep's revisits into directions of travel, and into pairs that close its loops."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Bools, Floats
from sonosweep.core.status import FrameStatus
from sonosweep.core.threads import thread_map
from sonosweep.speckle.bands import Band
from sonosweep.speckle.measurements import PairMeasurements
from sonosweep.speckle.prepared import PreparedSweep
from sonosweep.speckle.revisits import MAX_VIEWS, VIEW_ACROSS_PX, Revisit, find_revisits

_VIEW_STEP = 0.7  # of the farthest measurable distance


@dataclass(frozen=True, eq=False)
class Loops:
    """`revisits` among nodes, with shifts in millimetres.

    The views that were compared lay `view_spacing` of the sweep's whole travel apart.
    """

    revisits: tuple[Revisit, ...] = ()
    view_spacing: float = 0.0

    def turned(
        self, steps_mm: Floats, reversed_chance: Floats, linked: Bools
    ) -> tuple[Floats, Floats]:
        """The steps, turned round so that each revisit's two passes go the ways that it shows."""
        steps_mm, reversed_chance = steps_mm.copy(), reversed_chance.copy()
        # Inner loops come first, since an outer one may be explained by them.
        for revisit in sorted(self.revisits, key=lambda each: np.diff(each.pairs).min()):
            earlier, later = (slice(ends.min(), ends.max()) for ends in revisit.pairs.T)
            reversed_chance[earlier.stop :] -= (
                reversed_chance[later.start] - reversed_chance[earlier.start]
            )
            if (steps_mm[earlier].sum() * steps_mm[later].sum() < 0) == revisit.opposite:
                continue
            between = np.arange(min(earlier.stop, later.start - 1), later.start)
            gaps, sizes_mm = between[~linked[between]], abs(steps_mm[between])
            half_way = np.searchsorted(np.cumsum(sizes_mm), sizes_mm.sum() / 2)
            steps_mm[gaps[len(gaps) // 2] if len(gaps) else between[half_way] :] *= -1
        return steps_mm, reversed_chance.clip(0)


def find_loops(
    prepared: PreparedSweep, measured: PairMeasurements, steps_mm: Floats, far_mm: float
) -> Loops:
    """Compare views at even steps of travel. `far_mm` is the farthest measurable distance."""
    band = Band.coarse(prepared.region, VIEW_ACROSS_PX)
    nodes = np.flatnonzero(np.array(measured.status) != FrameStatus.NO_CONTACT)
    if not band.has_patches or len(nodes) < 2:
        return Loops()
    travel_mm = np.append(0, np.cumsum(abs(steps_mm)))[nodes]
    spacing_mm = max(_VIEW_STEP * far_mm, np.ptp(travel_mm) / MAX_VIEWS)
    nodes = nodes[np.unique(travel_mm // spacing_mm, return_index=True)[1]]
    frames = [prepared.sweep.frames[number] for number in measured.numbers[nodes]]
    views = thread_map(lambda frame: band.texture(frame, frame).values * band.grid.inside, frames)
    revisits = [
        replace(each, pairs=nodes[each.pairs], shifts=each.shifts @ band.grid.mm_from_working.T)
        for each in find_revisits(views, after_gap=not measured.linked.all())
    ]
    return Loops(tuple(revisits), 1 / len(nodes))
