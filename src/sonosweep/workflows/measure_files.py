"""The files that `measure` writes into its output folder."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sonosweep.core.image import Image
from sonosweep.core.threads import thread_map
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.io.atomic import whole_outputs
from sonosweep.io.images.stl import write_stl
from sonosweep.io.images.write import write_image
from sonosweep.report.summary import summarise
from sonosweep.volume.compounder import Blending
from sonosweep.volume.uncertainty import mirror_header
from sonosweep.volume.volumetry.measure import LabelVolume
from sonosweep.volume.volumetry.result import MeasureResult
from sonosweep.volume.volumetry.vessel import Vessel
from sonosweep.workflows.compound import overview
from sonosweep.workflows.report_files import measurements_report

_OUTPUTS = ("measurements.json", "label-map.nrrd")
_OF_EACH_LABEL = ("label-[0-9]*.stl", "vessel-[0-9]*.csv", "vessel-[0-9]*.png")


@dataclass(frozen=True)
class MeasurementFiles:
    """Where the files wait to move into the output folder, and the report's name."""

    scratch: Path
    report: str


@contextmanager
def measurement_outputs(
    folder: Path, overwrite: bool, names: Collection[str] = (), stale: Collection[str] = ()
) -> Iterator[MeasurementFiles]:
    """As `whole_outputs`, for what `write_measurements` writes and any files of the caller's."""
    report = measurements_report(folder).name
    every = (*_OUTPUTS, report, *names)
    with whole_outputs(folder, every, overwrite, (*_OF_EACH_LABEL, *stale)) as scratch:
        yield MeasurementFiles(scratch, report)


def write_measurements(
    found: MeasureResult,
    scans: Sequence[TrackedSweep],
    files: MeasurementFiles,
    voxel_mm: float | None = None,
) -> None:
    """Write the numbers, the report, the label map, and each label's surface and profile."""
    folder, header = files.scratch, mirror_header(found.mirror_settled)
    (folder / "measurements.json").write_text(found.to_json() + "\n")
    label_map = found.label_map(voxel_mm) if found.labels else None
    if label_map is not None:
        write_image(label_map, folder / "label-map.nrrd", header)
    (folder / files.report).write_text(_report(found, label_map, scans), encoding="utf-8")
    for each, surface in zip(
        found.labels, thread_map(LabelVolume.surface, found.labels), strict=True
    ):
        write_stl(surface, folder / f"label-{each.label}.stl", header["ITK_FileNotes"])
        if each.vessel:
            _write_profile(each.vessel, folder / f"vessel-{each.label}.csv")
            each.vessel.plot().savefig(folder / f"vessel-{each.label}.png")


def _report(found: MeasureResult, label_map: Image | None, scans: Sequence[TrackedSweep]) -> str:
    from sonosweep.report.measurements import shown_measurements
    from sonosweep.report.page import VIEWER_VOXELS, report_html

    volume = overview(scans, VIEWER_VOXELS)
    summary = summarise(scans, volume, Blending())
    measured = shown_measurements(found, label_map, scans, volume, summary)
    return report_html(scans, volume, summary, measured)


def _write_profile(vessel: Vessel, path: Path) -> None:
    names = "along_mm", "area_mm2", "diameter_mm", "diameter_sd_mm"
    table = np.column_stack([*(getattr(vessel, name) for name in names), vessel.centreline_mm])
    header = ",".join([*names, "x_mm", "y_mm", "z_mm"])
    np.savetxt(path, table, "%.4f", ",", header=header, comments="")
