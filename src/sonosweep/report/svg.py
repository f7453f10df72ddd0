"""Line charts as SVG. Loading matplotlib and drawing with it takes as long as tracking a clip."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.core.arrays import Floats

WIDTH_PX = 960
_TICKS_APART_PX = 32


@dataclass(frozen=True)
class Axis:
    """The `values` at its two ends, and where those lie in the picture."""

    label: str
    values: tuple[float, float]
    ends_px: tuple[float, float]

    def px(self, values: ArrayLike) -> Floats:
        """Where values lie in the picture."""
        shares = (np.asarray(values, float) - self.values[0]) / (self.values[1] - self.values[0])
        return np.asarray(self.ends_px[0] + shares * (self.ends_px[1] - self.ends_px[0]))

    def ticks(self, apart_px: float, least_step: float = 0) -> Floats:
        """Round values, at least so far apart.

        >>> Axis("", (-0.5, 7), (0, 150)).ticks(30).tolist()
        [0.0, 2.0, 4.0, 6.0]
        """
        low, high = self.values
        least = max((high - low) * apart_px / abs(self.ends_px[1] - self.ends_px[0]), least_step)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(each * power for each in (1, 2, 5, 10) if each * power >= least)
        return np.asarray(np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step)


def svg(title: str, height_px: float, parts: Iterable[str]) -> str:
    """A picture of these parts, to put into a page."""
    return (
        f'<svg role="img" aria-label="{escape(title)}" viewBox="0 0 {WIDTH_PX} {height_px}" '
        f'font-size="14" text-anchor="middle">{"".join(parts)}</svg>'
    )


def frame(x: Axis, y: Axis, least_x_step: float = 0) -> str:
    """The box round a chart, with ticks and labels. An x axis without a label has no numbers."""
    (left, right), (top, bottom) = x.ends_px, sorted(y.ends_px)
    strokes, words = [f"M{left} {top}H{right}V{bottom}H{left}Z"], []
    for value in x.ticks(2 * _TICKS_APART_PX, least_x_step):
        strokes.append(f"M{x.px(value):.1f} {bottom}v5")
        words += [text(float(x.px(value)), bottom + 20, f"{value:g}")] * bool(x.label)
    for value in y.ticks(_TICKS_APART_PX / 1.5):
        strokes.append(f"M{left} {y.px(value):.1f}h-5")
        words.append(text(left - 8, float(y.px(value)) + 5, f"{value:g}", "end"))
    words.append(text((left + right) / 2, bottom + 40, x.label))
    for row, label in enumerate(y.label.split("\n")[::-1]):
        upright = text(-(top + bottom) / 2, left - 48 - 17 * row, label)
        words.append(f'<g transform="rotate(-90)">{upright}</g>')
    return f'<path d="{"".join(strokes)}" fill="none" stroke="#566070"/>{"".join(words)}'


def line(x_px: Floats, y_px: Floats, colour: str, width_px: float) -> str:
    """A line through points."""
    points = " ".join(map("{:.1f},{:.1f}".format, x_px.tolist(), y_px.tolist()))
    style = f'fill="none" stroke="{colour}" stroke-width="{width_px}" stroke-linejoin="round"'
    return f'<polyline points="{points}" {style}/>'


def patch(left: float, top: float, right: float, bottom: float, colour: str) -> str:
    """A pale rectangle."""
    outline = f"M{left:.2f} {top}H{right:.2f}V{bottom}H{left:.2f}Z"
    return f'<path d="{outline}" fill="{colour}" opacity=".6"/>'


def dot(x_px: float, y_px: float, colour: str) -> str:
    """A marker."""
    return f'<circle cx="{x_px:.1f}" cy="{y_px:.1f}" r="4.5" fill="{colour}"/>'


def text(x_px: float, y_px: float, words: str, anchor: str = "middle") -> str:
    """Words, whose `anchor` is at a point: "start", "middle" or "end"."""
    return f'<text x="{x_px:.1f}" y="{y_px:.1f}" text-anchor="{anchor}">{escape(words)}</text>'
