"""The plots, as SVG. Widths are percentages, so that text keeps its size on any screen."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from datetime import UTC

from farm.reports.page.labels import count_labels, tone
from farm.reports.page.markup import Markup, duration, tag
from farm.runs.folder import Run
from farm.runs.history import PastRun
from farm.support.text import size
from farm_runners.protocol.outcomes import STAGES

# From the bottom of a column up: what matters most stands on the axis, where it can be compared.
_LEGEND = {
    "act": "unexpected",
    "broken": "broken",
    "known": "known",
    "compiled": "only compiled",
    "skipped": "skipped",
    "pass": "pass",
    "unreached": "not run",
}
_MOST_BARS = 6
_LONGEST_NAME = 38
_TOP, _BOTTOM = 40, 204  # of the columns, in pixels
_LEFT = 13  # per cent, for the axis's numbers
_ROW = 38  # pixels for a bar and its name


def outcomes(run: Run, recent: list[PastRun]) -> Markup:
    """Plot jobs by outcome, as a stacked column for this run and for each recent one."""
    runs = [*recent, PastRun(run.path, run.info.started, count_labels(run))]
    step, top = _axis(max(4, *(sum(past.counts.values()) for past in runs)))
    scale = (_BOTTOM - _TOP) / top
    width = (100 - _LEFT) / max(len(runs), 6)
    marks = [tag("text", "jobs", x=f"{_LEFT - 2}%", y=14, class_="end")]
    for count in range(0, round(top) + 1, round(step)):
        y = round(_BOTTOM - count * scale)
        marks.append(tag("line", x1=f"{_LEFT}%", x2="100%", y1=y, y2=y))
        marks.append(tag("text", f"{count:,}", x=f"{_LEFT - 2}%", y=y + 4, class_="end"))
    left = 100 - width * len(runs)
    marks += [_column(past, left + n * width, width, scale) for n, past in enumerate(runs)]
    if len(runs) > 2:
        first = f"{runs[0].started.astimezone(UTC):%Y-%m-%d}"
        marks.append(tag("text", first, x=f"{left:.2f}%", y=_BOTTOM + 17))
    marks.append(tag("text", "this run", x="100%", y=_BOTTOM + 17, class_="end"))
    note = "" if recent else " The history has no earlier run of this profile."
    return tag(
        "div",
        _svg(marks, _BOTTOM + 22, "Jobs by outcome in each run, oldest first"),
        _legend(run),
        tag("p", f"A number above a run counts its unexpected results.{note}", class_="muted"),
    )


def _legend(run: Run) -> Markup:
    items = []
    for name, word in _LEGEND.items():
        if name == "unreached" and run.info.finished:
            continue
        swatch = tag("svg", tag("rect", width=12, height=12, class_=name), width=12, height=12)
        items.append(tag("li", swatch, word))
    return tag("ul", *items, class_="legend")


def _column(past: PastRun, left: float, width: float, scale: float) -> Markup:
    counts = Counter[str]()
    for label, count in past.counts.items():
        counts[tone(label)] += count
    present = [name for name in _LEGEND if counts[name]]
    tally = ", ".join(f"{counts[name]:,} {_LEGEND[name]}" for name in present)
    marks = [tag("title", f"{past.path.name}: {tally}")]
    y = float(_BOTTOM)
    across = {"x": f"{left + width * 0.12:.2f}%", "width": f"{width * 0.76:.2f}%"}
    for name in present:
        height = max(counts[name] * scale, 2)  # one failure among thousands must still show
        y -= height
        marks.append(tag("rect", y=f"{y:.1f}", height=f"{height:.1f}", class_=name, **across))
    if count := counts["act"]:
        middle = f"{left + width / 2:.2f}%"
        # A number that is wider than its column is rotated, so that neighbours do not overlap.
        style = "count" if width > 3 * len(str(count)) else "count upright"
        marks.append(tag("text", str(count), x=middle, y=f"{y - 5:.1f}", class_=style))
    return tag("g", *marks)


def margins(run: Run) -> Markup:
    bands = {0: "no error", 0.1: "up to 0.1", 0.5: "0.1 to 0.5", 1: "0.5 to 1", math.inf: "over 1"}
    counts = dict.fromkeys(bands.values(), 0)
    for result in run.results:
        if result.bound and result.margin is not None:
            counts[next(name for most, name in bands.items() if result.margin <= most)] += 1
    if not any(counts.values()):
        return _no_data("No job in this run compared floats.")
    return _bars(counts, "{:,}".format, 1, "jobs that compared floats")


def time_by_stage(run: Run) -> Markup:
    seconds = defaultdict[str, float](float)
    for result in run.results:
        for step in result.steps:
            seconds[step.stage] += step.seconds
    if not any(seconds.values()):
        return _no_data("No step was timed in this run.")
    bars: dict[str, float] = {stage: seconds[stage] for stage in STAGES}
    return _bars(bars, duration, 1, "seconds, summed over all workers")


def slowest_jobs(run: Run) -> Markup:
    seconds = {result.id: result.seconds for result in run.results if result.seconds}
    if not seconds:
        return _no_data("No job was timed in this run.")
    return _bars(_largest(seconds), duration, 1, "seconds; a shared step counts for its first job")


def gpu_memory(run: Run) -> Markup:
    peaks = {}
    for result in run.results:
        if result.gpu and result.gpu.peak_bytes:
            name = result.id
            if result.gpu.scope == "device":
                name = f"whole device: {name}"
            peaks[name] = result.gpu.peak_bytes
    if peaks:
        largest = _largest(peaks)
        return _bars(
            largest, size, 1 << 20, f"peak MiB; top {len(largest)} of {len(peaks):,} measured"
        )
    if any(result.gpu for result in run.results):
        return _no_data("No data: jobs ran on a GPU, but their memory could not be measured.")
    return _no_data("No data: no job in this run was measured on a GPU.")


def _largest(values: Mapping[str, float]) -> dict[str, float]:
    return dict(heapq.nlargest(_MOST_BARS, values.items(), key=lambda item: item[1]))


def _bars(bars: Mapping[str, float], spell: Callable[[float], str], unit: int, axis: str) -> Markup:
    """Plot horizontal bars. `spell` formats a value, and the axis counts in `unit`s."""
    step, top = _axis(max(bars.values()) / unit)
    bottom = len(bars) * _ROW + 2
    ticks = round(top / step)
    marks = [tag("line", x1=0, x2="100%", y1=bottom, y2=bottom)]
    for tick in range(ticks + 1):
        x = f"{100 * tick / ticks:.2f}%"
        side = {0: "start", ticks: "end"}.get(tick, "middle")
        marks.append(tag("line", x1=x, x2=x, y1=bottom, y2=bottom + 5))
        marks.append(tag("text", f"{tick * step:,.10g}", x=x, y=bottom + 17, class_=side))
    marks.append(tag("text", axis, x="50%", y=bottom + 34, class_="middle"))
    for row, (name, value) in enumerate(bars.items()):
        y = row * _ROW
        length = f"{100 * value / unit / top:.2f}%"
        label = tag("text", _shortened(name), y=y + 13, class_="name")
        marks.append(
            tag(
                "g",
                tag("title", f"{name}: {spell(value)}"),
                tag("svg", label, width="84%"),  # clips a wide name before the number
                tag("text", spell(value), x="100%", y=y + 13, class_="end"),
                tag("rect", y=y + 19, width=length, height=9, class_="bar"),
            )
        )
    return _svg(marks, bottom + 40, axis)


def _shortened(name: str) -> str:
    """Shorten a name to fit a phone's screen. It keeps both ends, which say the most in an id."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _axis(largest: float) -> tuple[float, float]:
    """Return a round tick step that reaches `largest` in at most five ticks, and the last tick."""
    power = 10.0 ** math.floor(math.log10(largest / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= largest)
    return step, step * math.ceil(largest / step)


def _svg(marks: list[Markup], height: int, description: str) -> Markup:
    return tag("svg", *marks, width="100%", height=height, role="group", aria_label=description)


def _no_data(why: str) -> Markup:
    return tag("p", why, class_="muted")
