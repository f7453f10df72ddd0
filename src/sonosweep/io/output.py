"""Outputs that appear whole or not at all."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from sonosweep.core.errors import InputError


@contextmanager
def whole_outputs(folder: Path, names: Collection[str], overwrite: bool) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` when the block ends without an error.

    `names` are all the files that the job may write. Enter the block before the long work, so that
    a clash is refused at once. With `overwrite`, a named file that the job did not write this time
    is removed, so that nothing stale stands beside the new results.
    """
    if not overwrite and (taken := [name for name in names if (folder / name).exists()]):
        raise InputError(
            f"{folder / taken[0]} already exists.",
            hint="Choose another output, or replace it with --overwrite (overwrite=True).",
        )
    nearest = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    try:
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
