"""Renders trace.json, a timeline of every step in the Chrome trace format that Perfetto opens."""

import heapq
import json

from farm.runs.folder import Run

_ROUNDING = 200  # microseconds by which one step's recorded times may overlap the next's


def render(run: Run) -> str:
    steps = [(step, result) for result in run.results for step in result.steps]
    steps.sort(key=lambda entry: entry[0].started)
    lanes: list[tuple[int, int]] = []  # a heap of (the time at which it is free again, lane)
    events = []
    for step, result in steps:
        start = round((step.started - steps[0][0].started) * 1e6)
        length = round(step.seconds * 1e6)
        lane = len(lanes) + 1
        if lanes and lanes[0][0] <= start + _ROUNDING:
            free, lane = heapq.heappop(lanes)
            start = max(start, free)
        heapq.heappush(lanes, (start + length, lane))
        event = {"name": step.name, "cat": step.stage, "ph": "X", "ts": start, "dur": length}
        details = {"job": result.id, "cached": step.name in result.cached}
        events.append(json.dumps(event | {"pid": 1, "tid": lane, "args": details}))
    return '{"traceEvents": [\n' + ",\n".join(events) + "\n]}\n"
