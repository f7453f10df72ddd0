"""A structure's outlines from one point or a few drawn ones, and the millilitres that they hold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sonosweep.core.arrays import Bools, Ints
from sonosweep.core.errors import InputError
from sonosweep.core.findings import of_sweep
from sonosweep.core.spelling import with_flags
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.outlining.find import from_drawn, from_seed
from sonosweep.outlining.outlines import Outlines
from sonosweep.volume.labels.labels import Structure, cut_outline
from sonosweep.volume.volumetry.measure import LabelVolume, as_vessel, label_volume

__all__ = ["Outlines", "follow_outlines", "measure_outlines", "outline_from_seed", "with_doubts"]


def outline_from_seed(scan: TrackedSweep, seed: tuple[int, float, float]) -> Outlines:
    """Outline the cyst, nodule or lumen around a point (frame, column, row), on every frame.

    Raises `InputError` if the point was not scanned, or no edge closes around it.
    """
    return from_seed(scan, seed)


def follow_outlines(scan: TrackedSweep, frames: Ints, masks: Bools) -> Outlines:
    """Carry one structure's drawn outlines through the sweep, to its ends.

    `masks` is (len(frames), rows, cols). The drawn frames stay as drawn, and an empty mask says
    that the structure is not on its frame. Raises `InputError` if there is nothing to follow.
    """
    frames, masks = np.asarray(frames), np.asarray(masks, bool)
    if masks.shape != (len(frames), *scan.sweep.shape):
        raise InputError(
            f"The masks have shape {masks.shape}, not {(len(frames), *scan.sweep.shape)}.",
            hint="Give one for each frame that is named, at the frames' size.",
        )
    if len(set(frames.tolist()) & set(range(len(scan.sweep)))) < len(frames):
        raise InputError(
            f"The frames of the masks must differ, and lie from 0 to {len(scan.sweep) - 1}."
        )
    frames, shown = frames.astype(np.int64), np.asarray(masks.any(axis=(1, 2)))
    drawn = [cut_outline(masks[n], int(frames[n]), (0, 0)) for n in np.argsort(frames) if shown[n]]
    return from_drawn(scan, drawn, frames[~shown])


def measure_outlines(
    scan: TrackedSweep, outlines: Outlines, label: int = 1, vessel: bool = False
) -> LabelVolume:
    """The millilitres in outlines, with their doubt in the interval and their findings."""
    structures = [outlines.structure(label)]
    volume = label_volume([scan], structures, outlines.edge_sd_mm, vessel)
    return with_doubts(as_vessel(volume, outlines.edge_sd_mm) if vessel else volume, structures, 1)


def with_doubts(volume: LabelVolume, structures: Sequence[Structure], sweeps: int) -> LabelVolume:
    """Put the findings about a label's outlines before those about its volume."""
    findings = []
    for each in structures:
        named = [
            replace(one, message=f"Label {volume.label}: {with_flags(one.message)}")
            for one in (each.doubt.findings if each.doubt else ())
        ]
        findings += of_sweep(named, each.sweep, sweeps)
    return replace(volume, findings=(*findings, *volume.findings))
