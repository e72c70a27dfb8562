"""report.html: a build's report as one page that needs nothing else."""

from dataclasses import dataclass
from typing import Any

from gen.report import Report
from gen.templating import render

ROW, LANE, MARGIN = 44, 9, 14
RESOURCES = {"lut": "LUTs", "ff": "Flip-flops", "bram": "Block RAMs", "dsp": "DSPs"}


@dataclass(frozen=True)
class Arrow:
    """From one row of the drawing to another. One that skips rows bends out into a `lane`."""

    start: int
    end: int
    lane: int
    stream: dict[str, Any]


def _arrows(streams: list[dict[str, Any]]) -> list[Arrow]:
    """Row 0 is the input. Short arrows get the inner lanes."""
    arrows: list[Arrow] = []
    for stream in sorted(streams, key=lambda stream: stream["to"] - stream["from"]):
        start, end = stream["from"] + 1, stream["to"] + 1
        taken = {a.lane for a in arrows if a.start < end and start < a.end}
        lane = min({*range(1, len(taken) + 2)} - taken) if end > start + 1 else 0
        arrows.append(Arrow(start, end, lane, stream))
    return arrows


def render_page(report: Report) -> str:
    stages, arrows = report["stages"], _arrows(report["streams"])
    slowest = max(stage["cycles"] for stage in stages)
    # A stream that changes its width can be slower than any stage.
    held_by_stream = slowest < max(stream["cycles"] for stream in report["streams"])
    bottlenecks = [n for n, s in enumerate(stages) if s["cycles"] == slowest and not held_by_stream]
    spine = MARGIN + LANE * (1 + max(arrow.lane for arrow in arrows))
    return render(
        "report.html", r=report, arrows=arrows, bottlenecks=bottlenecks, resources=RESOURCES,
        row=ROW, lane=LANE, spine=spine,
    )  # fmt: skip
