"""Outputs that appear whole or not at all."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from sonosweep.core.errors import InputError

_PROTECTED: ContextVar[tuple[Path, ...]] = ContextVar("protected", default=())


@contextmanager
def protecting(inputs: Iterable[Path]) -> Iterator[None]:
    """Within the block, no output replaces one of these files, not even with `overwrite`."""
    token = _PROTECTED.set(tuple(path for path in inputs if os.path.isfile(path)))  # noqa: PTH113
    try:
        yield
    finally:
        _PROTECTED.reset(token)


@contextmanager
def whole_outputs(folder: Path, names: Collection[str], overwrite: bool) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` when the block ends without an error.

    `names` are all the files that the job may write. Enter the block before the long work, so that
    a clash is refused at once. With `overwrite`, a named file that the job did not write this time
    is removed, so that nothing stale stands beside the new results.
    """
    try:
        nearest = next(
            each for each in (folder.resolve(), *folder.resolve().parents) if each.exists()
        )
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, not a folder.", hint="Choose another output.")
        _refuse_clashes([folder / name for name in names if (folder / name).exists()], overwrite)
        with tempfile.TemporaryDirectory(prefix=".sonosweep-", dir=nearest) as scratch:
            yield Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            written = {path.name: path for path in Path(scratch).iterdir()}
            for name, path in written.items():
                path.replace(folder / name)
            for name in set(names) - set(written):
                (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}.",
            hint="Free some space or choose another output.",
        ) from error


def _refuse_clashes(taken: list[Path], overwrite: bool) -> None:
    for path in taken:
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a file.", hint="Choose another output.")
        if any(path.samefile(each) for each in _PROTECTED.get()):
            raise InputError(f"{path} is both an input and an output.", "Choose another output.")
    if taken and not overwrite:
        raise InputError(
            f"{taken[0]} already exists.",
            hint="Choose another output, or replace it with --overwrite (overwrite=True).",
        )
