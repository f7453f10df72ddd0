"""What the report says of measurements."""

from collections.abc import Sequence
from typing import Any

from sonosweep.core.findings import FindingCode
from sonosweep.core.image import Image
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.report.layers import (
    DISTANCE_COLOUR,
    Layer,
    distances_layer,
    label_colour,
    structures_layer,
)
from sonosweep.report.page import Measurements
from sonosweep.report.summary import NO_FAULTS
from sonosweep.volume.volume import Volume
from sonosweep.volume.volumetry.result import MeasureResult
from sonosweep.volume.volumetry.vessel import Vessel

_HEADLINES = {
    "good": "No problem was found in these measurements.",
    "caution": "Read the notes before you rely on these measurements.",
    "poor": "Do not rely on these measurements; scan again if you can.",
}


def shown_measurements(
    found: MeasureResult,
    label_map: Image | None,
    scans: Sequence[TrackedSweep],
    volume: Volume,
    summary: dict[str, Any],
) -> Measurements:
    """The measurements as the page shows them, over a volume with this summary."""
    stored = [each.stored() for each in (*found.findings, *volume.findings)]
    doubted = any(each["code"] not in (*NO_FAULTS, FindingCode.NO_POSE_ERROR) for each in stored)
    verdict = "poor" if summary["verdict"] == "poor" else "caution" if doubted else "good"
    layers: list[Layer] = []
    if label_map is not None:
        layers.append(structures_layer(label_map, [each.label for each in found.labels], volume))
    if found.distances:
        layers.append(distances_layer(found.distances, scans[0], volume))
    rows = [
        {
            "colour": label_colour(place),
            "title": each.title,
            "value": str(each),
            "note": ", ".join(f"{cause} {sd:.2g}" for cause, sd in each.sd_ml.items()),
        }
        for place, each in enumerate(found.labels)
    ]
    rows += [
        {"colour": DISTANCE_COLOUR, "title": each.title, "value": str(each), "note": ""}
        for each in found.distances
    ]
    vessels = [_vessel(each.title, each.vessel) for each in found.labels if each.vessel]
    return Measurements(
        verdict={"verdict": verdict, "headline": _HEADLINES[verdict], "findings": stored},
        rows=rows,
        vessels=vessels,
        outline_sd_mm=found.outline_sd_mm,
        layers=layers,
    )


def _vessel(title: str, vessel: Vessel) -> dict[str, Any]:
    from sonosweep.report.figures import png_bytes  # loads matplotlib

    return {"title": title, "table": vessel.table(), "png": png_bytes(vessel.plot())}
