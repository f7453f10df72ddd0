"""Outlines that were found, as a 3D Slicer segmentation on the frames that keeps their doubt."""

import colorsys
import gzip
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.sweep import Sweep
from sonosweep.volume.labels.labels import EdgeDoubt, Structure, shared_pixels
from sonosweep.volume.labels.on_frames import frame_numbers, labelling_grid

# A segment's tags are pairs of key:value|, which Slicer keeps when it saves the segment again.
_SD_TAG, _UNCLEAR_TAG = "sonosweep.outline_sd_mm:", "sonosweep.unclear_edge:1|"
_WAS_UNCLEAR = Finding(
    FindingCode.UNCLEAR_EDGE,
    "Its outlines were found by sonosweep, which doubted their edge.",
    "Once you have corrected them, say how far they may lie off with --outline-sd MM.",
)


def write_outlines(structures: Sequence[Structure], sweep: Sweep, path: Path) -> None:
    """Write a .seg.nrrd file on the grid of the exported frames, a frame at a time."""
    layers = _layers(structures)
    kind = np.min_scalar_type(max(each.label for each in structures)).newbyteorder("<")
    on_frames = [{each.frame: each for each in one.outlines} for one in structures]
    with path.open("wb") as file:
        file.write(_header(structures, layers, sweep, kind.name).encode())
        with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
            for frame in range(len(sweep)):
                picture = np.zeros((*sweep.shape, max(layers) + 1), kind)
                for structure, layer, outlines in zip(structures, layers, on_frames, strict=True):
                    if outline := outlines.get(frame):
                        picture[*outline.window, layer][outline.mask] = structure.label
                packed.write(picture.data)


def doubt_in(tags: str) -> EdgeDoubt | None:
    """The doubt that a segment's tags hold, if any."""
    if found := re.search(re.escape(_SD_TAG) + r"(\d+\.\d+)\|", tags):
        return EdgeDoubt(float(found[1]), (_WAS_UNCLEAR,) * (_UNCLEAR_TAG in tags))
    return None


def _layers(structures: Sequence[Structure]) -> list[int]:
    """For each structure, the first layer in which it overlaps no other."""
    layers: list[int] = []
    for each in structures:
        earlier = zip(structures, layers, strict=False)
        taken = {layer for other, layer in earlier if shared_pixels(each, other)}
        layers.append(min(set(range(len(taken) + 1)) - taken))
    return layers


def _header(structures: Sequence[Structure], layers: list[int], sweep: Sweep, kind: str) -> str:
    numbers, (x, y, *_) = frame_numbers(sweep)[0], np.diag(labelling_grid(sweep)).tolist()
    (rows, cols), is_layered = sweep.shape, max(layers) > 0
    lines = [
        "NRRD0004",
        f"type: {kind}",
        f"dimension: {3 + is_layered}",
        "space: left-posterior-superior",
        f"sizes: {f'{max(layers) + 1} ' * is_layered}{cols} {rows} {len(sweep)}",
        f"space directions: {'none ' * is_layered}({x},0,0) (0,{y},0) (0,0,{numbers.step})",
        f"kinds: {'list ' * is_layered}domain domain domain",
        "endian: little",
        "encoding: gzip",
        f"space origin: (0,0,{numbers.start})",
    ]
    for number, (each, layer) in enumerate(zip(structures, layers, strict=True)):
        colour = colorsys.hsv_to_rgb(0.382 * each.label % 1, 0.7, 1)
        fields = {
            "ID": f"Segment_{each.label}",
            "Name": " ".join((each.name or f"Segment_{each.label}").split()),  # on one line
            "Color": " ".join(f"{part:.2f}" for part in colour),
            "LabelValue": each.label,
            "Layer": layer,
            "Extent": f"0 {cols - 1} 0 {rows - 1} 0 {len(sweep) - 1}",
        }
        if doubt := each.doubt:
            fields["Tags"] = f"{_SD_TAG}{doubt.sd_mm:.6f}|" + _UNCLEAR_TAG * bool(doubt.findings)
        lines += [f"Segment{number}_{key}:={value}" for key, value in fields.items()]
    return "\n".join([*lines, "", ""])
