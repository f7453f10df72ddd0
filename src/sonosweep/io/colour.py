"""Grey levels from a colour screen: a tint is speckle, but Doppler and callipers are not."""

import cv2
import numpy as np

from sonosweep.core.arrays import Bytes

_OVERLAY_CHROMA = 16  # of 128; lossy coding leaves less than this on grey
_NEUTRAL_CHROMA = 3
_MAX_SATURATION = 0.7  # chroma over luma; no tint is as pure as Doppler's red and blue
_BAND = 8  # grey levels that share one estimate of the tint
_SAMPLE_PIXELS = 8000
_NO_TINT = np.full((2, 256), 128, np.uint8)


def grey_without_overlays(rgb: Bytes) -> Bytes:
    """The luma of (rows, cols, 3), with 0 wherever the colour is not that of the grey scale.

    >>> grey_without_overlays(np.array([[[90, 90, 90], [200, 30, 30]]], np.uint8))
    array([[90,  0]], dtype=uint8)
    """
    planes = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    luma, *chroma = (np.asarray(plane, np.uint8) for plane in planes)
    if all(abs(end - 128) <= _OVERLAY_CHROMA for p in chroma for end in cv2.minMaxLoc(p)[:2]):
        return luma
    strays = [
        cv2.absdiff(plane, cv2.LUT(luma, curve))
        for plane, curve in zip(chroma, _tint(luma, chroma), strict=True)
    ]
    return np.asarray(luma * (np.maximum(*strays) <= _OVERLAY_CHROMA))


def _tint(luma: Bytes, chroma: list[Bytes]) -> Bytes:
    """The red and blue chroma that each grey level has: (2, 256).

    Each band of grey levels has one vote, so that a large panel of one colour decides nothing.
    """
    step = max(1, int((luma.size / _SAMPLE_PIXELS) ** 0.5))
    samples = np.array([plane[::step, ::step].ravel() for plane in (luma, *chroma)], np.intp)
    pale = np.abs(samples[1:] - 128).max(axis=0) <= _MAX_SATURATION * samples[0] + _NEUTRAL_CHROMA
    bands, colours = samples[0, pale] // _BAND, samples[1:, pale]
    sizes = np.bincount(bands, minlength=256 // _BAND)
    seen = np.flatnonzero(sizes >= 8)
    lit = seen[seen >= 3]
    neutral = np.bincount(bands, np.abs(colours - 128).max(axis=0) <= _NEUTRAL_CHROMA)
    if len(lit) < 4 or np.median(neutral[lit] / sizes[lit]) >= 0.25:
        return _NO_TINT
    curves = []
    for values in colours:
        counts = np.bincount(bands * 256 + values, minlength=len(sizes) * 256).reshape(-1, 256)
        medians = (2 * counts[seen].cumsum(axis=1) < sizes[seen, None]).sum(axis=1)
        near = np.lib.stride_tricks.sliding_window_view(np.pad(medians, 2, mode="edge"), 5)
        curves.append(np.interp(np.arange(256), (seen + 0.5) * _BAND, np.median(near, axis=1)))
    return np.array(curves).round().astype(np.uint8)
