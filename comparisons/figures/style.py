"""The look that all figures share."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text

# Okabe and Ito's palette, which colour-blind readers can tell apart.
EXACT = "#000000"
DRAWS = "#0072B2"
FIT = "#D55E00"
OPTIMUM = "#009E73"
OTHER = "#CC79A7"
BAND = "#D9D9D9"
ENGINE_COLOURS = (DRAWS, FIT, OTHER, "#E69F00", "#56B4E9")


# The default font has no Chinese, Japanese or Korean. These come with Linux, macOS or Windows.
_WIDE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "Microsoft YaHei", "Malgun Gothic")


class _Figure(Figure):
    def draw(self, renderer: RendererBase) -> None:
        for text in self.findobj(Text):
            if max(text.get_text(), default="") >= "\N{CJK RADICAL REPEAT}":
                installed = fontManager.get_font_names()
                text.set_fontfamily(["DejaVu Sans", *(f for f in _WIDE_FONTS if f in installed)])
        super().draw(renderer)


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (5.0, 4.0)
) -> tuple[Figure, Any]:
    """A figure and its (row, column) array of axes, each `size` inches."""
    figure = _Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False)
    for axis in axes.flat:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def panel() -> tuple[Figure, Axes]:
    figure, axes = panels()
    return figure, axes[0, 0]


def literal(text: str) -> str:
    """A user's text, safe from being read as mathtext."""
    return text.replace("$", r"\$")
