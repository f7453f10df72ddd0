"""Turns a frame into the picture that is correlated: its speckle without its anatomy."""

from dataclasses import dataclass

import cv2
import numpy as np

from sonosweep.core.arrays import Bytes, Ints, Singles
from sonosweep.core.kernels import kernel
from sonosweep.speckle.layout import Layout

# What each patch's traits hold, in order. The last four tell tissue from even speckle.
BRIGHTNESS, CONTRAST, WIDTH_X, WIDTH_Y, ANATOMY = range(5)
TRAITS = 5

# Gaussian widths in grain radii: the band's fine and coarse ends, and the contrast's window.
_FINE, _COARSE, _WINDOW = 0.45, 0.8, 1.2
_ANTI_ALIAS_WORKING_PX = 0.7
_SATURATION = 1.2  # in units of the local contrast
_FAINTEST_CONTRAST = 0.15  # grey levels in the band; rounding alone gives a third of it
_MOST_BLACK = 0.3


@dataclass(frozen=True, eq=False)
class Texture:
    """Values on the working grid, with their sums and squared sums for a patch at each corner.

    `traits` is (patches, TRAITS), with NaN in the patches that hold nothing to correlate.
    """

    values: Singles
    sums: Singles
    squares: Singles
    traits: Singles

    @classmethod
    def of(cls, values: Singles, traits: Singles, size: int) -> "Texture":
        box = {"ddepth": cv2.CV_32F, "ksize": (size, size), "anchor": (0, 0), "normalize": False}
        sums = cv2.boxFilter(values, **box)  # type: ignore[call-overload]
        squares = cv2.sqrBoxFilter(values, **box)  # type: ignore[call-overload]
        return cls(values, sums, squares, traits)


def speckle_texture(
    frame: Bytes, previous: Bytes, layout: Layout, grain_px: tuple[float, float], persistence: float
) -> Texture:
    """Band-pass at the speckle's scale, divide by the local contrast, and saturate.

    The result ignores gain and dynamic range, and bright interfaces weigh no more than speckle.
    `persistence` is the share of `previous` that the scanner left in the frame.
    """
    left, top, right, bottom = layout.region.box_px
    stride = np.array(layout.stride)
    raw = frame[top:bottom, left:right]
    grey = raw.astype(np.float32)
    if persistence:
        grey = (grey - np.float32(persistence) * previous[top:bottom, left:right]) / np.float32(
            1 - persistence
        )
    sampled = np.s_[:: stride[1], :: stride[0]]
    widths_px = np.maximum(_FINE * np.array(grain_px), _ANTI_ALIAS_WORKING_PX * stride)
    fine = np.ascontiguousarray(_blur(grey, widths_px)[sampled])
    coarse = _blur(fine, _COARSE * np.array(grain_px) / stride)
    band = fine - coarse
    power = band * band
    values = _saturate(band.ravel(), _blur(power, _WINDOW * np.array(grain_px) / stride).ravel())
    values = values.reshape(band.shape)
    black = np.ascontiguousarray(raw[sampled]) == 0
    traits = _traits(values, power, coarse, black.view(np.uint8), layout.corners, layout.size)
    return Texture.of(values, traits, layout.size)


def _blur(picture: Singles, widths_px: np.ndarray) -> Singles:
    cols, rows = (2 * int(np.ceil(2.5 * width)) + 1 for width in widths_px)
    return np.asarray(cv2.GaussianBlur(picture, (cols, rows), widths_px[0], sigmaY=widths_px[1]))


@kernel
def _saturate(band: Singles, local_power: Singles) -> Singles:
    values = np.empty_like(band)
    knee, floor = np.float32(_SATURATION**-2), np.float32(_FAINTEST_CONTRAST**2)
    for index in range(len(band)):
        value = band[index]
        values[index] = value / np.sqrt(local_power[index] + knee * value * value + floor)
    return values


@kernel
def _traits(
    values: Singles, power: Singles, coarse: Singles, black: Bytes, corners: Ints, size: int
) -> Singles:
    traits = np.full((len(corners), TRAITS), np.nan, np.float32)
    area = size * size
    for patch in range(len(corners)):
        x, y = corners[patch, 0], corners[patch, 1]
        level = coarse[y, x]
        bright = spread = band = energy = across = down = dark = np.float32(0)
        for row in range(y, y + size):
            here, beside, below = values[row, x:], values[row, x + 1 :], values[row + 1, x:]
            slow, quick, unlit = coarse[row, x:], power[row, x:], black[row, x:]
            for col in range(size):
                value, rise = here[col], slow[col] - level
                bright += rise
                spread += rise * rise
                band += quick[col]
                energy += value * value
                across += (beside[col] - value) * (beside[col] - value)
                down += (below[col] - value) * (below[col] - value)
                dark += np.float32(unlit[col])
        if dark < _MOST_BLACK * area and band > _FAINTEST_CONTRAST**2 * area:
            traits[patch, BRIGHTNESS] = level + bright / area
            traits[patch, CONTRAST] = 0.5 * np.log(band / area)
            traits[patch, WIDTH_X] = 0.5 * np.log(energy / (across + 1e-3))
            traits[patch, WIDTH_Y] = 0.5 * np.log(energy / (down + 1e-3))
            traits[patch, ANATOMY] = 0.5 * np.log(max(spread - bright**2 / area, 1.0) / band)
    return traits
