"""When a sweep cannot be tracked."""

import numpy as np

from sonosweep.core.errors import InputError
from sonosweep.probe.model import SpeckleModel
from sonosweep.speckle.filtering import ANATOMY
from sonosweep.speckle.measurements import PairMeasurements
from sonosweep.speckle.prepared import PreparedSweep
from sonosweep.speckle.zoom import find_zoom

_MIN_LINKED, _MIN_VALID = 0.5, 0.15
_MAX_ANATOMY = 4.0  # the logarithm of coarse over fine contrast, beyond which it is smooth
# The distance at half correlation, in speckle radii. Real and simulated scans have 1.7 to 7.
_PLAUSIBLE_WIDTH = (0.5, 20.0)


def require_echoes(measured: PairMeasurements) -> None:
    """Refuse frames that hold nothing to follow."""
    valid = measured.valid
    shown = valid[valid.any(axis=1)]
    if (
        not shown.size
        or shown.mean() < _MIN_VALID
        or np.median(measured.features[..., ANATOMY][valid]) > _MAX_ANATOMY
    ):
        raise InputError(
            "The frames hold no usable speckle: they are mostly black or smooth.",
            hint="Scan tissue with more gain and with speckle reduction off, or supply --poses.",
        )


def require_links(measured: PairMeasurements) -> None:
    """Refuse a sweep of which most steps cannot be measured."""
    if measured.linked_share < _MIN_LINKED:
        raise InputError(
            f"The frames hold no usable speckle: only {measured.linked_share:.0%} of them share "
            "any with the frame before.",
            hint="Sweep more slowly and keep contact, keep the good part with --frames, or supply "
            "--poses.",
        )


def require_one_scale(prepared: PreparedSweep, measured: PairMeasurements) -> None:
    """Refuse a clip in which the pixel size changes."""
    if zoom := find_zoom(prepared, measured):
        source, (index, factor) = prepared.sweep.source, zoom
        frame = source.numbers[index] if source else index
        raise InputError(
            f"The zoom or the depth changes at frame {frame}: the picture becomes {factor:.2f} "
            "times as large.",
            hint=f"Keep one setting, with --frames :{frame} or --frames {frame}: and its own "
            "pixel size.",
        )


def width_in_speckles(model: SpeckleModel) -> float:
    """The distance at half correlation, over the speckle's radius."""
    width_mm = np.median(model.curve.half_width_mm(model.curve.depths_mm))
    return float(width_mm / np.sqrt(np.prod(model.speckle_size_mm)))


def require_plausible(model: SpeckleModel) -> None:
    """Refuse a model that can only come of distances in the wrong unit."""
    low, high = _PLAUSIBLE_WIDTH
    if not low < (width := width_in_speckles(model)) < high:
        width_mm = width * np.sqrt(np.prod(model.speckle_size_mm))
        raise InputError(
            f"By these distances the speckle would last for {2 * width_mm:.3g} mm, which no beam "
            "does.",
            hint="Give the step, lengths or poses in millimetres, and for these very frames.",
        )
