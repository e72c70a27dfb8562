"""Builds a model and prints its figures: `python -m bench.design --model MODEL [OPTIONS]`."""

import sys
from tempfile import TemporaryDirectory

from tabulate import tabulate

from bench.commands import timed


def main(options: list[str]) -> None:
    with TemporaryDirectory() as out:  # An `--out` among the options keeps the build.
        seconds, report = timed("build --out", out, *options)
    used, estimated, fps = report["resources"], report["estimated"], report["fps"]
    rows = {
        **{f"{n} (estimate)": f"{used[n]:,} ({estimated[n]:,})" for n in used},
        "MHz (limit)": f"{report['clock_mhz']:.1f} ({report['fmax_mhz']:.1f})",
        "cycles a frame": f"{report['cycles_per_frame']:,}",
        "planned cycles": f"{report['estimated_cycles_per_frame']:,}",
        "latency, cycles": f"{report['latency_cycles']:,}",
        "frames/s": f"{fps:,.1f}",
        "frames/s per LUT": f"{fps / used['lut']:.3g}",
        "G operations/s": f"{fps * report['ops_per_frame'] / 1e9:.1f}",
        "frames verified": report["verified"]["frames"],
        "seconds": f"{seconds:.0f}",
    }
    if memory := report.get("memory"):
        rows[f"{memory['kind']}, bytes a frame"] = f"{memory['bytes_per_frame']:,}"
        rows["maps on the chip"] = f"{memory['maps_on_chip']} of {memory['maps']}"
    print(tabulate(rows.items(), ["", report["board"]], "github", disable_numparse=True))


if __name__ == "__main__":
    main(sys.argv[1:])
