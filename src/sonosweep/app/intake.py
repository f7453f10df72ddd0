"""The ways in which files come into a study: named on the command line, dropped, or simulated."""

import os
import re
import shutil
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sonosweep.app.clips import given_clip
from sonosweep.app.studies import FileFacts, GivenFile, Kind, Studies, Study, folders_in, new_key
from sonosweep.app.work import Clip, Scale, Work
from sonosweep.core.errors import InputError
from sonosweep.core.spelling import with_flags
from sonosweep.io.atomic import writing_to
from sonosweep.io.containers.nrrd import write_sweep
from sonosweep.io.poses.read import read_poses
from sonosweep.io.probe import read_probe
from sonosweep.workflows.demo import demo_clips
from sonosweep.workflows.self_contained import require_self_contained

MAX_UPLOAD_BYTES = 4 * 2**30
_SPARE_BYTES = 2**28  # of the disk, so that the work can still be kept
_NOT_IN_A_NAME = re.compile(r'[\x00-\x1f/\\:*?"<>|]')
_NAME_IT = "Name it after `sonosweep open`, which reads a clip where it lies."


class TooLarge(InputError):
    """A request holds more than its limit."""


def study_of(studies: Studies, paths: Sequence[Path]) -> Study:
    """The latest study that measures one of these clips, known by their pixels, or else a new one.

    Clips that it lacks join it, unless one of them is named first, and so is the one to measure.
    """
    given = {each.checksum: each for each in map(given_clip, paths)}
    for study, record in studies.records().items():
        keys = {record.files[clip.file].checksum: clip.file for clip in record.work.clips}
        if next(iter(keys)) in given and next(iter(given)) in keys:
            # Those that it has are noted again, since they may have been moved.
            named = [study.add(clip, keys.get(checksum)) for checksum, clip in given.items()]
            if more := [Clip(key) for key in named if key not in keys.values()]:
                study.keep(Work((*record.work.clips, *more)), record.revision)
            return study
    study = studies.new()
    first, *others = (study.add(clip) for clip in given.values())
    scale = Scale(cross=() if study.file(first, "clip").facts.has_poses else tuple(others))
    study.keep(Work((Clip(first, scale=scale), *map(Clip, others))), revision=0)
    return study


def add_demo(study: Study) -> list[dict[str, Any]]:
    """The two clips of `sonosweep demo`, by its names, with the second crossing the first."""
    folder, added = Upload.begin(study, size=0).folder, []
    for name, simulation in zip(("sweep.nrrd", "sweep-2.nrrd"), demo_clips(), strict=True):
        with writing_to(folder):
            write_sweep(simulation.sweep, folder / name)
        added.append(_added(study, given_clip(folder / name)))
    first, second = added
    return [first | {"clip": Clip(first["file"], scale=Scale(cross=(second["file"],)))}, second]


@dataclass
class Upload:
    """A folder of its own for one file that was dropped, and for those that belong to it."""

    study: Study
    folder: Path

    @classmethod
    def begin(cls, study: Study, size: int) -> "Upload":
        """The page says how large it is, so that too much is refused before it is sent."""
        if size > MAX_UPLOAD_BYTES:
            raise _too_large()
        if size + _SPARE_BYTES > shutil.disk_usage(study.folder).free:
            raise TooLarge("The disk has no room for a copy of this file.", _NAME_IT)
        with writing_to(study.folder):
            (folder := study.folder / new_key()).mkdir()
        return cls(study, folder)

    @classmethod
    def named(cls, study: Study, key: str) -> "Upload":
        """One that has been begun and not finished."""
        folder = folders_in(study.folder).get(key)
        if not folder or any(folder in each.path.parents for each in study.read().files.values()):
            raise InputError("That upload is not under way.")
        return cls(study, folder)

    async def receive(self, name: str, chunks: AsyncIterator[bytes]) -> None:
        room = MAX_UPLOAD_BYTES - sum(each.stat().st_size for each in os.scandir(self.folder))
        with self._or_discarded(), writing_to(self.folder), self._path(name).open("xb") as file:
            async for chunk in chunks:
                if (room := room - len(chunk)) < 0:
                    raise _too_large()
                file.write(chunk)

    def finish(self, name: str, kind: Kind, is_folder: bool) -> dict[str, Any]:
        """Read what has come, and add it to the study. If it is refused, no copy stays."""
        with self._or_discarded():
            require_self_contained(self.folder)
            path = self._path(name)
            if is_folder:  # it gets its own name back, for the page and for messages
                with writing_to(self.folder):
                    frames = self.folder.rename(self.folder.with_name(new_key()))
                    self.folder.mkdir()
                    frames.rename(path)
            if kind == "clip":
                return _added(self.study, given_clip(path))
            (read_probe if kind == "probe" else read_poses)(path)
            return _added(self.study, GivenFile(os.fsencode(path), FileFacts(kind, name)))

    def _path(self, name: str) -> Path:
        """Its own name orders a folder's frames, and ties a header to its pixels."""
        return self.folder / (_NOT_IN_A_NAME.sub("_", name).rstrip(". ") or "_")

    @contextmanager
    def _or_discarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise


def by_own_names(error: InputError, studies: Studies) -> dict[str, str]:
    """An error as the command line words it, less the folders in which uploads are kept."""
    kept_in = re.escape(f"{studies.folder}{os.sep}") + r"[0-9a-f]{12}.[0-9a-f]{12}[/\\]"
    message, advice = (
        re.sub(kept_in, "", os.fsencode(words).decode(errors="replace"))
        for words in with_flags([error.message, error.hint])
    )
    return {"message": message, "advice": advice}


def _added(study: Study, given: GivenFile) -> dict[str, Any]:
    key = study.add(given)
    clip = Clip(key) if given.facts.kind == "clip" else None
    return {"file": key, "facts": given.facts, "clip": clip}


def _too_large() -> TooLarge:
    limit = f"{MAX_UPLOAD_BYTES / 2**30:g} GB"
    return TooLarge(f"A file that is dropped may hold {limit} at most.", _NAME_IT)
