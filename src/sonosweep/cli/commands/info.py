"""`sonosweep info`."""

import json as json_text
from pathlib import Path
from typing import Any

from sonosweep.cli.options import ReadFlags
from sonosweep.core.spelling import with_flags


def info(
    file: Path,
    /,
    *,
    reading: ReadFlags = ReadFlags(),
    draw: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Say what a file holds, and what it lacks for tracking.

    Parameters
    ----------
    file
        A clip, or a folder of its frames.
    draw
        A PNG file in which to show the scanned region that was found.
    overwrite
        Replace that file if it exists.
    json
        Print the facts as JSON.
    """
    from sonosweep.workflows.info import describe

    facts = with_flags(describe(file, draw=draw, overwrite=overwrite, **reading.keywords()))
    if json:
        print(json_text.dumps(facts, indent=2))
        return
    for name, text in _lines(facts):
        print(f"{name + ':':<12}{text}")
    if draw:
        print(f"The region is drawn in {draw}.")


def _lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    spacing, region, duration_s = facts["spacing_mm"], facts["region"], facts["duration_s"]
    part = f" (of {facts['frames_in_file']})" if facts["frames_in_file"] > facts["frames"] else ""
    timing = f"{duration_s:.2f} s, {facts['frames_per_s']:.1f} frames/s" if duration_s else "none"
    lines = [
        ("Format", facts["format"]),
        ("Frames", f"{facts['frames']}{part}, {facts['width_px']} x {facts['height_px']} pixels"),
        ("Pixel size", f"{spacing[0]:.4g} x {spacing[1]:.4g} mm" if spacing else "unknown"),
        ("Times", timing),
        ("Poses", f"for {facts['poses']} frames" if facts["poses"] else "none"),
    ]
    if count := facts["flow_frames"]:
        lines.append(("Flow", f"colour flow on {count} frames; reconstruct writes it as flow.nrrd"))
    for number, pane in enumerate(facts["panes"] if len(facts["panes"]) > 1 else (), start=1):
        size = "{:.4g} x {:.4g} mm a pixel".format(*pane["spacing_mm"])
        lines.append((f"Pane {number}", f"{_box(pane['box_px'])}, {size}"))
    if region:
        size = ", {:.1f} x {:.1f} mm".format(*region["size_mm"]) if region["size_mm"] else ""
        lines.append(("Region", f"{region['shape']}, {_box(region['box_px'])}{size}"))
    lines += [("Note", f"{each['message']} {each['advice']}".strip()) for each in facts["findings"]]
    return lines + [("Lacks", f"{each['what']}. {each['remedy']}") for each in facts["lacks"]]


def _box(box_px: list[int]) -> str:
    return "columns {0} to {2}, rows {1} to {3}".format(*box_px)
