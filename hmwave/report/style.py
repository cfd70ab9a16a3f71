"""How figures look. Whatever colour tells apart, lightness or shape tells apart too."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_hex

INK, SOFT, GREY, PALE = "#1c2430", "#566070", "#9aa3af", "#e4e7ec"
BLUE, SKY, MIST = "#14558f", "#6aa9d8", "#d3e5f4"
ORANGE, GOLD, CREAM = "#c8500a", "#eda73b", "#fbe7c2"

BLUES = LinearSegmentedColormap.from_list("blues", ["#f1f6fb", SKY, BLUE, "#081f3a"])
ORANGES = LinearSegmentedColormap.from_list("oranges", ["#fffaf0", GOLD, ORANGE, "#4d1c00"])
_WAVES = LinearSegmentedColormap.from_list("waves", ["#c2c8d0", "#5b9fd3", "#0d3d6b"])

SETTINGS: dict[str, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "font.size": 8,
    "text.color": INK,
    "text.parse_math": False,  # a $ in a name is a $
    "axes.edgecolor": SOFT,
    "axes.labelcolor": INK,
    "axes.labelpad": 3,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.titlesize": 8.5,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,  # spares a search for a free place
    "image.composite_image": False,
    "legend.columnspacing": 1.4,
    "legend.frameon": False,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # journals refuse the default
    "svg.fonttype": "none",
    **{
        f"{axis}tick.{key}": value
        for axis in "xy"
        for key, value in {
            "color": SOFT,
            "labelsize": 7,
            "major.pad": 2,
            "major.size": 2.5,
            "major.width": 0.6,
        }.items()
    },
}


@contextmanager
def styled(more: Mapping[str, Any] | None = None) -> Iterator[None]:
    """These settings alone, whatever the user's matplotlibrc or notebook has chosen."""
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    settings: Any = defaults | SETTINGS | dict(more or {})
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # a browser has more fonts
        yield


def wave_colours(waves: int) -> list[str]:
    """From pale for the first wave to dark for the last."""
    return [to_hex(_WAVES(at)) for at in np.linspace(1, 0, waves)[::-1]]
