"""Decides which pixels of a frame may go into an output."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import cv2
import numpy as np

from sonosweep.core.arrays import Bools, Bytes, Singles
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.flow import Flow
from sonosweep.core.holes import drawn_lines, holes, without_lettered_holes
from sonosweep.core.lettering import Where, cells_of, find_text
from sonosweep.core.region import Region
from sonosweep.core.strokes import mean_frame, sharp_steps
from sonosweep.core.threads import streamed

_SPANS = (8, 64)  # frames that are averaged, so that speckle fades and faint text comes out
_MAX_AVERAGED = 16
_SMOOTHING_PX = (15, 15)
_NOTABLE = 0.01  # a share that shows as a gap in a volume


class _Line(NamedTuple):
    """A line of text in a mean of frames: its rows and columns, and the sides of its strokes."""

    where: Where
    sides: Singles

    def shows_in(self, picture: Bytes) -> bool:
        """A matched filter, which finds known letters where they are too faint to find anew."""
        alike = (_sides(picture[self.where]) * self.sides).sum()
        return bool(alike > 0.5 * (self.sides * self.sides).sum())


class Shareable:
    """The scanned pixels of frames, (frames, rows, cols), less the lines of text in each.

    Every output of a sweep takes its pixels from here. One frame will do; with its neighbours,
    fainter text is found. A frame is searched once, when it is first asked for, and must not change
    afterwards. Several threads may ask at once.

    >>> frames = np.full((3, 90, 200), 80, np.uint8)
    >>> _ = cv2.putText(frames[1], "ROE 1961", (40, 50), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 0)
    >>> shareable = Shareable(frames, Region(mask=frames[0] > 0, mm_from_px=np.eye(2)))
    >>> [bool(shareable.mask(number)[45, 60]) for number in range(3)]
    [True, False, True]
    """

    def __init__(self, frames: Bytes, region: Region) -> None:
        left, top, right, bottom = region.box_px
        self._window = np.s_[top:bottom, left:right]
        self._mask, scanned = without_lettered_holes(region.mask), region.mask[self._window].copy()
        self._mask.flags.writeable = False  # it is handed out for every frame without text
        cut_out = holes(scanned)
        self._cells, self._marks = cells_of(scanned), drawn_lines(cut_out)
        self._within = (scanned | cut_out) * np.uint8(255)
        self._frames = frames
        self._text: dict[int, list[Where]] = {}  # of each frame that has been searched
        self._lasting: dict[tuple[int, int], list[_Line]] = {}  # of each span, likewise

    def of(self, frames: Bytes) -> "Shareable":
        """The same for other frames of the region, which a stream asks for again and again."""
        other = copy(self)
        other._frames, other._text, other._lasting = frames, {}, {}
        return other

    def mask(self, number: int) -> Bools:
        """Where a frame may be shown: (rows, cols). The rest counts as unscanned."""
        number = range(len(self._frames))[number]
        if (hidden := self._text.get(number)) is None:
            hidden = self._text[number] = self._search(number)
        mask = self._mask.copy() if hidden else self._mask
        for where in hidden:
            mask[self._window][where] = False
        return mask

    def picture(self, number: int) -> Bytes:
        """A frame that is black wherever it may not be shown."""
        return np.asarray(self._frames[number] * self.mask(number), np.uint8)

    def pictures(self, start: int = 0) -> Iterator[Bytes]:
        """`picture` of each frame from `start` on."""
        return streamed(self.picture, range(start, len(self._frames)))

    def findings(self, flow: Flow | None = None) -> list[Finding]:
        """A note if text hides much of the frames asked for so far, or of the flow on them."""
        if not (numbers := sorted(number for number, boxes in self._text.items() if boxes)):
            return []
        area = np.count_nonzero(self._mask)
        lost = [area - np.count_nonzero(self.mask(number)) for number in numbers]
        shares = {"scanned region": float(sum(lost) / (area * len(self._text)))}
        if flow and any(lost := [np.count_nonzero(flow[n][~self.mask(n)]) for n in numbers]):
            shares["colour flow"] = sum(lost) / sum(np.count_nonzero(flow[n]) for n in self._text)
        parts = [f"{share:.0%} of the {what}" for what, share in shares.items() if share > _NOTABLE]
        if not parts:
            return []
        message = (
            f"What looks like text on {len(numbers)} frames is left out as unscanned: "
            f"{' and '.join(parts)}, over all the frames."
        )
        advice = (
            "Check that the gaps miss what you measure. Sharp tissue, or the edge of a jet, "
            "can pass for text."
        )
        return [Finding(FindingCode.HIDDEN_AS_TEXT, message, advice, (numbers[0], numbers[-1]))]

    def _search(self, number: int) -> list[Where]:
        picture, count = self._frames[number][self._window], len(self._frames)
        # Text starts and ends anywhere, so a span may hold too little of it to find.
        spans = {
            (max(min((number // length + shift) * length, count - length), 0), min(length, count))
            for length in _SPANS
            for shift in (-1, 0, 1)
        }
        lines = [line for span in spans for line in self._lines_in_mean(*span)]
        return self._find(picture) + [line.where for line in lines if line.shows_in(picture)]

    def _lines_in_mean(self, start: int, length: int) -> list[_Line]:
        if (start, length) not in self._lasting and length > 1:
            some = np.arange(start, start + length, -(-length // _MAX_AVERAGED))
            mean, (rows, cols) = np.empty_like(self._within), self._window
            mean_frame(self._frames, some, rows.start, cols.start, mean)
            found = self._find(mean, noise=0.5)
            self._lasting[start, length] = [_Line(where, _sides(mean[where])) for where in found]
        return self._lasting.get((start, length), [])

    def _find(self, picture: Bytes, noise: float = 1.0) -> list[Where]:
        picture = picture & self._within
        if self._marks is not None:  # drawn lines that are cut out already must not cost tissue
            cv2.copyTo(cv2.blur(picture, _SMOOTHING_PX), self._marks, picture)
        return find_text(picture, self._cells, noise)


def _sides(picture: Bytes) -> Singles:
    rises, falls = sharp_steps(picture.copy(), 1)
    return np.asarray(rises.astype(np.float32) - falls, np.float32)
