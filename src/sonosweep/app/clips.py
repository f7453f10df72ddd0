"""Clips as the page shows them, and as the user has asked to have them read."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import fastcrc
import msgspec
import numpy as np

from sonosweep.app.studies import FileFacts, GivenFile
from sonosweep.app.work import Mask, Reading
from sonosweep.core.errors import InputError
from sonosweep.core.image import Image
from sonosweep.core.region import Region
from sonosweep.core.sweep import Sweep
from sonosweep.io.sweeps.read import PaneNeeded, read_sweep
from sonosweep.report.layers import flow_layer, label_colour
from sonosweep.screen.region import find_region
from sonosweep.volume.labels.labels import MAX_LABELS

_CLIPS_HELD = 3  # in memory: a sweep and those that cross it
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 92)  # only to look at; all work is done on the pixels themselves
_reading = threading.Lock()  # so that requests which come together decode a clip once


def given_clip(path: Path) -> GivenFile:
    """Read a clip that the user gives, or refuse it."""
    path, stamp = path.absolute(), _stamp(path)
    sweep, checksum = _decoded(path, stamp)
    duration_s = 0.0 if sweep.times_s is None else float(np.ptp(sweep.times_s))
    facts = FileFacts(
        kind="clip",
        name=os.fsencode(path.name).decode(errors="replace"),
        frames=len(sweep),
        width=sweep.shape[1],
        height=sweep.shape[0],
        pixel_aspect=sweep.pixel_aspect or 1.0,
        spacing_mm=sweep.spacing_mm,
        frames_per_s=(len(sweep) - 1) / duration_s if duration_s else None,
        panes=tuple(pane.box_px for pane in sweep.source.panes) if sweep.source else (),
        has_poses=sweep.tracked is not None,
        has_flow=sweep.flow is not None,
    )
    return GivenFile(os.fsencode(path), facts, checksum)


def whole_clip(given: GivenFile) -> Sweep:
    """All its frames. Scanners reuse names, and outlines must not land on another patient."""
    with _reading:
        sweep, checksum = _decoded(given.path, _stamp(given.path))
    if checksum != given.checksum:
        raise InputError(
            f"{given.path} is no longer the clip that this work was begun on.",
            hint="Open the first clip from where it now is, or this one as new work.",
        )
    return sweep


def frame_jpeg(given: GivenFile, number: int, with_flow: bool) -> bytes:
    """The whole screen, since the user needs its ruler. It goes to the page, and into no file."""
    sweep = whole_clip(given)
    if number >= len(sweep):
        raise InputError(f"The clip has no frame {number}.")
    picture = sweep.frames[number]
    if with_flow and sweep.flow and (flow := sweep.flow[number]).any():
        layer, picture = flow_layer(Image(flow, np.eye(3))), picture[..., None].repeat(3, axis=2)
        picture[flow != 0] = layer.over(picture[flow != 0], layer.voxels[flow != 0])[:, ::-1]
    return cv2.imencode(".jpg", picture, _JPEG)[1].tobytes()


def colours() -> dict[str, Any]:
    """Those of the report, so that a structure or a flow looks the same in both."""
    no_flow = Image(np.zeros((1, 1), np.int8), np.eye(3))
    return {
        "labels": [label_colour(place) for place in range(MAX_LABELS)],
        "flow": flow_layer(no_flow).palette,
    }


@dataclass(frozen=True)
class ClipInUse:
    """A clip's file, and how to read it."""

    given: GivenFile
    reading: Reading

    @property
    def first_frame(self) -> int:
        """The number in the file of the sweep's frame 0."""
        return self.reading.frames[0] if self.reading.frames else 0

    def crossing(self, given: GivenFile, frames: tuple[int, int] | None) -> "ClipInUse":
        """As with `--cross`, another clip is read like this one, but keeps its own pixel size."""
        own = {"spacing_mm": None, "ruler": None} if given.facts.spacing_mm else {}
        return ClipInUse(given, msgspec.structs.replace(self.reading, frames=frames, **own))

    def keywords(self) -> dict[str, Any]:
        """Those of `read_sweep` that the user has set."""
        reading, facts = self.reading, self.given.facts
        ruler = reading.ruler if reading.ruler and reading.ruler.depth_mm is not None else None
        keywords = {
            "frames": reading.frames and slice(*reading.frames),
            "spacing_mm": reading.spacing_mm,
            "depth_mm": ruler and ruler.depth_mm,
            "depth_rows": ruler and ruler.rows,
            "pane": reading.pane,
            "crop": reading.crop,
            "mask": reading.mask and reading.mask.on_frame((facts.height, facts.width)),
        }
        return {name: value for name, value in keywords.items() if value is not None}

    def sweep(self) -> Sweep:
        """What the command line reads with the same options."""
        whole = whole_clip(self.given)
        return _read(self) if self.keywords() or len(self.given.facts.panes) > 1 else whole

    def examined(self) -> dict[str, Any]:
        """The pixel size, the scanned region and the doubts about the file."""
        sweep = self.sweep()
        return {
            "spacing_mm": sweep.spacing_mm,
            "region": _region_facts(find_region(sweep), sweep),
            "findings": [finding.stored() for finding in sweep.findings],
        }


def forget_clips() -> None:
    """Let go of the clips in memory."""
    _decoded.cache_clear()
    _read.cache_clear()


def _stamp(path: Path) -> int | None:
    with suppress(OSError):  # reading will say why
        return path.stat().st_mtime_ns
    return None


@lru_cache(_CLIPS_HELD)
def _decoded(path: Path, _: int | None) -> tuple[Sweep, int]:
    try:
        sweep = read_sweep(path)
    except PaneNeeded as error:  # the user chooses one on the page
        sweep = error.sweep
    checksum = 0
    for frame in sweep.frames:
        checksum = fastcrc.crc64.xz(frame.tobytes(), checksum)
    return sweep, checksum


@lru_cache(_CLIPS_HELD)
def _read(clip: ClipInUse) -> Sweep:
    return read_sweep(clip.given.path, **clip.keywords())


def _region_facts(region: Region, sweep: Sweep) -> dict[str, Any]:
    left, top, right, bottom = region.box_px
    sides_px = right - left, bottom - top
    return {
        "mask": Mask.of(region.mask[top:bottom, left:right], (left, top)),
        "size_mm": sweep.spacing_mm and np.multiply(sides_px, sweep.spacing_mm).tolist(),
    }
