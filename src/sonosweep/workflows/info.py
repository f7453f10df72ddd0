"""What a file holds, and what it lacks for tracking."""

from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from sonosweep.core.arguments import PathName, checked
from sonosweep.core.errors import InputError
from sonosweep.core.region import Region
from sonosweep.core.spelling import Wording
from sonosweep.core.sweep import Sweep
from sonosweep.io.atomic import whole_file
from sonosweep.io.ownership import spares_inputs
from sonosweep.io.sweeps.loading import ReadOptions, with_spacing
from sonosweep.io.sweeps.read import PaneNeeded, ReadKeywords, read_with
from sonosweep.screen.region import find_region

_SCALE_ADVICE = (
    "Give --probe with a file from `sonosweep calibrate`, --length with the sweep's length in "
    "millimetres, or --poses with a tracker's record."
)


@checked
@spares_inputs
def describe(
    path: PathName,
    *,
    draw: PathName | None = None,
    overwrite: bool = False,
    **reading: Unpack[ReadKeywords],
) -> dict[str, Any]:
    """Say what a file holds, and what it lacks for tracking.

    Parameters
    ----------
    path
        A clip, or a folder of its frames.
    draw
        A PNG file in which to show the scanned region. The rest of the screen, with its text, is
        left out.
    overwrite
        Replace earlier results.
    **reading
        The keywords of `read_sweep`.

    Returns
    -------
    dict
        Ready for JSON. "lacks" lists what tracking still needs, each with its remedy.

    Raises
    ------
    InputError
        If the file cannot be read.

    Examples
    --------
    >>> np.save("clip.npy", sonosweep.simulate(rng=0).sweep[:20])
    >>> [each["what"] for each in describe("clip.npy")["lacks"]]
    ['pixel size', 'elevation scale']
    """
    picture = None if draw is None else Path(draw)
    if picture and picture.suffix.lower() != ".png":
        raise InputError(f"Cannot draw into {picture.name}.", hint="End the name in .png.")
    output = whole_file(picture, overwrite) if picture else nullcontext()
    with output as scratch:
        sweep, region, lacks = _examine(
            Path(path), ReadOptions.of(reading), need_region=picture is not None
        )
        if scratch and region:
            _draw(sweep, region, scratch)
    assert sweep.source
    duration_s = None if sweep.times_s is None else float(np.ptp(sweep.times_s))
    findings = (*sweep.findings, *(sweep.tracked.findings if sweep.tracked else ()))
    return {
        "format": sweep.source.format,
        "frames": len(sweep),
        "frames_in_file": sweep.source.count,
        "width_px": sweep.shape[1],
        "height_px": sweep.shape[0],
        "spacing_mm": sweep.spacing_mm and list(sweep.spacing_mm),
        "shear_mm": sweep.shear_mm,
        "duration_s": duration_s,
        "frames_per_s": (len(sweep) - 1) / duration_s if duration_s else None,
        "poses": int(sweep.tracked.usable.sum()) if sweep.tracked else 0,
        "flow_frames": sweep.flow.frames_with_flow if sweep.flow else 0,
        "panes": [asdict(pane) for pane in sweep.source.panes],
        "region": region and _region_facts(region, sweep),
        "lacks": [{"what": what, "remedy": Wording(remedy)} for what, remedy in lacks.items()],
        "findings": [asdict(finding) for finding in findings],
    }


def _examine(
    path: Path, reading: ReadOptions, need_region: bool
) -> tuple[Sweep, Region | None, dict[str, str]]:
    lacks, region = {}, None
    try:
        sweep = read_with(path, reading)
    except PaneNeeded as error:
        if need_region:
            raise
        sweep, lacks["choice of pane"] = error.sweep, error.hint
        sizes = {pane.spacing_mm for pane in sweep.source.panes} if sweep.source else set()
        sweep = (
            with_spacing(sweep, sizes.pop()) if len(sizes) == 1 else replace(sweep, spacing_mm=None)
        )
    else:
        if sweep.spacing_mm is None:
            lacks["pixel size"] = sweep.spacing_advice
        try:
            region = find_region(sweep)
        except InputError as error:
            if need_region:
                raise
            lacks["scanned region"] = str(error)
    if len(sweep) < 2:
        lacks["motion"] = "This is one picture. Export the whole clip."
    if sweep.source and sweep.source.needs_config:
        lacks["calibration of its poses"] = "Give PLUS's XML or TUS-REC's CSV with --config."
    elif sweep.tracked is None:
        lacks["elevation scale"] = _SCALE_ADVICE
    return sweep, region, lacks


def _region_facts(region: Region, sweep: Sweep) -> dict[str, Any]:
    left, top, right, bottom = region.box_px
    size_mm = np.multiply((right - left, bottom - top), sweep.spacing_mm or 0).tolist()
    apex_px = region.apex_mm and np.linalg.solve(region.mm_from_px, region.apex_mm).tolist()
    return {
        "shape": region.shape,
        "box_px": list(region.box_px),
        "size_mm": size_mm if sweep.spacing_mm else None,
        "apex_px": apex_px,
    }


def _draw(sweep: Sweep, region: Region, path: Path) -> None:
    """The middle frame within a green outline, and the apex as a cross if it is on the screen."""
    import cv2

    from sonosweep.core.sharing import Shareable

    picture = cv2.cvtColor(sweep.frames[len(sweep) // 2], cv2.COLOR_GRAY2BGR)
    shown = Shareable(sweep.frames, region).mask(len(sweep) // 2)
    picture[~shown] = (64, 32, 16)
    # Only the outer edge: an outline around each hole would spell the text that was cut out.
    edges, _ = cv2.findContours(shown.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(picture, edges, -1, (0, 220, 0))
    if apex_px := _region_facts(region, sweep)["apex_px"]:
        x, y = np.clip(apex_px, -1e6, 1e6).round().astype(int).tolist()
        cv2.drawMarker(picture, (x, y), (0, 200, 255))
    path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
