"""Millilitres from outlines and millimetres from marks, as values or as files."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.findings import Finding
from sonosweep.core.image import Image
from sonosweep.core.threads import spread
from sonosweep.io.images import write_image
from sonosweep.io.labels import read_labels
from sonosweep.io.mesh import write_stl
from sonosweep.io.output import whole_outputs
from sonosweep.report.summary import FORMAT_VERSION, sweep_doubts
from sonosweep.volume import measuring
from sonosweep.volume.measuring import Distance, LabelVolume, Mark
from sonosweep.volume.outlines import find_outlines
from sonosweep.volume.scan import Scan
from sonosweep.workflows.compound import PoseSource, SweepSource, as_scan, mirror_header
from sonosweep.workflows.sweeps import as_sweep

_POOR_SWEEP = Finding(
    "poor_sweep", "This sweep is too poor to measure in.", "Do not rely on these numbers."
)
_EXACT_POSES = Finding(
    "no_pose_error",
    "The poses state no uncertainty, so the intervals leave out their error.",
    "Poses from the default method, with their poses.json, state it.",
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Measurements:
    """Volumes and distances with their 95% intervals, and every doubt about them."""

    labels: tuple[LabelVolume, ...]
    distances: tuple[Distance, ...]
    outline_sd_mm: float
    mirror_settled: bool
    findings: tuple[Finding, ...]

    def label_map(self, voxel_mm: float | None = None) -> Image:
        """The labels as voxels in the world. Where two overlap, the smaller wins."""
        return measuring.label_map(self.labels, voxel_mm)

    def to_json(self) -> str:
        """The content of measurements.json."""
        names = ("label", "volume_ml", "interval_ml", "sd_ml", "outlined_frames")
        facts = {
            "format_version": FORMAT_VERSION,
            "labels": [{name: getattr(each, name) for name in names} for each in self.labels],
            "distances": [asdict(distance) for distance in self.distances],
            "outline_sd_mm": self.outline_sd_mm,
            "mirror_settled": self.mirror_settled,
            "findings": [asdict(finding) for finding in self.findings],
        }
        return json.dumps(facts, indent=2, default=lambda number: number.item())


def measure(
    sweep: SweepSource,
    poses: PoseSource | None = None,
    labels: ArrayLike | str | Path | None = None,
    *,
    distances: Sequence[tuple[Mark, Mark]] = (),
    outline_sd_mm: float | None = None,
    output: str | Path | None = None,
    voxel_mm: float | None = None,
    overwrite: bool = False,
    **scale: Any,
) -> Measurements:
    """Measure each label's volume, and the distance between each pair of marks.

    `labels` has the sweep's shape and may be empty on most frames. A mark is (frame, column, row).
    `outline_sd_mm`, by default one pixel, is how far outlines and marks may lie off the true edge.
    The folder `output` gets the numbers, a label map in voxels of `voxel_mm`, and a surface for
    each label. Without `poses`, `scale` holds the keywords of `track`.
    """
    if labels is None and not len(distances):
        raise InputError("There is nothing to measure.", hint="Give --labels or --distance.")
    sweep = as_sweep(sweep)
    if outline_sd_mm is None:
        outline_sd_mm = float(np.diag(sweep.mm_from_px).max())
    elif outline_sd_mm != 0:
        require_positive(outline_sd_mm, "The outlines' deviation")
    if isinstance(labels, str | Path):
        labels = read_labels(Path(labels))
    outlines = {} if labels is None else find_outlines(np.asarray(labels), sweep)

    folder = None if output is None else Path(output)
    with whole_outputs(folder, _names(folder), overwrite) if folder else nullcontext() as scratch:
        scan = as_scan(sweep, poses, **scale)
        volumes = spread(
            lambda label: measuring.label_volume(scan, label, outlines[label], outline_sd_mm),
            outlines,
            "Measuring",
        )
        found = Measurements(
            labels=tuple(volumes),
            distances=tuple(
                measuring.distance_between(scan, *marks, outline_sd_mm) for marks in distances
            ),
            outline_sd_mm=outline_sd_mm,
            mirror_settled=scan.trajectory.mirror_settled,
            findings=(*_pose_findings(scan), *(one for each in volumes for one in each.findings)),
        )
        if scratch:
            _write(found, scratch, voxel_mm)
    return found


def _pose_findings(scan: Scan) -> list[Finding]:
    exact = [] if scan.trajectory.uncertainty else [_EXACT_POSES]
    doubts, poor = sweep_doubts(scan)
    return [*([_POOR_SWEEP] if poor else []), *exact, *doubts]


def _names(folder: Path) -> list[str]:
    """The outputs, with the surfaces of any earlier run, whose labels may have been others."""
    surfaces = [path.name for path in folder.glob("label-*.stl") if path.stem[6:].isdecimal()]
    return ["measurements.json", "label-map.nrrd", *surfaces]


def _write(found: Measurements, folder: Path, voxel_mm: float | None) -> None:
    (folder / "measurements.json").write_text(found.to_json() + "\n")
    header = mirror_header(found.mirror_settled)
    if found.labels:
        write_image(found.label_map(voxel_mm), folder / "label-map.nrrd", header)
    for each, surface in zip(found.labels, spread(LabelVolume.surface, found.labels), strict=True):
        write_stl(surface, folder / f"label-{each.label}.stl", header["ITK_FileNotes"])
