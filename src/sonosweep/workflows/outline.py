"""The millilitres that found outlines hold, with the doubts about them."""

from collections.abc import Sequence
from dataclasses import replace

from sonosweep.core.findings import of_sweep
from sonosweep.core.spelling import with_flags
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.outlining.outlines import Outlines
from sonosweep.volume.labels.labels import Structure
from sonosweep.volume.volumetry.measure import LabelVolume, as_vessel, label_volume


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
