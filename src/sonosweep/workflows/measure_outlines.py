"""The outlines that `measure` finds itself, from seeds or by following labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sonosweep.core.errors import InputError
from sonosweep.core.sweep import Sweep
from sonosweep.core.threads import thread_map
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.io.images.outlines import write_outlines
from sonosweep.outlining.find import from_drawn, from_seed
from sonosweep.volume.labels.labels import MAX_LABELS, Structure, shared_pixels
from sonosweep.volume.volumetry.measure import Mark, require_within
from sonosweep.workflows.measure_labels import Placed, naming

OUTLINE_FILES = ("outlines.seg.nrrd", "outlines-[0-9]*.seg.nrrd")
_SAME_SHARE = 0.5  # of the larger of two structures, that they share if they are one


def require_search(
    sweeps: Sequence[Sweep], has_labels: bool, seeds: Sequence[Mark], follow: bool
) -> None:
    """Refuse, before the tracking, a search that cannot be made."""
    if follow and not has_labels:
        raise InputError(
            "There are no outlines to follow.",
            hint="Give a few as --labels FILE. A seed is followed without --follow.",
        )
    if len(seeds) and len(sweeps) > 1:
        raise InputError(
            f"A seed outlines a structure in one sweep, and there are {len(sweeps)}.",
            hint="Measure each sweep alone with --seed and an output folder, then give all the "
            "sweeps with the outlines that were kept as --labels.",
        )
    if len(seeds) > MAX_LABELS:
        raise InputError(f"There are {len(seeds)} seeds; the limit is {MAX_LABELS}.")
    for seed in seeds:
        require_within(sweeps[0], seed, "seed")


def find_outlines(
    placed: Placed, scans: Sequence[TrackedSweep], seeds: Sequence[Mark], follow: bool
) -> Placed:
    """The drawn structures, followed if that is asked for, and then one for each seed."""
    if placed.volume:
        raise InputError(
            "These labels lie on a volume, and outlines are found on the frames.",
            hint="Draw on the frames that `sonosweep export CLIP -o frames.nrrd` writes, or "
            "measure these labels without --follow and --seed.",
        )

    def followed(drawn: Structure) -> Structure:
        with naming(drawn.sweep, len(scans)):
            found = from_drawn(scans[drawn.sweep], drawn.outlines, np.zeros(0, np.int64))
        return replace(found.structure(drawn.label, drawn.name), sweep=drawn.sweep)

    structures = list(placed.structures)
    if follow:
        structures = thread_map(followed, structures, "Outlining")
    first = max((each.label for each in structures), default=0) + 1
    grown = thread_map(lambda seed: from_seed(scans[0], seed), seeds, "Outlining")
    for label, (seed, found) in enumerate(zip(seeds, grown, strict=True), first):
        _require_new(new := found.structure(label), structures, seed)
        structures.append(new)
    return replace(placed, structures=structures)


def write_found(
    groups: Sequence[Sequence[Structure]], scans: Sequence[TrackedSweep], folder: Path
) -> None:
    """Write the outlines of each sweep that has some, with the labels' final numbers."""
    for index, scan in enumerate(scans):
        if own := [each for group in groups for each in group if each.sweep == index]:
            name = f"outlines-{index + 1}.seg.nrrd" if index else OUTLINE_FILES[0]
            write_outlines(own, scan.sweep, folder / name)


def _require_new(new: Structure, earlier: Sequence[Structure], seed: Mark) -> None:
    """Counted twice, a structure would double a total. One within another is no repeat."""
    for other in earlier:
        frames = {each.frame for each in other.outlines}
        sizes = (
            sum(int(each.mask.sum()) for each in one.outlines if each.frame in frames)
            for one in (new, other)
        )
        if shared_pixels(new, other) > _SAME_SHARE * max(sizes):
            raise InputError(
                f"The seed (frame {seed[0]}, column {seed[1]:g}, row {seed[2]:g}) lies in the "
                f"same structure as label {other.label}.",
                hint="Give one seed for each structure.",
            )
