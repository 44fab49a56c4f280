"""Findings as one self-contained HTML page, with SVG charts that need no script."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import chain, cycle
from xml.etree.ElementTree import Element, SubElement, tostring

from app.evaluation.findings import GROUP_CAVEAT, RATES, Curves, Findings, Histogram, Skipped, headline, notes
from app.evaluation.report import Rate, Report, interval, percent

LEFT, RIGHT, TOP, BOTTOM = 56, 18, 12, 44  # margins, in pixels
COLOURS = ("#222", "#e6550d", "#1f77b4", "#2ca02c", "#d62790", "#8c6bd8", "#8c564b", "#17becf", "#b5a800", "#909090")
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h1, td { overflow-wrap: anywhere }
h2 { font-size: 1.15rem; margin: 2rem 0 0 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #ddd }
small { display: block }
small, figcaption, .hint { color: #666 }
.chosen { background: #f1f7ee }
.key { display: inline-block; width: 1.1em; height: .5em; margin-right: .4em; background: currentColor }
.legend span { white-space: nowrap; margin-right: 1.2em }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 26rem), 1fr)); gap: 0 2rem }
.charts.small { grid-template-columns: repeat(auto-fill, minmax(19rem, 1fr)); gap: 1rem }
figure { margin: 0 }
text { font-size: 12px; fill: #444 }
.middle { text-anchor: middle } .end { text-anchor: end } .grid { stroke: #e4e4e4 }
polyline { fill: none; stroke: currentColor; stroke-width: 1.8 }
circle { fill: currentColor; stroke: white } rect { fill: currentColor; opacity: .65 }
.mated { color: #1f77b4 } .strangers { color: #e6550d } .threshold { stroke-dasharray: 4 3 }
""" + "\n".join(f".series{n} {{ color: {colour} }}" for n, colour in enumerate(COLOURS))


@dataclass(frozen=True)
class _Series:
    name: str
    style: str
    chosen: bool
    report: Report
    curves: Curves


def page(findings: Findings) -> str:
    """Render the findings as HTML."""
    series = [
        _Series(result["name"], f"series{colour}", result["chosen"], result["report"], result["curves"])
        for result, colour in zip(findings["results"], cycle(range(len(COLOURS))))
        if result["report"] and result["curves"]
    ]
    histograms = [
        f"<figure><figcaption>{escape(each.name)}</figcaption>{_histogram(scores)}</figure>"
        for each in series
        if (scores := each.curves["histogram"])
    ]
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Facegate: {escape(findings["folder"])}</title>
<style>{STYLE}</style>
<h1>Methods compared on {escape(findings["folder"])}</h1>
<p>{escape(headline(findings))} Every figure is from photos or people held out of training; small print is a 95%
interval.</p>
{_table(["Method", *RATES.values()], map(_result_row, series))}
<ul>{"".join(f"<li>{escape(note)}</li>" for note in notes(findings))}</ul>
{_groups(findings)}
<div class="charts">
<section><h2>Rank curve (CMC)</h2>
<p class="hint">How often the right person is among the first few. Higher is better.</p>{_rank_chart(series)}</section>
<section><h2>Error trade-off</h2>
<p class="hint">As the threshold moves; dots mark the one in use. Lower is better.</p>{_trade_off(series)}</section>
</div>
<p class="legend">{" ".join(_key(each.style, each.name) for each in series)}</p>
<h2>Scores</h2>
<p class="legend">{_key("mated", "enrolled people")} {_key("strangers", "strangers")}
<span class="hint">The dashed line is the threshold.</span></p>
<p class="hint">A method nominates one person, and the similarity to their template decides. Under the response rule
the method's own score does.</p>
<div class="charts small">{"".join(histograms)}</div>
{_skipped(findings["skipped"])}
</html>
"""


def _table(headings: list[str], rows: Iterable[str]) -> str:
    return f"<table><tr>{''.join(f'<th>{heading}</th>' for heading in headings)}</tr>{''.join(rows)}</table>"


def _result_row(series: _Series) -> str:
    cells = "".join(_rate_cell(series.report[rate]) for rate in RATES)
    return f'<tr class="{"chosen" if series.chosen else ""}"><td>{_key(series.style, series.name)}</td>{cells}</tr>'


def _rate_cell(rate: Rate) -> str:
    return f"<td>{percent(rate)} ({rate['count']}/{rate['of']})<small>{interval(rate)}</small></td>"


def _groups(findings: Findings) -> str:
    if "groups" not in findings:
        return ""
    rows = (
        f"<tr><td>{escape(group['column'])}: {escape(group['value'])}</td><td>{group['people']}</td>"
        f"{''.join(_rate_cell(group[rate]) for rate in RATES)}</tr>"
        for group in findings["groups"]
    )
    remarks = "".join(f"<li>{escape(note)}</li>" for note in [GROUP_CAVEAT, *findings["group_notes"]])
    return f"<h2>The chosen method, by group</h2>{_table(['Group', 'People', *RATES.values()], rows)}<ul>{remarks}</ul>"


def _skipped(files: list[Skipped]) -> str:
    rows = (f"<tr><td>{escape(each['file'])}</td><td>{escape(each['detail'])}</td></tr>" for each in files)
    return f"<h2>Files left out</h2>{_table(['File', 'Why'], rows)}" if files else ""


def _key(style: str, name: str) -> str:
    return f'<span><i class="key {style}"></i>{escape(name)}</span>'


@dataclass(frozen=True)
class _Axis:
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


class _Chart:
    def __init__(self, x: _Axis, y: _Axis, width: int = 520, height: int = 360) -> None:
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


def _round_axis(title: str, low: float, high: float, label: str) -> _Axis:
    """An axis that covers `low` to `high` in at most six round steps, labelled by the format `label`."""
    magnitude = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(size * magnitude for size in (1, 2, 5, 10) if 6 * size * magnitude >= high - low)
    ticks = [n * step for n in range(math.floor(round(low / step, 6)), math.ceil(round(high / step, 6)) + 1)]
    return _Axis(title, ticks[0], ticks[-1], {tick: format(tick, label) for tick in ticks})


def _rank_chart(series: list[_Series]) -> _Chart | str:
    ranks = range(1, len(series[0].curves["cmc"]) + 1)
    if len(ranks) < 2:
        return "<p>This takes two people, and a second photo of someone.</p>"
    lowest = min(0.95, *(each.curves["cmc"][0] for each in series))
    ticks = {float(rank): str(rank) for rank in ranks if rank == 1 or rank % 5 == 0 or len(ranks) <= 10}
    chart = _Chart(_Axis("Rank", 1, len(ranks), ticks), _round_axis("Right person found", lowest, 1, ".0%"))
    for each in reversed(series):
        chart.line(ranks, each.curves["cmc"], each.style, each.name)
    return chart


def _trade_off(series: list[_Series]) -> _Chart | str:
    if not series[0].curves["trade_off"]["fpir"]:
        return "<p>This takes three people, and a second photo of someone.</p>"
    # The axis begins below one stranger in all those tried, so that its left edge can stand for none.
    decades = math.floor(math.log10(series[0].report["strangers_accepted"]["of"])) + 1
    ticks = {10.0**-n: f"{100 / 10**n:g}%" for n in range(decades)} | {10.0**-decades: "none"}
    misses = [each.curves["trade_off"]["fnir"][0] for each in series]
    misses += [1 - (each.report["identified"]["rate"] or 0) for each in series]
    chart = _Chart(
        _Axis("Strangers accepted (FPIR)", min(ticks), 1, ticks, logarithmic=True),
        _round_axis("Enrolled people missed (FNIR)", 0, max(0.05, *misses), ".0%"),
    )
    for each in reversed(series):
        chart.staircase(each.curves["trade_off"]["fpir"], each.curves["trade_off"]["fnir"], each.style, each.name)
        accepted, identified = each.report["strangers_accepted"]["rate"], each.report["identified"]["rate"]
        chart.dot(accepted or 0, 1 - (identified or 0), each.style)
    return chart


def _histogram(scores: Histogram) -> _Chart:
    edges, threshold = scores["edges"], scores["threshold"]
    counts = _round_axis("Probes", 0, max(6, *scores["mated"], *scores["strangers"]), ".0f")
    chart = _Chart(_round_axis("The score that decides", edges[0], edges[-1], ".1f"), counts, width=360, height=220)
    chart.bars(edges, scores["strangers"], "strangers")
    chart.bars(edges, scores["mated"], "mated")
    chart.line([threshold, threshold], [0, counts.high], "threshold", f"Threshold {threshold:.2f}")
    return chart
