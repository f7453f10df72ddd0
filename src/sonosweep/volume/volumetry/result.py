"""All that was measured in a sweep."""

import json
from dataclasses import asdict, dataclass

from sonosweep.core.display import Displayed
from sonosweep.core.findings import Finding
from sonosweep.core.image import Image
from sonosweep.volume.volumetry.measure import Distance, LabelVolume, label_map

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MeasureResult(Displayed):
    """Volumes and distances with their 95% intervals, which `plot()` shows.

    Attributes
    ----------
    labels
        For each: `label`, `name`, `volume_ml`, `interval_ml`, `sd_ml` by cause, `surface()`, and
        `vessel` if that was asked for and the label is a tube.
    distances
        For each pair of marks: `distance_mm` and `interval_mm`.
    outline_sd_mm
        The error in drawing that the intervals allow for. Each label has its own too, which
        differs if its outlines were found.
    mirror_settled
        While it is False, the shapes may be mirrored. Their sizes are the same.
    findings
        What is doubtful about the sweep and the outlines.

    Examples
    --------
    >>> poses = np.tile(np.eye(4), (21, 1, 1))
    >>> poses[:, 2, 3] = np.arange(21) * 0.5
    >>> poses = sonosweep.Trajectory(poses=poses)
    >>> sweep = sonosweep.Sweep(np.full((21, 30, 40), 90, np.uint8), 0.5, mask=np.ones((30, 40)))
    >>> marks = (0, 10, 5), (8, 16, 5)  # 4 mm along the sweep and 3 mm across it
    >>> sonosweep.measure(sweep, poses, distances=[marks]).distances[0].distance_mm
    5.0
    """

    labels: tuple[LabelVolume, ...]
    distances: tuple[Distance, ...]
    outline_sd_mm: float
    mirror_settled: bool
    findings: tuple[Finding, ...]

    def label_map(self, voxel_mm: float | None = None) -> Image:
        """The labels as voxels in the world. Where two overlap, the smaller wins."""
        return label_map(self.labels, voxel_mm)

    def to_json(self) -> str:
        """The content of measurements.json."""
        names = ("label", "name", "volume_ml", "interval_ml", "sd_ml")
        more = ("outline_sd_mm", "outlined_frames")
        facts = {
            "format_version": FORMAT_VERSION,
            "labels": [
                {name: getattr(each, name) for name in (*names, *more)}
                | {"vessel": each.vessel and each.vessel.stored()}
                for each in self.labels
            ],
            "distances": [asdict(distance) for distance in self.distances],
            "outline_sd_mm": self.outline_sd_mm,
            "mirror_settled": self.mirror_settled,
            "findings": [finding.stored() for finding in self.findings],
        }
        return json.dumps(facts, indent=2, default=lambda number: number.item())

    def table(self) -> list[tuple[str, str]]:
        """What was measured, and its value with its interval, in words."""
        measured: list[LabelVolume | Distance] = [*self.labels, *self.distances]
        return [(each.title, str(each)) for each in measured]

    _rows = table

    def _drawn(self) -> object:
        vessels = [each for each in self.labels if each.vessel]
        return [self, *vessels] if vessels else self

    def _brief(self) -> str:
        figures = [words for _, words in self.table()]
        return ", ".join(figures[:2]) + (f" and {len(figures) - 2} more" if figures[2:] else "")
