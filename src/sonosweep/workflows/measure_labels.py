"""The labels that `measure` is given: which sweep they belong to, and where in it they lie."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.core.arguments import PathName
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.image import Image
from sonosweep.core.spelling import with_flags
from sonosweep.core.sweep import Sweep
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.io.images.labels import read_labels
from sonosweep.io.images.opening import open_stored
from sonosweep.volume.labels.labels import Box, Labels, Structure, find_structures
from sonosweep.volume.labels.on_frames import OnFrames, frame_numbers, labelling_grid, on_frames
from sonosweep.volume.labels.place import InWorld, may_be_in_world, only_fit, settle_place
from sonosweep.workflows.inputs import as_list

LabelSource: TypeAlias = ArrayLike | Image | PathName

_CROPPED = Finding(
    FindingCode.VOLUME_NOT_CHECKED,
    "The labels do not span just this sweep's volume, so their header cannot show that they were "
    "drawn on a volume of these poses.",
    "Check that they were. Saved uncropped or as .seg.nrrd, they are checked for you.",
)


@dataclass(frozen=True, eq=False)
class Drawn:
    """The labels given for the sweep of this index, and the ways in which they fit its frames.

    `structures` is None while only the poses can tell whether they lie on the frames.
    """

    sweep: int
    labels: Labels
    fits: list[OnFrames]
    structures: list[Structure] | None


@dataclass(frozen=True, eq=False)
class Placed:
    """Structures on the frames of their sweeps, or else all on the slices of one `volume`."""

    structures: list[Structure]
    volume: Box | None = None
    findings: tuple[Finding, ...] = ()


def read_drawn(
    labels: LabelSource | Sequence[LabelSource | None] | None,
    drawn_on: PathName | Sequence[PathName | None] | None,
    sweeps: Sequence[Sweep],
) -> list[Drawn]:
    """Read the labels of each sweep in turn, and find the faults that show before the tracking."""
    given, copies = _each(labels), [] if drawn_on is None else as_list(drawn_on)
    if (count := max(len(given), len(copies))) > len(sweeps):
        raise InputError(
            f"There are {count} files of labels or of their frames for {len(sweeps)} sweeps.",
            hint="Name the sweeps first, then at most one file for each, in the same order. "
            "Several structures of one sweep go into one file.",
        )
    read = {index: _as_labels(each) for index, each in enumerate(given) if each is not None}
    if len(read) > 1:  # a blank file stands for none, unless all are blank
        read = {index: each for index, each in read.items() if each.layers.any()} or read
    drawn = []
    for index, each in read.items():
        sweep = sweeps[index]
        with naming(index, len(sweeps)):
            fits = _fits(each, sweep, copies[index] if index < len(copies) else None)
            known = None if may_be_in_world(each) else only_fit(each, fits, sweep)
            structures = known.structures(each, sweep) if known else None
        drawn.append(Drawn(index, each, fits, structures))
    return drawn


def place_labels(drawn: Sequence[Drawn], scans: Sequence[TrackedSweep]) -> Placed:
    """Settle where the labels lie, now that the poses are known."""
    structures = []
    for each in drawn:
        scan, labels, found = scans[each.sweep], each.labels, each.structures
        with naming(each.sweep, len(scans)):
            if found is None:
                place = settle_place(labels, each.fits, scan, scans)
                if isinstance(place, InWorld):
                    return _on_volume(labels, place, len(drawn))
                found = place.structures(labels, scan.sweep)
        structures += [replace(one, sweep=each.sweep) for one in found]
    return Placed(structures)


def _on_volume(labels: Labels, place: InWorld, files: int) -> Placed:
    if files > 1:
        raise InputError(
            "These labels lie on a volume, and cannot be joined with other labels.",
            hint="Give one file, drawn on the volume of all the sweeps, or draw on their frames.",
        )
    structures = find_structures(labels.layers, labels, np.arange(labels.layers.shape[1]))
    return Placed(structures, labels.box, () if place.is_certain else (_CROPPED,))


@contextmanager
def naming(index: int, sweeps: int) -> Iterator[None]:
    """Lead an error about labels with the number of their sweep, if there are several."""
    try:
        yield
    except InputError as error:
        if sweeps == 1:
            raise
        message = f"Labels of sweep {index + 1}: {with_flags(error.message)}"
        raise InputError(message, with_flags(error.hint)) from error


def _each(labels: Any) -> list[LabelSource | None]:
    """The labels of each sweep. A list of pictures is the frames of one."""
    if isinstance(labels, list | tuple) and not (labels and np.ndim(labels[0]) in (1, 2)):
        return list(labels)
    return [labels]


def _as_labels(labels: LabelSource) -> Labels:
    if isinstance(labels, str | PathLike):
        return read_labels(Path(labels))
    if isinstance(labels, Image):
        return Labels(layers=labels.array[None], world_from_index=labels.world_from_index)
    return Labels(layers=np.asarray(labels)[None])


def _fits(labels: Labels, sweep: Sweep, drawn_on: PathName | None) -> list[OnFrames]:
    """The ways in which labels lie on the frames, given the header of the file of those."""
    source = sweep.source
    grid, orientation = (source.header_from_index, source.orientation) if source else (None, "MF")
    if labels.box and drawn_on and (other := open_stored(Path(drawn_on))):
        items, slices, rows, cols, _ = other.shape
        alike = (items * slices, rows, cols) == (frame_numbers(sweep)[1], *sweep.shape)
        grid = other.world_from_index if alike and other.has_geometry else None
        orientation = other.fields.get("UltrasoundImageOrientation", "MF")[:2]
    fits = on_frames(labels, sweep, grid)
    if fits and labels.box and orientation.upper() != "MF":
        exported = np.diag(labelling_grid(sweep))[:3]
        if not np.allclose(np.sort(labels.box.spacing_mm)[:2], np.sort(exported)[:2], rtol=1e-3):
            raise InputError(
                f"The clip is stored in orientation {orientation}, which some programs turn "
                "upright and others do not, so the labels may be flipped.",
                hint="Draw on the frames that `sonosweep export CLIP -o frames.nrrd` writes.",
            )
    return fits
