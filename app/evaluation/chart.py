"""A small SVG writer for lines, bars and axes, so that a report needs no script or plotting library."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from xml.etree.ElementTree import Element, SubElement, tostring

LEFT, RIGHT, TOP, BOTTOM = 56, 18, 12, 44  # margins, in pixels


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Mapping[float, str]
    logarithmic: bool = False

    def share(self, value: float) -> float:
        """How far along `value` lies, from 0 to 1."""
        scale = math.log if self.logarithmic else float
        inside = min(max(value, self.low), self.high)
        return (scale(inside) - scale(self.low)) / (scale(self.high) - scale(self.low))


class Chart:
    def __init__(self, x: Axis, y: Axis, width: int = 520, height: int = 360) -> None:
        self._x, self._y = x, y
        self._right, self._bottom = width - RIGHT, height - BOTTOM
        self._svg = Element("svg", {"viewBox": f"0 0 {width} {height}", "role": "img"})
        self._svg.set("aria-label", f"{y.title} against {x.title}")
        for value, label in x.ticks.items():
            self._add("line", "grid", x1=self._across(value), x2=self._across(value), y1=TOP, y2=self._bottom)
            self._add("text", "middle", x=self._across(value), y=self._bottom + 17).text = label
        for value, label in y.ticks.items():
            self._add("line", "grid", x1=LEFT, x2=self._right, y1=self._down(value), y2=self._down(value))
            self._add("text", "end", x=LEFT - 6, y=self._down(value) + 4).text = label
        self._add("text", "middle", x=(LEFT + self._right) / 2, y=height - 6).text = x.title
        self._add("text", "middle", x=-(TOP + self._bottom) / 2, y=12, transform="rotate(-90)").text = y.title

    def line(self, xs: Sequence[float], ys: Sequence[float], style: str, name: str) -> None:
        points = " ".join(f"{self._across(x):.1f},{self._down(y):.1f}" for x, y in zip(xs, ys, strict=True))
        SubElement(self._add("polyline", style, points=points), "title").text = name

    def staircase(self, xs: Sequence[float], ys: Sequence[float], style: str, name: str) -> None:
        """A line that comes down from the top, and is level from each point to the next one's x."""
        before = [self._y.high, *ys[:-1]]
        self.line([x for x in xs for _ in range(2)], list(chain(*zip(before, ys, strict=True))), style, name)

    def dot(self, x: float, y: float, style: str) -> None:
        self._add("circle", style, cx=self._across(x), cy=self._down(y), r=4)

    def bars(self, edges: Sequence[float], heights: Sequence[float], style: str) -> None:
        for start, end, height in zip(edges[:-1], edges[1:], heights, strict=True):
            if height:
                left, top = self._across(start), self._down(height)
                self._add("rect", style, x=left, y=top, width=self._across(end) - left, height=self._bottom - top)

    def __str__(self) -> str:
        return tostring(self._svg, encoding="unicode")

    def _across(self, x: float) -> float:
        return LEFT + self._x.share(x) * (self._right - LEFT)

    def _down(self, y: float) -> float:
        return self._bottom - self._y.share(y) * (self._bottom - TOP)

    def _add(self, tag: str, style: str, **attributes: float | str) -> Element:
        written = {name: value if isinstance(value, str) else f"{value:.1f}" for name, value in attributes.items()}
        return SubElement(self._svg, tag, {"class": style, **written})


def round_axis(title: str, low: float, high: float, label: str) -> Axis:
    """An axis that covers `low` to `high` in at most six round steps, labelled by the format `label`."""
    magnitude = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(size * magnitude for size in (1, 2, 5, 10) if 6 * size * magnitude >= high - low)
    ticks = [n * step for n in range(math.floor(round(low / step, 6)), math.ceil(round(high / step, 6)) + 1)]
    return Axis(title, ticks[0], ticks[-1], {tick: format(tick, label) for tick in ticks})
