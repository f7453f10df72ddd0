"""Saves what the command line writes, with the commands that repeat it.

A result is always a new folder, so nothing is ever replaced:

    volume/         from `sonosweep reconstruct`
    measurements/   from `sonosweep measure`
    vessels/        from `sonosweep measure --vessel`
    commands.txt    and beside it the outlines and the region, if the user drew one
"""

import re
import shutil
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sonosweep.app.clips import ClipInUse
from sonosweep.app.commands import Script
from sonosweep.app.measuring import in_sweep, write_structures
from sonosweep.app.reconstruction import Reconstructed, Setup
from sonosweep.app.studies import new_key
from sonosweep.app.work import Clip
from sonosweep.core.errors import InputError
from sonosweep.io.atomic import SCRATCH_PREFIX, nearest_existing, writing_to
from sonosweep.workflows.measure import measure

_FOLDER_NAME = re.compile(r"\w([\w .,()+-]{0,78}[\w)])?")
_REGION = "region.png"


@dataclass(frozen=True)
class Results:
    """The folder that results are saved in, and the reports that this run has saved."""

    folder: Path
    _reports: dict[str, Path] = field(default_factory=dict)

    def suggestion(self) -> dict[str, str]:
        """A name that is free. It is never the clip's, which may be the patient's."""
        names = (f"result-{number}" for number in count(1))
        name = next(name for name in names if not (self.folder / name).exists())
        return {"folder": str(self.folder), "name": name}

    def save(self, name: str, result: Reconstructed, clip: Clip) -> dict[str, str]:
        """The folder appears whole or not at all."""
        if not _FOLDER_NAME.fullmatch(name):
            raise InputError(
                "That cannot be a folder's name.", hint="Use letters, digits, spaces and hyphens."
            )
        target = self.folder / name
        _require_free(target)
        scratch = nearest_existing(self.folder) / f"{SCRATCH_PREFIX}{new_key()}"
        try:
            with writing_to(self.folder):
                scratch.mkdir()
                commands, report = _write(scratch, result, clip)
                self.folder.mkdir(parents=True, exist_ok=True)
                _require_free(target)  # time has passed
                scratch.rename(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        self._reports[key := new_key()] = target / report
        return {"folder": str(target), "commands": commands, "report": f"reports/{key}"}

    def report(self, key: str) -> Path:
        if (path := self._reports.get(key)) and path.is_file():
            return path
        raise InputError("That report is no longer where it was saved.")


def _require_free(target: Path) -> None:
    if target.exists() or target.is_symlink():
        raise InputError(f"{target} already exists.", hint="Choose another name.")


def _write(folder: Path, result: Reconstructed, clip: Clip) -> tuple[str, Path]:
    """The commands, and the report that says the most."""
    setup, script, outputs = result.setup, Script(), ["volume"]
    source = script.variable("CLIP", f"the clip that was measured, {_described(setup.clip)}")
    reading = _reading(setup.clip)
    if (mask := setup.clip.keywords().get("mask")) is not None:
        (folder / _REGION).write_bytes(cv2.imencode(".png", mask * np.uint8(255))[1].tobytes())
    shutil.copytree(setup.folder, folder / "volume")
    volume = script.add("reconstruct", source, reading | _evidence(setup, script), "volume")

    for output, is_vessel in (("vessels", True), ("measurements", False)):
        structures = [s for s in clip.structures if s.outlines and s.is_vessel == is_vessel]
        labels = f"{'vessels' if is_vessel else 'outlines'}.seg.nrrd" if structures else None
        marks = [(in_sweep(result, a), in_sweep(result, b)) for a, b in clip.distances]
        options: dict[str, Any] = {"vessel": True} if is_vessel else {"distances": marks}
        if labels:
            write_structures(result, structures, folder / labels)
        elif not options.get("distances"):
            continue
        sweep, poses = result.scan.sweep, folder / "volume" / "poses.csv"
        measure(
            sweep, poses, folder / labels if labels else None, output=folder / output, **options
        )
        files = {"poses": f"{volume}/poses.csv", "labels": labels}
        script.add("measure", source, reading | files | options, output)
        outputs.append(output)

    (folder / "commands.txt").write_text(str(script), encoding="utf-8")
    return str(script), Path(outputs[-1], "report.html")


def _reading(clip: ClipInUse) -> dict[str, Any]:
    return clip.keywords() | ({"mask": _REGION} if clip.reading.mask else {})


def _evidence(setup: Setup, script: Script) -> dict[str, Any]:
    """The keywords of `reconstruct`, with variables for its files."""
    keywords, crossing = setup.keywords(), []
    for name, meaning in (("probe", "the probe file"), ("poses", "the tracker's poses")):
        if name in keywords:
            keywords[name] = script.variable(name.upper(), meaning)
    for number, clip in enumerate(setup.crossing, start=1):
        source = script.variable(f"CROSS{number}", f"a crossing view, {_described(clip)}")
        if clip.reading.frames:
            source = script.add("export", source, _reading(clip), f"cross-{number}.nrrd")
        crossing.append(source)
    return keywords | {"cross": crossing or None}


def _described(clip: ClipInUse) -> str:
    facts = clip.given.facts
    frames = "a still" if facts.frames == 1 else f"{facts.frames} frames"
    return f"{frames} of {facts.width} x {facts.height} pixels"
