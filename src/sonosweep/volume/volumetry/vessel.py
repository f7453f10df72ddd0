"""A vessel's area and diameter along its centreline, and its narrowing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.display import Displayed
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.geometry import transform_points
from sonosweep.core.image import Image
from sonosweep.core.uncertainty import Z_95
from sonosweep.volume.volumetry.centreline import Rings, longest_path_mm, trace
from sonosweep.volume.volumetry.solid import Solid

_USUAL = 0.75  # the quantile of the diameters that stands for the healthy lumen
_SHORTEST = 1.5  # diameters; a shorter solid has no clear axis
_FLATTEST = 4.0  # a section's width over its height
_BRANCH = 0.1  # of pi r^3: so much of the label outside the tube is a branch
_NOTED_NARROWING = 15.0  # percent


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Vessel(Displayed):
    """A lumen's size square to its centreline, which `plot()` shows.

    Attributes
    ----------
    along_mm, centreline_mm
        Each station's distance along the centreline, and its point in the world.
    area_mm2, diameter_mm, diameter_sd_mm
        Its section's area, the diameter of a circle of that area, and the deviation of that.
    narrowest_at_mm, least_diameter_mm
        Where the lumen is narrowest, and how narrow.
    usual_diameter_mm
        The upper quartile of the diameters.
    narrowing_percent, narrowing_interval_percent
        1 - least / usual diameter, and its 95% interval.
    area_narrowing_percent, area_narrowing_interval_percent
        The same of the areas.
    """

    along_mm: Floats
    centreline_mm: Floats
    area_mm2: Floats
    diameter_mm: Floats
    diameter_sd_mm: Floats
    narrowest_at_mm: float
    least_diameter_mm: float
    usual_diameter_mm: float
    narrowing_percent: float
    narrowing_interval_percent: tuple[float, float]
    area_narrowing_percent: float
    area_narrowing_interval_percent: tuple[float, float]

    def stored(self) -> dict[str, Any]:
        """The vessel as measurements.json holds it."""
        return {each.name: np.round(getattr(self, each.name), 4).tolist() for each in fields(self)}

    def table(self) -> list[tuple[str, str]]:
        """Its figures in words."""
        share = "{:.0f}% (95%: {:.0f} to {:.0f})".format
        size = "{:.2f} mm across, {:.1f} mm2".format
        usual, least = (
            size(each, np.pi * each**2 / 4)
            for each in (self.usual_diameter_mm, self.least_diameter_mm)
        )
        by_area = share(self.area_narrowing_percent, *self.area_narrowing_interval_percent)
        return [
            ("Length measured", f"{self.along_mm[-1]:.1f} mm"),
            ("Usual lumen", usual),
            ("Narrowest", f"{least}, {self.narrowest_at_mm:.1f} mm along"),
            (
                "Narrowing by diameter",
                share(self.narrowing_percent, *self.narrowing_interval_percent),
            ),
            ("Narrowing by area", by_area),
        ]

    _rows = table

    def _brief(self) -> str:
        size = f"{self.along_mm[-1]:.1f} mm long, {self.usual_diameter_mm:.1f} mm across"
        return f"{size}, narrowed by {self.narrowing_percent:.0f}%"


def measure_vessel(
    label: int, solid: Solid, voxels: Image, edge_sd_mm: float, scale_sd: float
) -> tuple[Vessel | None, list[Finding]]:
    """The sizes of a solid that is a tube, and the doubts about them.

    `voxels` is True inside it. `scale_sd` is the relative error of distances across the frames.
    """
    pieces = ndimage.label(voxels.array, np.ones((3, 3, 3)))[0]
    sizes = np.bincount(pieces.ravel(), minlength=2)[1:]
    piece = Image(pieces == 1 + sizes.argmax(), voxels.world_from_index)
    if sizes.max() < 3:
        return None, [_no_tube(label)]
    path_mm, depths_mm = longest_path_mm(piece)
    radius_mm = float(np.quantile(depths_mm, _USUAL))
    rings = trace(solid, path_mm, depths_mm, radius_mm)
    if rings is None or not _is_tube(rings, whole := rings.whole(radius_mm)):
        return None, [_no_tube(label)]
    if (rings.points_mm[whole[-1]] - rings.points_mm[whole[0]]) @ _travel(solid) < 0:
        rings = Rings(*(getattr(rings, each.name)[::-1] for each in fields(rings)))
        whole = len(rings.points_mm) - 1 - whole[::-1]
    vessel = _sizes(solid, rings, whole, edge_sd_mm, scale_sd)
    findings = [*_branches(label, piece, rings, whole), *_gaps(label, solid, vessel, rings, whole)]
    if (count := np.count_nonzero(sizes > 0.02 * sizes.max())) > 1:
        message = f"Label {label} is in {count} pieces; only the largest is measured as a vessel."
        advice = "If the lumen closes between them, it is narrower than is stated."
        findings.append(Finding(FindingCode.SEPARATE_PIECES, message, advice))
    return vessel, findings


def _travel(solid: Solid) -> Floats:
    """The way that distances count: as the probe went, or else from left to right in the frames."""
    first, last = solid.poses[[0, -1]]
    return np.asarray(last[:3, 3] - first[:3, 3] + first[:3, 0])


def _is_tube(rings: Rings, whole: Ints) -> bool:
    length_mm = np.count_nonzero(rings.areas_mm2) * rings.step_mm
    half = rings.radii_mm.shape[1] // 2
    widths = rings.radii_mm[whole, :half] + rings.radii_mm[whole, half:]
    is_long = length_mm >= _SHORTEST * np.median(widths.max(axis=1))
    return bool(is_long and np.median(widths.max(axis=1) / widths.min(axis=1)) <= _FLATTEST)


def _sizes(solid: Solid, rings: Rings, whole: Ints, edge_sd_mm: float, scale_sd: float) -> Vessel:
    along_mm, areas = (whole - whole[0]) * rings.step_mm, rings.areas_mm2[whole]
    diameters = 2 * np.sqrt(areas / np.pi)
    # A stretch across the frames widens a section by sin^2 of the tube's angle to their normal.
    askew = 1 - ((rings.tangents[whole] @ solid.poses[:, :3, 2].T) ** 2).mean(axis=1)
    trend = ndimage.uniform_filter1d(diameters, round(np.median(diameters) / rings.step_mm) | 1)
    scatter_mm = 1.48 * np.median(abs(diameters - trend))
    sds = np.sqrt((2 * edge_sd_mm) ** 2 + scatter_mm**2 + (diameters * askew * scale_sd / 2) ** 2)

    at, usual = int(diameters.argmin()), float(np.quantile(diameters, _USUAL))
    ratio = diameters[at] / usual
    half = Z_95 * math.hypot(sds[at], ratio * np.median(sds)) / usual
    # The waist may lie between two outlines. Were it a V, it would be half a step's rise deeper.
    near = abs(along_mm - along_mm[at]) <= 1.5 * solid.spacing_mm
    unseen = np.ptp(diameters[near]) / 2 / usual
    ratios = np.clip([ratio, ratio + half, ratio - math.hypot(half, unseen)], 0, 1)
    by_diameter, by_area = (100 * (1 - ratios)).tolist(), (100 * (1 - ratios**2)).tolist()
    return Vessel(
        along_mm=along_mm,
        centreline_mm=rings.points_mm[whole],
        area_mm2=areas,
        diameter_mm=diameters,
        diameter_sd_mm=sds,
        narrowest_at_mm=float(along_mm[at]),
        least_diameter_mm=float(diameters[at]),
        usual_diameter_mm=usual,
        narrowing_percent=by_diameter[0],
        narrowing_interval_percent=(by_diameter[1], by_diameter[2]),
        area_narrowing_percent=by_area[0],
        area_narrowing_interval_percent=(by_area[1], by_area[2]),
    )


def _no_tube(label: int) -> Finding:
    return Finding(
        FindingCode.NOT_A_TUBE,
        f"Label {label} is not a tube whose whole width is seen, so it has no centreline.",
        "Outline one vessel, clear of the picture's edge, over at least twice its diameter.",
    )


def _branches(label: int, piece: Image, rings: Rings, whole: Ints) -> Iterator[Finding]:
    """Whether part of the label lies well outside the tube round the centreline."""
    radii = np.sqrt(rings.areas_mm2[whole] / np.pi)
    usual_mm = float(np.median(radii))
    # A branch lengthens a few rays of a few sections, which a median does not follow.
    window = round(8 * usual_mm / rings.step_mm) | 1
    widest = ndimage.median_filter(rings.radii_mm[whole].max(axis=1), window, mode="reflect")
    limits = np.interp(range(len(rings.points_mm)), whole, 1.5 * np.maximum(widest, radii))
    points = transform_points(piece.world_from_index, np.argwhere(piece.array)[:, ::-1])
    away_mm, station = KDTree(rings.points_mm).query(points)
    outside = (away_mm > limits[station]) & ~rings.is_cut[station]
    if np.count_nonzero(outside) * piece.spacing_mm.prod() > _BRANCH * np.pi * usual_mm**3:
        first = station[outside][(away_mm - limits[station])[outside].argmin()]
        place_mm = (first.clip(whole[0], whole[-1]) - whole[0]) * rings.step_mm
        yield Finding(
            FindingCode.BRANCHING,
            f"Label {label} branches or bulges about {place_mm:.0f} mm along. The centreline takes "
            "its longest path, and a change of calibre at a fork counts as a narrowing.",
            "Give each branch a label of its own.",
        )


def _gaps(label: int, solid: Solid, vessel: Vessel, rings: Rings, whole: Ints) -> Iterator[Finding]:
    """Where a narrowing could have been missed."""
    usual_mm = vessel.usual_diameter_mm
    cut = np.flatnonzero(rings.is_cut & (rings.areas_mm2 > 0))
    inner = np.count_nonzero((cut > whole[0]) & (cut < whole[-1])) * rings.step_mm
    outer = len(cut) * rings.step_mm - inner
    if inner > usual_mm / 2 or outer > 3 * usual_mm + 4 * solid.spacing_mm:
        yield Finding(
            FindingCode.AT_EDGE,
            f"The picture's edge cuts {inner + outer:.0f} mm of label {label}, "
            "which has no diameters there.",
            "Keep the vessel's whole width in the picture.",
        )
    if solid.spacing_mm > usual_mm:
        yield Finding(
            FindingCode.OUTLINES_FAR_APART,
            f"The outlines of label {label} are {solid.spacing_mm:.1f} mm apart, which is more "
            "than its diameter, so a narrowing may lie between them.",
            "Outline it on more frames, and on the one where it is narrowest.",
        )
    from_end_mm = min(vessel.narrowest_at_mm, vessel.along_mm[-1] - vessel.narrowest_at_mm)
    if vessel.narrowing_percent > _NOTED_NARROWING and from_end_mm < usual_mm / 4:
        yield Finding(
            FindingCode.NARROWEST_AT_END,
            f"Label {label} is narrowest at one of its ends. It may taper, bulge in the middle, or "
            "narrow further on, so the narrowing is no measure of a stenosis.",
            "Outline more of it, with healthy vessel at both ends.",
        )
