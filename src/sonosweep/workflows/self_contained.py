"""Refuses files that take their values from beyond their own folder.

Some formats let a header name any file on the computer as its data. That is no harm on the command
line, but the app promises to read only what it was handed.
"""

from pathlib import Path

from sonosweep.core.errors import InputError
from sonosweep.io.containers import metaimage, nrrd
from sonosweep.io.errors import DECODER_FAULTS, reading
from sonosweep.io.sweeps.detect import format_of


def require_self_contained(folder: Path) -> None:
    """Raise `InputError` if a file in the folder points to one outside it."""
    for path in folder.iterdir():
        if _points_elsewhere(path):
            raise InputError(
                f"{path} keeps its values in a file elsewhere.",
                hint="Save it as one file, or name it after `sonosweep open`.",
            )


def _points_elsewhere(path: Path) -> bool:
    if (kind := format_of(path)) is None:
        return False
    with reading(path, kind, DECODER_FAULTS):
        if kind == "NRRD":
            name = nrrd.read_fields(path)[1].get("datafile", "")
        elif kind == "MetaImage":
            name = metaimage.read_fields(path)[0]["ElementDataFile"]
        else:
            return kind in ("HDF5", "MATLAB") and _hdf5_points_elsewhere(path)
    return bool(name) and (path.parent / name).parent != path.parent


def _hdf5_points_elsewhere(path: Path) -> bool:
    import h5py

    def is_link(_: str, link: object) -> bool | None:
        return isinstance(link, h5py.ExternalLink) or None  # None goes on to the next

    def is_stored_elsewhere(_: str, item: object) -> bool | None:
        return (isinstance(item, h5py.Dataset) and bool(item.external or item.is_virtual)) or None

    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        return bool(file.visititems_links(is_link) or file.visititems(is_stored_elsewhere))
