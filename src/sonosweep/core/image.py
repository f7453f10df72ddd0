"""A picture or a volume with its place in space."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sonosweep.core.arguments import PathName, checked
from sonosweep.core.arrays import Floats
from sonosweep.core.display import ArrayBacked, Displayed
from sonosweep.core.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Image(ArrayBacked, Displayed):
    """A picture or a volume, with its place in space.

    `np.asarray(image)` and indexing give the values. `plot()` shows the middle planes, less any
    line of text.

    Parameters
    ----------
    array
        Values indexed [y, x] or [z, y, x].
    world_from_index
        The 3 x 3 or 4 x 4 matrix from index (x, y[, z], 1) to LPS millimetres.
    metadata
        What sonosweep itself noted in the file's header, and no other tag.

    Raises
    ------
    InputError
        If the array is not 2D or 3D, or the matrix does not fit it.

    Examples
    --------
    >>> image = Image(np.zeros((4, 6)), np.diag([0.5, 2.0, 1.0]))
    >>> image, image.shape
    (<Image: 6 x 4 pixels of 0.5 x 2 mm>, (4, 6))
    """

    array: NDArray[Any]
    world_from_index: Floats
    metadata: Mapping[str, str] = field(default_factory=dict, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "array", np.asanyarray(self.array))
        object.__setattr__(self, "world_from_index", np.asarray(self.world_from_index, float))
        size = self.array.ndim + 1
        if size not in (3, 4) or self.world_from_index.shape != (size, size):
            raise InputError(
                "An image is a 2D array with a 3 x 3 matrix or a 3D array with a 4 x 4 one; "
                f"got {self.array.shape} with {self.world_from_index.shape}."
            )

    def __getitem__(self, index: Any) -> Any:
        return self.array[index]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `array`: (y, x) or (z, y, x)."""
        return self.array.shape

    @property
    def ndim(self) -> int:
        """2 for a picture, 3 for a volume."""
        return self.array.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return self.array.dtype

    @property
    def spacing_mm(self) -> Floats:
        """The size of a pixel or voxel along x, y[, z]."""
        return np.asarray(np.linalg.norm(self.world_from_index[:-1, :-1], axis=0))

    @checked
    def save(self, path: PathName, *, overwrite: bool = False) -> None:
        """Write the image with its place and its metadata, whole or not at all.

        Parameters
        ----------
        path
            A name that ends in .nrrd, .nii, .nii.gz or .mha.
        overwrite
            Replace the file if it exists.

        Raises
        ------
        InputError
            If the file exists, cannot be written or has another suffix.
        """
        from sonosweep.io.atomic import whole_file
        from sonosweep.io.images.write import write_image

        with whole_file(Path(path), overwrite) as scratch:
            write_image(self, scratch)

    @property
    def _values(self) -> NDArray[Any]:
        return self.array

    def _brief(self) -> str:
        counts, cells = " x ".join(map(str, self.shape[::-1])), ("pixels", "voxels")[self.ndim - 2]
        return f"{counts} {cells} of {' x '.join(f'{side:.4g}' for side in self.spacing_mm)} mm"

    def _rows(self) -> list[tuple[str, object]]:
        sides = " x ".join(f"{side:.1f}" for side in self.spacing_mm * self.shape[::-1])
        origin = ", ".join(f"{value:.1f}" for value in self.world_from_index[:-1, -1])
        return [("Size", f"{sides} mm"), ("Origin", f"({origin}) mm"), ("Values", self.dtype)]
