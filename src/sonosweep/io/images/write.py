"""An `Image` to a file."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import IO

import numpy as np

from sonosweep.core.arguments import PathName, checked
from sonosweep.core.errors import InputError
from sonosweep.core.image import Image
from sonosweep.io.containers.metaimage import write_metaimage
from sonosweep.io.containers.nifti import write_nifti
from sonosweep.io.containers.nrrd import write_nrrd

_WRITERS: dict[str, Callable[[Image, IO[bytes], Mapping[str, str]], None]] = {
    ".nrrd": write_nrrd,
    ".nii": partial(write_nifti, compress=False),
    ".nii.gz": partial(write_nifti, compress=True),
    ".mha": write_metaimage,
}
VOLUME_SUFFIXES = tuple(_WRITERS)


@checked
def write_image(
    image: Image, path: PathName, metadata: Mapping[str, str] = MappingProxyType({})
) -> None:
    """Write NRRD, NIfTI or MetaImage.

    Parameters
    ----------
    image
        A picture or a volume.
    path
        Its ending gives the format. The file is replaced if it exists; `Image.save` refuses that.
    metadata
        Fields to add to the image's own. NIfTI keeps only the keys that `read_image` gives back.

    Raises
    ------
    InputError
        If the ending is unknown, or the folder is missing.
    OSError
        If the disk is full.

    Examples
    --------
    >>> write_image(sonosweep.Image(np.zeros((4, 6)), np.diag([0.5, 2, 1])), "picture.nrrd")
    >>> sonosweep.read_image("picture.nrrd").spacing_mm
    array([0.5, 2. ])
    """
    path = Path(path)
    writers = [write for suffix, write in _WRITERS.items() if path.name.lower().endswith(suffix)]
    if not writers:
        raise InputError(
            f"Cannot write an image as {path.name}.",
            hint=f"End the name with one of {', '.join(VOLUME_SUFFIXES)}.",
        )
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}.", hint="Choose a folder that exists.")
    kind = image.array.dtype.str[1:]
    if kind[0] not in "buif":
        raise InputError(f"An image holds real numbers; got {image.array.dtype}.")
    array = image.array.astype("<" + {"b1": "u1", "f2": "f4"}.get(kind, kind), copy=False)
    plain = Image(array, np.asarray(image.world_from_index, float))
    with path.open("wb") as file:
        writers[0](plain, file, {**image.metadata, **metadata})
