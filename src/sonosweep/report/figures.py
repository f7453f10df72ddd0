"""Turns drawings into pictures, without pyplot and so without global state."""

from io import BytesIO

from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from sonosweep.report.pictures import UNSCANNED_BGR

# What is unknown or hidden is NaN, and blue: black would pass for fluid, and white for bone.
GREYS = colormaps["gray"].with_extremes(bad=f"#{bytes(UNSCANNED_BGR[::-1]).hex()}")


def png_bytes(figure: Figure) -> bytes:
    """The figure as a PNG file, at the figure's own resolution."""
    buffer = BytesIO()
    FigureCanvasAgg(figure).print_png(buffer, pil_kwargs={"compress_level": 3})  # type: ignore[no-untyped-call]
    return buffer.getvalue()
