"""The figures of a plan, a simulation or a build: as JSON keys and as text."""

from typing import TYPE_CHECKING, Any

from tabulate import tabulate

from boards.board import Chip
from gen.folders import GENERATOR
from gen.link import link_facts
from gen.loop_time import SDRAM_MHZ, layer_cycles
from gen.plan import Plan
from gen.sdram import FLASH_OFFSET
from gen.toolchains import toolchain_of
from hw.cost import Cost
from hw.loop.carousel import CarouselSpec
from hw.loop.loop import LoopSpec
from hw.sdram.controller import WORD_BITS
from sw.model import Model
from sw.operators import Weighted
from sw.protocol import link_fps

if TYPE_CHECKING:  # Planning should not have to load PyTorch.
    from gen.bitstream import Routed
    from gen.verify import Verification

Report = dict[str, Any]


def make_report(
    model: Model, plan: Plan, verification: Verification | None = None,
    routed: Routed | None = None,
) -> Report:  # fmt: skip
    """Measured figures replace planned ones as they become known."""
    graph, toolchain = model.graph, toolchain_of(plan.board)
    clock = routed.clock_mhz if routed else plan.mhz
    cycles = verification.cycles_per_frame if verification else plan.cycles
    report: Report = {
        "generator": GENERATOR,
        "board": plan.board.name,
        "trained": model.provenance.get("trained") is not False,
        "ops_per_frame": graph.operations_per_frame,
        "clock_mhz": clock,
        "cycles_per_frame": cycles,
        "fps": clock * 1e6 / cycles,
        "link_fps": link_fps(model, plan.board.baud),
        "link": link_facts(model, plan),
        "available": _available(plan.board.chip).counts(),
        "estimated": plan.cost.counts(),
        "estimated_cycles_per_frame": plan.cycles,
        "layers": [
            {
                "name": node.name,
                "kind": node.op.op,
                "weight_bits": node.op.weight_bits,
                "input_bits": graph.types[node.inputs[0]].bits,
                "weights": node.op.weights.size,
                "ops": graph.operations(node),
            }
            for node in graph.nodes
            if isinstance(node.op, Weighted)
        ],
        "stages": [
            {
                "name": block.title,
                **vars(stage.folding),
                "cycles": stage.cycles,
                **toolchain.family.occupied(stage.cost).counts(),
            }
            for block, stage in zip(plan.blocks, plan.stages, strict=True)
        ],
        "streams": [
            {
                "from": edge.source - 1,
                "to": edge.sink - 1,
                "channels": edge.given.channels,
                "pixels": edge.pixels,
                "bits": edge.given.bits,
                "cycles": edge.pixels * edge.pace,
                "fifo_words": edge.before + edge.after,
            }
            for edge in plan.core.edges
        ],
    }
    if loop := plan.core.loop:
        report["memory"] = _sdram_facts(loop) if isinstance(loop, LoopSpec) else _spram_facts(loop)
    if verification:
        report["latency_cycles"] = verification.latency_cycles
        report["verified"] = {"frames": verification.frames, "mismatches": 0}
        report["verified"] |= {"replaced": verification.replaced} if verification.replaced else {}
    if routed:
        report |= {"fmax_mhz": routed.fmax_mhz, "resources": routed.resources.counts()}
        report["critical_path"] = routed.critical_path
        report["loader"] = vars(plan.board.loader)
        if routed.netlist:
            report["verified"]["netlist"] = vars(routed.netlist)
    return report


def _sdram_facts(loop: LoopSpec) -> dict[str, Any]:
    """`limited_share` is the planned part of a frame in which the SDRAM holds the array back."""
    (computing, moving), size = layer_cycles(loop), WORD_BITS // 8
    words = sum(job.words for jobs in loop.jobs.values() for job in jobs if not job.on_chip)
    return {
        "kind": "SDRAM", "sdram_mhz": SDRAM_MHZ, "passes": int(loop.finish.slices.sum()),
        "flash_offset": FLASH_OFFSET, "weight_bytes": size * loop.weight_words,
        "bytes": size * loop.words, "bytes_per_frame": size * words,
        "maps": len(loop.maps), "maps_on_chip": sum(own.on_chip for own in loop.maps),
        "limited_share": moving[moving > computing].sum() / computing.clip(moving).sum(),
    }  # fmt: skip


def _spram_facts(loop: CarouselSpec) -> dict[str, Any]:
    """The array takes a word in every step, so the SPRAM's width sets the pace throughout."""
    schedules, loader = loop.stage.schedules, loop.loader
    steps = sum(s.group_steps * s.row_groups * s.sweep.out_height for s in schedules)
    size = len(loader.image) - loader.word_bits // 8
    return {
        "kind": "SPRAM", "passes": len(schedules), "flash_offset": loader.flash_offset,
        "weight_bytes": size, "bytes": size, "maps": len(schedules) - 1,
        "maps_on_chip": len(schedules) - 1, "limited_share": steps / loop.cycles,
        "bytes_per_frame": steps * loop.stage.weight_word_bits // 8,
    }  # fmt: skip


def _available(chip: Chip) -> Cost:
    return Cost(chip.luts, chip.luts, chip.block_rams, chip.dsps)


def summary(report: Report) -> str:
    def resources(key: str) -> str:
        return "{lut:,} LUTs, {ff:,} flip-flops, {bram} block RAMs, {dsp} DSPs".format(
            **report[key]
        )

    built, simulated = "resources" in report, "verified" in report
    clock = f"routed for up to {report['fmax_mhz']:.2f} MHz" if built else "assumed"
    operations = report["ops_per_frame"] * report["fps"] / 1e9
    rows = [
        ("Board", report["board"]),
        ("Clock", f"{report['clock_mhz']:.2f} MHz ({clock})"),
        (
            "Frame",
            f"{report['cycles_per_frame']:,} cycles ({'simulated' if simulated else 'planned'})",
        ),
        ("Core", f"{report['fps']:,.0f} frames/s, {operations:,.1f} G operations/s"),
    ]
    if "link_fps" in report:
        rows.append(("UART link", f"at most {report['link_fps']:,.1f} frames/s"))
    if memory := report.get("memory"):
        text = "{bytes_per_frame:,} bytes a frame in {passes} passes;"
        text += " it sets the pace for {limited_share:.0%} of a frame"
        rows.append((memory["kind"], text.format(**memory)))
        rows.append(("Maps", "{maps_on_chip} of {maps} stay on the chip".format(**memory)))
    rows.append(("Estimated", resources("estimated")))
    if built:
        rows.append(("Used", resources("resources")))
    if simulated:
        rows.append(("Latency", f"{report['latency_cycles']:,} cycles"))
        rows.append(("Verified", f"{report['verified']['frames']} frames equal the golden model"))
    if replaced := report.get("verified", {}).get("replaced"):
        rows.append(("Replaced", f"in simulation, {replaced}"))
    if netlist := report.get("verified", {}).get("netlist"):
        text = "{frames} frames at the pins, and a self-test of {cycles_per_frame:,} cycles a frame"
        rows.append(("Netlist", text.format(**netlist)))
    if "waves" in report:
        rows.append(("Waves", report["waves"]))
    if not report["trained"]:
        rows.append(("Note", "the model is untrained: it is only good for sizing hardware"))
    stages = tabulate(report["stages"], "keys", intfmt=",", disable_numparse=[0])
    return f"{stages}\n\n{tabulate(rows, tablefmt='plain', disable_numparse=True)}\n"
