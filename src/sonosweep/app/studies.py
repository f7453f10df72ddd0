"""Work in progress, on disk. A study is a folder with some files and the work done on them.

These folders know the clips' names and hold copies of dropped clips, so only their owner may
open them. Results are saved elsewhere.
"""

import os
import secrets
import shutil
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from sonosweep.app.work import Work, decoded
from sonosweep.core.errors import InputError
from sonosweep.core.sweep import Box
from sonosweep.io.atomic import writing_to

Kind = Literal["clip", "probe", "poses"]

_RECORD = "study.json"
_FORMAT_VERSION = 1
_ABANDONED_S = 3600  # until then another run may still be filling it
_KEY = "[0-9a-f]" * 12
_changing = threading.Lock()


class Outdated(InputError):
    """The page holds an older revision of the work than the study does."""


class FileFacts(Struct, frozen=True):
    """What the page is told of a file. All but its kind and name is about clips."""

    kind: Kind
    name: str
    frames: int = 0
    width: int = 0
    height: int = 0
    pixel_aspect: float = 1.0
    spacing_mm: tuple[float, float] | None = None
    frames_per_s: float | None = None
    panes: tuple[Box, ...] = ()
    has_poses: bool = False
    has_flow: bool = False


class GivenFile(Struct, frozen=True):
    """A file that the user gave. A clip's `checksum` is that of its pixels."""

    location: bytes  # since a path need not be Unicode
    facts: FileFacts
    checksum: int = 0

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(self.location))


class Record(Struct, frozen=True):
    format_version: int = _FORMAT_VERSION
    revision: int = 0
    files: dict[str, GivenFile] = {}
    work: Work = Work()


def new_key() -> str:
    return secrets.token_hex(6)


def folders_in(parent: Path) -> dict[str, Path]:
    """The folders that `new_key` named, by their keys. No other name can lead to a path."""
    return {folder.name: folder for folder in parent.glob(_KEY) if folder.is_dir()}


@dataclass(frozen=True)
class Study:
    folder: Path

    @property
    def key(self) -> str:
        return self.folder.name

    def read(self) -> Record:
        record = decoded((self.folder / _RECORD).read_bytes(), Record, "This earlier work")
        if record.format_version > _FORMAT_VERSION:
            raise InputError("A later version of sonosweep made this work.", "Upgrade sonosweep.")
        return record

    def file(self, key: str, kind: Kind) -> GivenFile:
        return _file_in(self.read(), key, kind)

    def add(self, given: GivenFile, key: str | None = None) -> str:
        """Note a file, under a new key or in place of the one with this key."""
        key = key or new_key()
        with _changing:
            record = self.read()
            self.write(msgspec.structs.replace(record, files=record.files | {key: given}))
        return key

    def keep(self, work: Work, revision: int) -> int:
        """Replace this revision of the work, and return the number of the new one."""
        with _changing:
            record = self.read()
            if revision != record.revision:
                raise Outdated(
                    "This work has been changed in another tab.", "Reload this one to go on here."
                )
            for clip in work.clips:
                _file_in(record, clip.file, "clip")
            self.write(msgspec.structs.replace(record, work=work, revision=revision + 1))
        return revision + 1

    def write(self, record: Record) -> None:
        """The earlier record stays until the new one is whole."""
        with writing_to(self.folder):
            (scratch := self.folder / f"{_RECORD}.new").write_bytes(msgspec.json.encode(record))
            scratch.replace(self.folder / _RECORD)

    def delete(self) -> None:
        """Files that were named on the command line lie elsewhere, and stay."""
        with writing_to(self.folder):
            shutil.rmtree(self.folder)


@dataclass(frozen=True)
class Studies:
    """All the studies in a folder."""

    folder: Path

    def new(self) -> Study:
        study = Study(self.folder / new_key())
        with writing_to(self.folder):
            study.folder.mkdir(mode=0o700, parents=True)
        study.write(Record())
        return study

    def __getitem__(self, key: str) -> Study:
        if (folder := folders_in(self.folder).get(key)) and (folder / _RECORD).is_file():
            return Study(folder)
        raise InputError("That work has been deleted.")

    def records(self) -> dict[Study, Record]:
        """Those that can be read and have a clip, from the one that was changed last."""
        found = {}
        for key in folders_in(self.folder):
            with suppress(InputError):
                if (record := self[key].read()).work.clips:
                    found[self[key]] = record
        return dict(sorted(found.items(), key=lambda item: -_changed_s(item[0])))

    def clear_abandoned(self) -> None:
        """A tab that closed during its first upload leaves a copy that no list would show."""
        for key in folders_in(self.folder):
            with suppress(InputError):
                study = self[key]
                if not study.read().work.clips and time.time() - _changed_s(study) > _ABANDONED_S:
                    study.delete()

    def listing(self) -> list[dict[str, Any]]:
        return [
            {
                "study": study.key,
                "clips": [record.files[clip.file].facts.name for clip in record.work.clips],
                "structures": len(record.work.clip().structures),
                "changed_s": _changed_s(study),
            }
            for study, record in self.records().items()
        ]


def _file_in(record: Record, key: str, kind: Kind) -> GivenFile:
    if (given := record.files.get(key)) and given.facts.kind == kind:
        return given
    raise InputError(f"This work was given no such {kind} file.")


def _changed_s(study: Study) -> float:
    return (study.folder / _RECORD).stat().st_mtime
