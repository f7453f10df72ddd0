"""Placing a sweep in a reference volume, from a path or a value."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from sonosweep.core.trajectory import Trajectory

if TYPE_CHECKING:
    from sonosweep.io.images import ImageSource
    from sonosweep.volume.scan import Scan

Reference: TypeAlias = "ImageSource | None"


def placer(reference: "ImageSource") -> Callable[["Scan"], Trajectory]:
    """Read and check a reference now, and return what places a scan in it later.

    The imports wait until here, so that tracking without a reference loads no registration.
    """
    from sonosweep.io.images import read_image
    from sonosweep.tracking.anchor import anchor, as_reference

    grid = as_reference(read_image(reference))
    return lambda scan: anchor(scan, grid)
