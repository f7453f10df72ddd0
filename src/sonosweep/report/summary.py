"""The facts of a reconstruction and the verdict on it, as plain values."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sonosweep.core.findings import FindingCode, of_sweep
from sonosweep.core.status import Placement
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.core.uncertainty import Z_95
from sonosweep.volume.compounder import Blending
from sonosweep.volume.quality import assess
from sonosweep.volume.volume import Volume

FORMAT_VERSION = 1
MEASUREMENTS_TITLE = "sonosweep measurements"
HEADLINES = {
    "good": "No problem was found in this scan.",
    "caution": "Read the notes before you measure in this volume.",
    "poor": "Do not measure in this volume; scan again if you can.",
}
NO_FAULTS = (FindingCode.ASSUMED_PROBE, FindingCode.REPLAYED, FindingCode.REVISIT)
NOT_PLACED_NOTE = " It is NOT in the reference's space."
MIRROR_NOTE = (
    "The volume may be mirrored: speckle cannot tell forwards from backwards. Sizes are not "
    "affected, but left and right may be swapped. --direction or --reference settles it."
)


def summarise(scans: Sequence[TrackedSweep], volume: Volume, blending: Blending) -> dict[str, Any]:
    """The content of summary.json. The facts of the first sweep are repeated at the top level."""
    sweeps = [_sweep_facts(scan) for scan in scans]
    judged = [assess(scan) for scan in scans]
    findings = [
        *(one for n, each in enumerate(judged) for one in of_sweep(each.findings, n, len(scans))),
        *volume.findings,
    ]
    doubted = any(finding.code not in NO_FAULTS for finding in findings)
    verdict = "poor" if any(each.is_poor for each in judged) else "caution" if doubted else "good"
    unplaced = any(scan.trajectory.reference == Placement.NOT_PLACED for scan in scans)
    return {
        "format_version": FORMAT_VERSION,
        "verdict": verdict,
        "headline": HEADLINES[verdict] + (NOT_PLACED_NOTE if unplaced else ""),
        "mirror_settled": volume.mirror_settled,
        "mirror_note": None if volume.mirror_settled else MIRROR_NOTE,
        **sweeps[0],
        "volume": {
            "voxel_mm": volume.voxel_mm,
            "size": list(volume.array.shape[::-1]),
            "scanned_ml": round(volume.scanned_ml, 3),
            "mode": blending.mode,
            "interpolation": blending.interpolation,
        },
        "findings": [finding.stored() for finding in findings],
        "sweeps": sweeps,
    }


def verdict_in_words(summary: dict[str, Any]) -> list[str]:
    """The headline, each sweep's length and the note on the mirror."""
    lengths = [length_in_words(facts) for facts in summary["sweeps"]]
    if len(lengths) > 1:
        lengths = [f"{number}. {line}" for number, line in enumerate(lengths, start=1)]
    lines = summary["headline"], *lengths, summary["mirror_note"]
    return [line for line in lines if line]


def length_in_words(facts: dict[str, Any]) -> str:
    """One sweep's length and how well it is known."""
    where = "lies in the reference's space and " if facts["reference"] == Placement.PLACED else ""
    length = f"The sweep {where}is {facts['length_mm']:.1f} mm long"
    if facts["length_sd_mm"] is not None:
        return f"{length}, give or take {Z_95 * facts['length_sd_mm']:.1f} mm (95%)."
    return f"{length}. Its poses state no uncertainty."


def _sweep_facts(scan: TrackedSweep) -> dict[str, Any]:
    usable = np.flatnonzero(scan.trajectory.usable)
    length_mm, length_sd_mm = scan.trajectory.distance_mm(usable[0], usable[-1])
    sd_mm = scan.trajectory.sd_mm
    matched = {
        each.view: {
            "view": each.view,
            "crosses": each.crosses,
            "correlation": round(each.correlation, 3),
        }
        for each in scan.matched
    }
    return {
        "method": scan.trajectory.stored_method,
        "reference": scan.trajectory.reference,
        "frames": len(scan.sweep),
        "frames_used": len(usable),
        "status_counts": dict(Counter(map(str, scan.trajectory.status))),
        "length_mm": round(length_mm, 3),
        "length_sd_mm": None if length_sd_mm is None else round(length_sd_mm, 3),
        "matched_views": list(matched.values()),
        "path_mm": round(_path_mm(scan.trajectory), 3),
        "max_sd_mm": None if sd_mm is None else round(float(sd_mm[usable].max()), 3),
        "spacing_mm": scan.sweep.spacing_mm,
        "region": {"shape": scan.region.shape, "box_px": list(scan.region.box_px)},
    }


def _path_mm(trajectory: Trajectory) -> float:
    steps = np.diff(trajectory.centres_mm[trajectory.usable], axis=0)
    return float(np.linalg.norm(steps, axis=1).sum())
