"""Finds lines of text in one grey picture, whatever their grey level and whatever lies behind.

The beam blurs echoes sideways, and speckle changes within a few rows. So a sharp step along the
row that lasts for several rows is rare in tissue, but is the side of every stroke of a letter. A
needle, a shadow or the scan's edge has one or two such sides. A word has many, next to each other,
in a band that stands out from what lies above and below it.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from sonosweep.core import strokes
from sonosweep.core.arrays import Bools, Bytes
from sonosweep.core.strokes import CELL_PX, halved
from sonosweep.core.sweep import Box

Where = tuple[slice, slice]  # rows and columns

_SHRINKS = (2, 4)  # large or blurred letters are small and sharp in a smaller picture
_MIN_SIDE_PX = 45  # of a shrunk picture: room for a word and for what lies round it
_LINE_PITCH = 9  # cells: the most from one line of a paragraph to the next

# Steps as multiples of the usual one nearby: enough for a word, and enough to go on with one.
_WORD_STARTS, _WORD_GOES_ON = 1.5, 1.0


def find_text(picture: Bytes, shown: Bytes, noise: float = 1.0) -> list[Where]:
    """Boxes that hide the lines of text which reach into the `cells_of` a mask.

    The picture is overwritten. `noise` is the mean step, in grey levels, that rounding and lossy
    coding leave.
    """
    boxes: list[Where] = []
    if min(picture.shape) < 4 * CELL_PX:
        return boxes
    picture = np.ascontiguousarray(picture)
    strokes.tone(picture.ravel())
    shrinks = [1, *(each for each in _SHRINKS if min(picture.shape) >= each * _MIN_SIDE_PX)]
    if not strokes.may_reach(_WORD_STARTS, picture, shown, noise, len(shrinks)):
        return boxes
    shown = shown.copy()
    for shrink in shrinks:
        for left, top, right, bottom in _lines(picture, shown, noise):
            shown[top:bottom, left:right] = 0
            side = shrink * CELL_PX
            boxes.append(np.s_[top * side : bottom * side, left * side : right * side])
        picture, shown = halved(picture), halved(shown)
    return boxes


def cells_of(mask: Bools) -> Bytes:
    """How much of each cell a mask covers, from 0 to 255."""
    return halved(halved(np.ascontiguousarray(mask) * np.uint8(255)))


def _lines(picture: Bytes, shown: Bytes, noise: float) -> Iterator[Box]:
    """The cells round each word, and round all that continues it."""
    sides, level = strokes.cell_steps(picture)
    around = cv2.resize(cv2.medianBlur(level[::3, ::3], 5), level.shape[::-1])
    usual = strokes.usual_level(level, np.asarray(around, np.float32), shown)
    lettering = strokes.lettering(sides, usual, noise)
    if not np.count_nonzero(starts := (lettering > _WORD_STARTS) & (shown > 127)):
        return

    # Within a paragraph, what lies nearby is text as well: compare with the rest of the picture.
    smooth = strokes.ranked_level(level, shown, 0.3)
    paragraph = strokes.lettering(sides, np.minimum(usual, 1.5 * smooth), noise) > _WORD_STARTS
    paragraph &= level > level[starts].max() / 2
    words = paragraph | (lettering > (_WORD_STARTS + _WORD_GOES_ON) / 2)
    column = np.ones((_LINE_PITCH, 1), np.uint8)
    blocks = cv2.morphologyEx(words.view(np.uint8), cv2.MORPH_CLOSE, column)
    _, labels, extents, _ = cv2.connectedComponentsWithStats(blocks)
    ink = words | (lettering > _WORD_GOES_ON)
    for left, top, _, height, _ in np.asarray(extents)[np.unique(labels[starts])].tolist():
        reach = min(height, 5) + 4  # a space and a letter or two
        inked = np.flatnonzero(ink[top : top + height].any(axis=0))
        runs = np.split(inked, np.flatnonzero(np.diff(inked) > 2 * reach) + 1)
        first, last = next((int(run[0]), int(run[-1])) for run in runs if run[-1] >= left)
        yield max(first - reach, 0), max(top - 2, 0), last + 1 + reach, top + height + 1
