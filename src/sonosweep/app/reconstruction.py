"""The reconstruction of a study's first clip. It is kept on disk, and outlasts a restart."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np

from sonosweep.app.clips import ClipInUse, whole_clip
from sonosweep.app.studies import Study
from sonosweep.app.work import Scale, Work
from sonosweep.core.errors import InputError
from sonosweep.core.image import Image
from sonosweep.core.sweep import Sweep
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.io.images.read import read_image
from sonosweep.io.ownership import RECORD
from sonosweep.report.summary import length_in_words
from sonosweep.workflows.export import export
from sonosweep.workflows.inputs import as_scan, read_view
from sonosweep.workflows.reconstruct import reconstruct

_PREFIX = "reconstruction-"


@dataclass(frozen=True)
class Setup:
    """All that a reconstruction rests on. Outlines and distances are no part of it."""

    study: Study
    clip: ClipInUse
    crossing: tuple[ClipInUse, ...]
    scale: Scale

    @classmethod
    def of(cls, study: Study, work: Work) -> "Setup":
        first = work.clip()
        clip = ClipInUse(study.file(first.file, "clip"), first.reading)
        crossing = tuple(
            clip.crossing(study.file(each.file, "clip"), each.reading.frames)
            for each in map(work.clip, first.scale.cross)
        )
        return cls(study, clip, crossing, first.scale)

    @property
    def folder(self) -> Path:
        """Where its files are. Any change, or another version of sonosweep, gives another name."""
        clips = [
            (each.given.checksum, msgspec.structs.replace(each.given.facts, name=""), each.reading)
            for each in (self.clip, *self.crossing)
        ]
        facts = msgspec.json.encode([version("sonosweep"), clips, self.scale])
        return self.study.folder / f"{_PREFIX}{hashlib.sha256(facts).hexdigest()[:16]}"

    @property
    def is_reconstructed(self) -> bool:
        return (self.folder / RECORD).exists()  # it is written last

    def keywords(self) -> dict[str, Any]:
        """Those of `reconstruct` that the user has set."""
        scale = self.scale
        keywords = msgspec.structs.asdict(scale) | {
            "cross": list(self.crossing) or None,
            "probe": scale.probe and self.study.file(scale.probe, "probe").path,
            "poses": scale.poses and self.study.file(scale.poses, "poses").path,
            "same_settings": scale.same_settings or None,
        }
        return {name: value for name, value in keywords.items() if value is not None}

    def reconstruct(self) -> None:
        """The study's earlier reconstruction stays until this one is whole."""
        if self.is_reconstructed:
            return
        keywords = self.keywords()
        if self.crossing:
            keywords["cross"] = [self._crossing_sweep(each) for each in self.crossing]
        shutil.rmtree(self.folder, ignore_errors=True)
        reconstruct(self.clip.sweep(), self.folder, **keywords)
        for earlier in set(self.study.folder.glob(f"{_PREFIX}*")) - {self.folder}:
            shutil.rmtree(earlier, ignore_errors=True)

    def _crossing_sweep(self, clip: ClipInUse) -> Sweep:
        """`--cross` reads its files whole, so a trimmed clip is exported first, here too."""
        if clip.reading.frames is None:
            whole_clip(clip.given)  # which refuses a file that has been replaced
            return read_view(clip.given.path, self.clip.keywords())
        if clip.reading.pane:
            raise InputError(
                "A crossing clip on a split screen cannot be trimmed.", "Use it whole."
            )
        with TemporaryDirectory(dir=self.study.folder) as scratch:
            export(clip.sweep(), None, path := Path(scratch, "cross.nrrd"))
            return read_view(path, self.clip.keywords())

    def result(self) -> "Reconstructed":
        if not self.is_reconstructed:
            raise InputError("The clip has not been reconstructed with these settings.")
        return _loaded(self)


@dataclass(frozen=True, eq=False)
class Reconstructed:
    """What `reconstruct` wrote, read back as `measure --poses` reads it."""

    setup: Setup
    scan: TrackedSweep
    volume: Image
    flow: Image | None
    summary: dict[str, Any]

    def facts(self) -> dict[str, Any]:
        """The verdict in words, and where each frame lies among the voxels."""
        trajectory, summary = self.scan.trajectory, self.summary
        # A frame's first pixel, a step to the next column, and one to the next row.
        plane = np.zeros((4, 3))
        plane[3, 0], plane[:2, 1:] = 1, self.scan.sweep.mm_from_px
        frames = (np.linalg.inv(self.volume.world_from_index) @ trajectory.poses @ plane)[:, :3].mT
        return {
            **{name: summary[name] for name in ("verdict", "headline", "mirror_note", "findings")},
            "has_exact_poses": trajectory.uncertainty is None,
            "length": length_in_words(summary),
            "size": self.volume.array.shape[::-1],
            "voxel_mm": float(self.volume.spacing_mm[0]),
            "has_flow": self.flow is not None,
            "frames": [
                frame.round(5).tolist() if is_usable else None
                for frame, is_usable in zip(frames, trajectory.usable, strict=True)
            ],
            "statuses": list(map(str, trajectory.status)),
        }

    def voxels(self) -> bytes:
        """The grey levels and then any flow, with x running fastest."""
        images = (self.volume,) if self.flow is None else (self.volume, self.flow)
        return b"".join(image.array.tobytes() for image in images)


@lru_cache(1)
def _loaded(setup: Setup) -> Reconstructed:
    folder = setup.folder
    return Reconstructed(
        setup,
        as_scan(setup.clip.sweep(), folder / "poses.csv"),
        read_image(folder / "volume.nrrd"),
        read_image(folder / "flow.nrrd") if (folder / "flow.nrrd").exists() else None,
        json.loads((folder / "summary.json").read_bytes()),
    )
