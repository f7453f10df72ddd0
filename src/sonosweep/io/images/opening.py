"""What the readers of images and of labels share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import PIL.Image

from sonosweep.core.errors import InputError
from sonosweep.io.containers.metaimage import stored_metaimage
from sonosweep.io.containers.nifti import stored_nifti
from sonosweep.io.containers.nrrd import stored_nrrd
from sonosweep.io.containers.stored import Stored
from sonosweep.io.errors import DECODER_FAULTS, reading
from sonosweep.io.sweeps.detect import format_of

_READERS = {"NRRD": stored_nrrd, "MetaImage": stored_metaimage, "NIfTI": stored_nifti}


def open_stored(path: Path) -> Stored | None:
    """The header of an NRRD, NIfTI or MetaImage file; None for any other file or a folder."""
    kind = None if path.is_dir() else format_of(path)
    if kind is None and path.suffix.lower() == ".nii":
        kind = "NIfTI"
    if kind not in _READERS:
        return None
    with reading(path, kind):
        return _READERS[kind](path)


@contextmanager
def reading_whole(path: Path, kind: str) -> Iterator[None]:
    """As `reading`, for a file of which --frames would not read less."""
    with reading(path, kind, DECODER_FAULTS):
        try:
            yield
        except MemoryError as error:
            raise InputError(
                f"{path} does not fit in memory.", hint="Crop it, or save it with larger voxels."
            ) from error
        except PIL.Image.DecompressionBombError as error:
            raise InputError(f"{path} has too many pixels.", hint="Crop it.") from error
