"""The page's structures and marks, handed to the workflows that find and measure them."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sonosweep.app.reconstruction import Reconstructed
from sonosweep.app.work import Doubts, FrameOutline, Mark, Mask, NamedStructure, Note
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding
from sonosweep.core.geometry import transform_points
from sonosweep.core.spelling import with_flags
from sonosweep.io.images.outlines import write_outlines
from sonosweep.outlining.find import from_drawn, from_seed
from sonosweep.outlining.outlines import Outlines
from sonosweep.volume.volumetry.measure import Distance, LabelVolume
from sonosweep.volume.volumetry.sections import Outline
from sonosweep.workflows.measure import measure
from sonosweep.workflows.outline import measure_outlines


def grown(result: Reconstructed, seed: Mark) -> dict[str, Any]:
    """The outlines round a point, and the doubts about them."""
    return _for_the_page(result, from_seed(result.scan, in_sweep(result, seed)), ())


def followed(result: Reconstructed, structure: NamedStructure) -> dict[str, Any]:
    """The outlines that were drawn, also on frames that are not used, and those that follow."""
    drawn = tuple(each for each in structure.outlines if each.is_drawn)
    given = as_outlines(result, msgspec.structs.replace(structure, outlines=drawn))
    in_file = np.arange(len(result.scan.sweep)) + result.setup.clip.first_frame
    first, last = structure.ends
    beyond = (in_file < (first or 0)) | (in_file > (in_file[-1] if last is None else last))
    found = from_drawn(result.scan, list(given.pieces), np.flatnonzero(beyond))
    return _for_the_page(result, found, drawn)


def numbers(result: Reconstructed, structure: NamedStructure) -> dict[str, Any]:
    """A structure's millilitres in the command line's words, and its findings."""
    found = _measured(result, structure)
    vessel = found.vessel and {
        "along_mm": found.vessel.along_mm,
        "diameter_mm": found.vessel.diameter_mm,
        "table": found.vessel.table(),
    }
    return _in_words(found) | {
        "outlined_frames": found.outlined_frames,
        "findings": [finding.stored() for finding in found.findings],
        "vessel": vessel,
    }


def surface(result: Reconstructed, structure: NamedStructure) -> bytes:
    """The number of points, their places among the volume's voxels, and the triangles."""
    found = _measured(result, structure).surface()
    index_from_world = np.linalg.inv(result.volume.world_from_index).astype(float)
    points = transform_points(index_from_world, found.points_mm)
    parts = np.uint32(len(points)), points.astype(np.float32), found.triangles.astype(np.uint32)
    return b"".join(part.tobytes() for part in parts)


def distance(result: Reconstructed, marks: tuple[Mark, Mark]) -> dict[str, Any]:
    """Its millimetres, or else why it has none."""
    scan, pair = result.scan, (in_sweep(result, marks[0]), in_sweep(result, marks[1]))
    try:
        return _in_words(measure(scan.sweep, scan.trajectory, distances=[pair]).distances[0])
    except InputError as error:
        return {"problem": {"message": with_flags(error.message)}}


def write_structures(result: Reconstructed, chosen: list[NamedStructure], path: Path) -> None:
    """Write outlines as `measure` keeps them. Only those that were found carry a doubt."""
    structures = []
    for each in chosen:
        name = "".join(filter(str.isprintable, each.name))  # it is one line of a header
        found = as_outlines(result, each).structure(each.label, name)
        if not found.outlines:
            raise InputError(
                f"Label {each.label} has no outline on the frames that are used.", "Delete it."
            )
        structures.append(found if each.doubts else replace(found, doubt=None))
    write_outlines(structures, result.scan.sweep, path)


def in_sweep(result: Reconstructed, mark: Mark) -> Mark:
    """A mark whose frame counts from the first that is used."""
    return mark[0] - result.setup.clip.first_frame, *mark[1:]


def as_outlines(result: Reconstructed, structure: NamedStructure) -> Outlines:
    """Those on the frames that are used. Drawn ones are in doubt by a pixel, as in `measure`."""
    sweep, first = result.scan.sweep, result.setup.clip.first_frame
    masks = {each.frame - first: each.mask for each in structure.outlines}
    doubts = structure.doubts or Doubts(edge_sd_px=1.0, findings=())
    return Outlines(
        shape=sweep.shape,
        pieces=tuple(
            Outline(frame, mask.in_box(sweep.shape), (mask.left, mask.top))
            for frame, mask in sorted(masks.items())
            if frame in range(len(sweep))
        ),
        edge_sd_mm=doubts.edge_sd_px * _pixel_mm(result),
        findings=tuple(Finding(*msgspec.structs.astuple(note)) for note in doubts.findings),
    )


@lru_cache(4)  # the surface is asked for after the numbers
def _measured(result: Reconstructed, structure: NamedStructure) -> LabelVolume:
    outlines = as_outlines(result, structure)
    return measure_outlines(result.scan, outlines, structure.label, vessel=structure.is_vessel)


def _for_the_page(
    result: Reconstructed, found: Outlines, drawn: tuple[FrameOutline, ...]
) -> dict[str, Any]:
    frames = (found.frames + result.setup.clip.first_frame).tolist()
    outlines = {
        frame: FrameOutline(frame, Mask.of(piece.mask, piece.corner_px), is_drawn=False)
        for frame, piece in zip(frames, found.pieces, strict=True)
    } | {each.frame: each for each in drawn}
    notes = tuple(msgspec.convert(each.stored(), Note) for each in found.findings)
    return {
        "outlines": [outlines[frame] for frame in sorted(outlines)],
        "doubts": Doubts(found.edge_sd_mm / _pixel_mm(result), notes),
    }


def _pixel_mm(result: Reconstructed) -> float:
    return float(np.diag(result.scan.sweep.mm_from_px).max())


def _in_words(found: LabelVolume | Distance) -> dict[str, Any]:
    amount, interval = str(found).removesuffix(")").split(" (")
    return {"amount": amount, "interval": interval}
