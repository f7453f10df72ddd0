"""The report: one HTML file that needs no network."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import cv2
import numpy as np
from isal import igzip
from jinja2 import Environment, StrictUndefined

from sonosweep.core.arrays import Bytes
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.report.charts import path_svg, quality_svg
from sonosweep.report.crossing import crossings
from sonosweep.report.layers import Layer, Voxel, flow_layer
from sonosweep.report.pictures import painted, region_png, scaled_png
from sonosweep.report.summary import MEASUREMENTS_TITLE, length_in_words
from sonosweep.volume.volume import Volume

VIEWER_VOXELS = 4_000_000
_VIEWER_SIDE = 1024  # well inside what WebGL allows for a 3D texture


@dataclass(frozen=True, kw_only=True, eq=False)
class Measurements:
    """What measurements add to the page. Their `verdict` takes the place of the summary's."""

    verdict: dict[str, Any]
    rows: list[dict[str, str]]
    vessels: list[dict[str, Any]]
    outline_sd_mm: float
    layers: list[Layer]


def report_html(
    scans: Sequence[TrackedSweep],
    volume: Volume,
    summary: dict[str, Any],
    measured: Measurements | None = None,
) -> str:
    """The page for a volume, the sweeps that it was made from, and their summary."""
    templates = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    sweeps = [
        {
            **facts,
            "length": length_in_words(facts),
            "crossings": crossings(scan),
            "path_svg": path_svg(scan),
            "quality_svg": quality_svg(scan),
            "region_png": region_png(scan),
        }
        for scan, facts in zip(scans, summary["sweeps"], strict=True)
    ]
    flow = [] if volume.flow is None else [flow_layer(volume.flow)]
    shown = measured.layers if measured else flow  # flow would hide the colour of a lumen's label
    focus = shown[0].middles[0] if shown else None
    facts, voxels = _viewer_volume(volume, [*shown, *flow] if measured else flow)
    return templates.from_string(_asset("report.html")).render(
        title=MEASUREMENTS_TITLE if measured else "sonosweep report",
        summary=summary | (measured.verdict if measured else {}),
        measured=measured,
        sweeps=sweeps,
        stills=_stills(volume, shown, focus),
        layers_shown=len(shown),
        viewer=facts,
        voxels=voxels,
        asset=_asset,
    )


def _asset(name: str) -> str:
    return (files("sonosweep.report") / "assets" / name).read_text(encoding="utf-8")


def _stills(volume: Volume, layers: Sequence[Layer], focus: Voxel | None) -> dict[str, bytes]:
    """Three slices through the focus, or else the middle of the box, all at one scale."""
    z, y, x = focus or (side // 2 for side in volume.shape)

    def slices(voxels: Bytes) -> tuple[Bytes, ...]:
        return voxels[z], voxels[:, :, x].T, voxels[::-1, y]

    titles, stills = ("As the frames lie", "Along the sweep", "At one depth"), {}
    for place, (title, grey) in enumerate(zip(titles, slices(volume.array), strict=True)):
        picture = painted(grey, grey > 0)[..., ::-1]
        for layer in layers[::-1]:
            picture = layer.over(picture, slices(layer.voxels)[place])
        zoom = max(1, 400 // max(volume.shape))
        stills[title] = scaled_png(picture[..., ::-1], volume.voxel_mm, "", zoom)
    return stills


def _viewer_volume(volume: Volume, layers: Sequence[Layer]) -> tuple[dict[str, Any], list[bytes]]:
    """The geometry, and the compressed voxels of the volume and of each layer.

    They are coarsened to keep the page small.
    """
    grey = volume.array
    step = max((grey.size / VIEWER_VOXELS) ** (1 / 3), max(grey.shape) / _VIEWER_SIDE)
    step = min(math.ceil(10 * step) / 10, min(grey.shape))
    stacks, from_coarse = [grey, *(layer.voxels for layer in layers)], np.eye(4)
    if step > 1:
        flat = np.array([_shrunk(picture, step, step) for picture in grey])
        coarse = np.stack([_shrunk(rows, 1, step) for rows in flat.swapaxes(0, 1)], axis=1)
        nearest = np.ix_(*(((np.arange(side) + 0.5) * step).astype(int) for side in coarse.shape))
        stacks = [coarse, *(np.pad(layer.voxels, (0, 1))[nearest] for layer in layers)]
        from_coarse[:3] = np.column_stack([step * np.eye(3), np.full(3, (step - 1) / 2)])
    sample = stacks[0].ravel()[::7]
    window = np.percentile(sample[sample > 0], [1, 99.8]) if sample.any() else (0, 255)
    facts = {
        "size": stacks[0].shape[::-1],
        "voxel_mm": round(volume.voxel_mm * max(step, 1), 6),
        "world_from_index": (volume.world_from_index @ from_coarse)[:3].tolist(),
        "window": [max(float(window[0]) - 1, 0.5), float(window[1]) + 1],
        "middles": [
            middle and np.linalg.solve(from_coarse, [*middle[::-1], 1])[:3].tolist()
            for layer in layers
            for middle in layer.middles
        ],
        "layers": [{"title": each.title, "palette": each.palette.tolist()} for each in layers],
    }
    return facts, [igzip.compress(each.tobytes(), compresslevel=2, mtime=0) for each in stacks]


def _shrunk(picture: Bytes, across: float, down: float) -> Bytes:
    return np.asarray(cv2.resize(picture, None, None, 1 / across, 1 / down, cv2.INTER_AREA))
