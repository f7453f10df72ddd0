"""A sweep that has been looked over and can be measured."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sonosweep.core.arrays import Bytes, Floats, Ints
from sonosweep.core.errors import InputError
from sonosweep.core.region import Region
from sonosweep.core.sweep import Sweep
from sonosweep.screen.region import find_region
from sonosweep.speckle.bands import Band
from sonosweep.speckle.measurements import PairMeasurements
from sonosweep.speckle.persistence import find_persistence
from sonosweep.speckle.repeats import find_originals
from sonosweep.speckle.size import speckle_size_px
from sonosweep.speckle.static import STATIC_SAMPLES

MIN_FRAMES = 3
_MAX_SIZE_SHARE = 1 / 180  # of the region's side; larger speckle is the scanner's smoothing


@dataclass(frozen=True, eq=False)
class PreparedSweep:
    """A sweep with its scanned region, and for each frame the first that shows its picture.

    `numbers` are the frames to measure, here called nodes.
    """

    sweep: Sweep
    region: Region
    originals: Ints
    numbers: Ints

    @classmethod
    def of(cls, sweep: Sweep) -> "PreparedSweep":
        """Look a sweep over, and refuse one that cannot be tracked."""
        if len(sweep) < MIN_FRAMES:
            raise InputError(
                f"Tracking needs at least {MIN_FRAMES} frames; this sweep has {len(sweep)}.",
                hint="Record a clip while the probe moves, not a still picture.",
            )
        sweep.mm_from_px  # noqa: B018 (asks for the pixel size before any long work)
        region = find_region(sweep)
        originals = find_originals(sweep.frames, region)
        if len(numbers := np.unique(originals)) < MIN_FRAMES:
            raise InputError(
                f"The picture is frozen: {len(sweep)} frames show only {len(numbers)} pictures.",
                hint="Record a clip while the scanner runs and the probe moves.",
            )
        return cls(sweep, region, originals, _in_scanned_order(numbers, originals, sweep, region))

    @cached_property
    def nodes(self) -> Ints:
        """For each frame, the node that shows its picture."""
        by_original = np.zeros(len(self.sweep), np.int64)
        by_original[self.originals[self.numbers]] = np.arange(len(self.numbers))
        return by_original[self.originals]

    @cached_property
    def lapses(self) -> Floats:
        """The time from each node to the next, or else the frames."""
        times = self.sweep.times_s
        lapses = np.diff(self.numbers if times is None else times[self.numbers]).astype(float)
        return np.asarray(np.where(lapses > 0, lapses, np.median(lapses)).clip(1e-6))

    def speckle_band(self) -> Band:
        """The band at the size of this sweep's speckle."""
        size_px = np.array(speckle_size_px(self.sweep.frames, self.region))
        size_px = size_px.clip(max=max(_MAX_SIZE_SHARE * np.sqrt(self.region.mask.sum()), 2))
        x, y = size_px * self.region.mm_from_px.diagonal()
        return Band(self.region, (float(x), float(y)))

    def fitted(self, band: Band) -> Band:
        """The band with this sweep's frame averaging, if that shows, and its static echoes."""
        if not band.has_patches:
            return band
        if not band.is_coarse:
            found = find_persistence(self.sweep.frames, self.numbers, self.region, band.persistence)
            band = replace(band, persistence=found)
        return band.without_static(self._samples)

    def measure(self, band: Band) -> PairMeasurements:
        """Correlate the nodes in a band."""
        measured = band.correlator().read(self.sweep.frames, self.numbers)
        return replace(measured, static_share=band.static_share)

    @cached_property
    def _samples(self) -> list[tuple[Bytes, Bytes]]:
        """Frames at even steps of change, so that a pause gives few, each with the one before."""
        frames = self.sweep.frames
        changes = np.cumsum(_changes(frames, self.numbers, self.region))
        places = np.searchsorted(changes, np.linspace(0, changes[-1], STATIC_SAMPLES))
        return [(frames[self.numbers[n + 1]], frames[self.numbers[n]]) for n in np.unique(places)]


def _changes(frames: Bytes, numbers: Ints, region: Region) -> Floats:
    """The mean square difference between each of these frames and the next."""
    left, top, right, bottom = region.box_px
    sparse = frames[numbers, top:bottom:16, left:right:16].astype(np.int16)
    return np.asarray(np.square(np.diff(sparse, axis=0), dtype=np.int32).mean(axis=(1, 2)))


def _in_scanned_order(numbers: Ints, originals: Ints, sweep: Sweep, region: Region) -> Ints:
    """A loop that was captured from its middle begins after its one great jump."""
    again = np.flatnonzero(originals < np.maximum.accumulate(originals))
    if not len(again) or originals[again[0]] or again[0] < numbers[-1]:
        return numbers
    jump = int(_changes(sweep.frames, np.append(numbers, 0), region).argmax()) + 1
    later = np.arange(len(sweep))
    later[originals[again[::-1]]] = again[::-1]  # each picture's second showing
    return numbers if jump == len(numbers) else np.append(numbers[jump:], later[numbers[:jump]])
