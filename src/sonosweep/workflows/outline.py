"""A structure's outlines from one point or a few drawn ones, and the millilitres that they hold."""

from dataclasses import replace

import numpy as np

from sonosweep.core.arrays import Bools, Ints
from sonosweep.core.errors import InputError
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.outlining.find import from_drawn, from_seed
from sonosweep.outlining.outlines import Outlines
from sonosweep.volume.labels.labels import Structure, cut_outline
from sonosweep.volume.volumetry.measure import LabelVolume, label_volume

__all__ = ["Outlines", "follow_outlines", "measure_outlines", "outline_from_seed"]


def outline_from_seed(scan: TrackedSweep, seed: tuple[int, float, float]) -> Outlines:
    """Outline the cyst, nodule or lumen around a point (frame, column, row), on every frame.

    Raises `InputError` if the point is outside the sweep, or no edge closes around it.
    """
    frame, col, row = seed
    rows, cols = scan.sweep.shape
    if frame not in range(len(scan.sweep)) or not (0 <= col <= cols - 1 and 0 <= row <= rows - 1):
        raise InputError("The seed is outside the sweep.")
    return from_seed(scan, int(frame), col, row)


def follow_outlines(scan: TrackedSweep, frames: Ints, masks: Bools) -> Outlines:
    """Carry one structure's drawn outlines through the sweep, to its ends.

    `masks` is (len(frames), rows, cols). The drawn frames stay as drawn, and an empty mask says
    that the structure is not on its frame. Raises `InputError` if there is nothing to follow.
    """
    frames, masks = np.asarray(frames), np.asarray(masks, bool)
    order = np.argsort(frames)
    drawn = [cut_outline(masks[n], int(frames[n]), (0, 0)) for n in order if masks[n].any()]
    if not drawn:
        raise InputError("There is no outline to follow.", hint="Draw one on at least one frame.")
    return from_drawn(scan, drawn, frames[~masks.any(axis=(1, 2))])


def measure_outlines(
    scan: TrackedSweep, outlines: Outlines, label: int = 1, name: str | None = None
) -> LabelVolume:
    """The millilitres in outlines, with their doubt in the interval and their findings.

    Use it for outlines that a user has corrected too: `outlines.corrected(frames, masks)` keeps the
    doubt and the findings. For outlines that were stored, build
    `Outlines(shape=..., pieces=(), edge_sd_mm=..., findings=...).corrected(frames, masks)`.
    """
    volume = label_volume(
        [scan], [Structure(label, name, list(outlines.pieces))], outlines.edge_sd_mm
    )
    return replace(volume, findings=(*outlines.findings, *volume.findings))
