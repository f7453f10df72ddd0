"""Colour flow as a volume."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sonosweep.core.arrays import Bytes
from sonosweep.core.errors import InputError
from sonosweep.core.flow import FlowPicture
from sonosweep.core.image import Image
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.volume.compounder import Blending, Compounder
from sonosweep.volume.grid import VoxelGrid


def compound_flow(
    scans: Sequence[TrackedSweep], grid: VoxelGrid, blending: Blending
) -> Image | None:
    """The mean strength of the flow in each voxel, with the sign that prevails there.

    The two are blended apart, or aliasing and passes from opposite sides would cancel the flow.
    Sweeps without flow are left out, since they would only dilute it.
    """
    flows = [(scan, scan.sweep.flow) for scan in scans if scan.sweep.flow]
    if any(flow.shape != scan.sweep.frames.shape for scan, flow in flows):
        raise InputError("A sweep's flow does not have the shape of its frames.")
    if not flows:
        return None

    def mean_of(level: Callable[[FlowPicture], Bytes]) -> Bytes:
        compounder = Compounder(grid, replace(blending, mode="mean", position_sd=False))
        for scan, flow in flows:
            compounder.add_overlay(scan, map(level, flow))
        return compounder.volume().array

    # A scanned voxel's level is at least 1.
    strength = (mean_of(lambda flow: abs(flow).view(np.uint8) + 1).clip(1) - 1).view(np.int8)
    if not strength.any():
        return None
    if any(picture.min() < 0 for _, flow in flows for picture in flow):
        signs = mean_of(lambda flow: (128 + 127 * np.sign(flow).astype(np.int16)).astype(np.uint8))
        np.negative(strength, out=strength, where=signs < 128)
    return Image(strength, grid.world_from_index)
