"""Finds text on a picture that need not be ultrasound.

Where no beam has blurred the tissue, as in an MRI slice, folds have upright strokes side by side,
as letters do. But print is in one ink, and that ink stops above and below the line.
"""

import cv2
import numpy as np

from sonosweep.core.arrays import Bytes
from sonosweep.core.lettering import Where, cells_of, find_text
from sonosweep.core.strokes import halved

# How much rougher a picture is down its columns than along its rows. Stills of 21 B-mode clips have
# 1.3 or more, and all but one of 140 MRI slices and micrographs 1.2 or less.
_BEAM_BLUR = 1.25
_ROUGHEST = 20  # grey levels: a few hard edges must not outvote the texture
_INKS = 12  # thresholds tried between the darkest and the brightest pixel
_STROKE_PX, _WORD_PX, _LINE_PX = 7, 36, 14  # the most that each spans, at one of the halved sizes
_STROKES, _ROWS = 4, 4  # the fewest that a word has, and the fewest rows that cross them all
_CONTRAST = 50  # grey levels between a stroke and what lies on both sides of it


def text_on(picture: Bytes) -> list[Where]:
    """Boxes that hide the lines of text on a picture of any modality."""
    boxes = find_text(picture.copy(), cells_of(np.ones(picture.shape, bool)))
    if _is_blurred_sideways(picture):
        return boxes
    return [box for box in boxes if _holds_print(picture[box])]


def _is_blurred_sideways(picture: Bytes) -> bool:
    """Whether it is smoother along its rows than down its columns, as ultrasound is."""
    down, along = (
        np.abs(np.diff(picture.astype(np.int16), 2, axis)).clip(max=_ROUGHEST).sum()
        for axis in (0, 1)
    )
    return bool(down > _BEAM_BLUR * along)


def _holds_print(box: Bytes) -> bool:
    """Whether some ink, light or dark, makes a word of thin strokes in a low band of rows."""
    while min(box.shape) >= 2 * _ROWS:
        if _has_word(box) or _has_word(255 - box):
            return True
        box = halved(np.ascontiguousarray(box))
    return False


def _has_word(picture: Bytes) -> bool:
    """Of light letters at this one size."""
    thin = _morphed(picture, cv2.MORPH_TOPHAT, 1, _STROKE_PX) > _CONTRAST
    for level in np.linspace(picture.min(), picture.max(), _INKS + 2)[1:-1]:
        ink = (picture > level).view(np.uint8)
        starts = ((ink & thin) > np.roll(ink & thin, 1, axis=1)).view(np.uint8)
        counts = cv2.boxFilter(
            starts, -1, (_WORD_PX, 1), normalize=False, borderType=cv2.BORDER_CONSTANT
        )
        words = _morphed(counts, cv2.MORPH_ERODE, _ROWS, 1) >= _STROKES
        inked_rows = _morphed(ink, cv2.MORPH_DILATE, 1, _WORD_PX)
        if (words > _morphed(inked_rows, cv2.MORPH_OPEN, _LINE_PX, 1)).any():
            return True
    return False


def _morphed(picture: Bytes, operation: int, rows: int, cols: int) -> Bytes:
    return np.asarray(cv2.morphologyEx(picture, operation, np.ones((rows, cols), np.uint8)))
