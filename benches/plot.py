"""Ratios as a picture: a band for each family, and in it a line of dots for each series."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from math import log2
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .machine import BenchError

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 860, 200, 30, 56, 50
LINE_HEIGHT, BAND_MARGIN, LETTER_WIDTH = 12, 9, 7
TICKS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16)
# They stay apart for those who confuse red and green.
COLOURS = ("#0072b2", "#009e73", "#d55e00", "#cc79a7")


@dataclass(frozen=True)
class Dot:
    series: str
    family: str
    name: str
    ratio: float


def across(ratio: float) -> float:
    """A ratio beyond the scale is drawn at its end."""
    share = log2(ratio / TICKS[0]) / log2(TICKS[-1] / TICKS[0])
    return round(LEFT + min(max(share, 0), 1) * (WIDTH - LEFT - RIGHT), 1)


def add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    child = SubElement(parent, tag, {k.replace("_", "-"): str(v) for k, v in attributes.items()})
    child.text = text
    return child


def draw(dots: Sequence[Dot]) -> str:
    if not dots:
        raise BenchError("there is nothing to plot: it takes a suite of shapes, Levee and a peer")
    series = list(dict.fromkeys(dot.series for dot in dots))
    families = list(dict.fromkeys(dot.family for dot in dots))
    band = 2 * BAND_MARGIN + (len(series) - 1) * LINE_HEIGHT
    end = TOP + band * len(families)
    size = f"0 0 {WIDTH} {end + BOTTOM}"
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=size, width=str(WIDTH))
    page = add(svg, "g", font_family="sans-serif", font_size=13, fill="#222")
    add(page, "rect", width="100%", height="100%", fill="white")
    for row, family in enumerate(families):
        top = TOP + row * band
        add(page, "rect", y=top, width="100%", height=band, fill=("#f2f2f2", "white")[row % 2])
        add(page, "text", family, x=10, y=top + band / 2 + 4)
    for tick in TICKS:
        x, stroke = across(tick), "#222" if tick == 1 else "#ccc"
        add(page, "line", x1=x, x2=x, y1=TOP, y2=end, stroke=stroke)
        add(page, "text", f"{tick:g}x", x=x, y=end + 18, text_anchor="middle")
    caption = "Levee's requests for each CPU-second, over the better peer's. A dot is one shape."
    add(page, "text", caption, x=10, y=20, font_weight="bold")
    for line, (name, colour) in enumerate(zip(series, cycle(COLOURS))):
        indent_by = sum(LETTER_WIDTH * (len(earlier) + 6) for earlier in series[:line])
        add(page, "text", f"● {name}", x=10 + indent_by, y=TOP - 12, fill=colour)
        group = add(page, "g", fill=colour, fill_opacity=0.6)
        for dot in (dot for dot in dots if dot.series == name):
            y = TOP + families.index(dot.family) * band + BAND_MARGIN + line * LINE_HEIGHT
            circle = add(group, "circle", cx=across(dot.ratio), cy=y, r=4)
            add(circle, "title", f"{dot.name}: {dot.ratio:.2f}x")
    indent(page, "")
    return tostring(svg, "unicode") + "\n"
