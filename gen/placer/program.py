"""The placer's steps in turn, as the program that `gen.layout` runs."""

import gc
import json
import sys
from pathlib import Path

import numpy as np

from gen.placer.annealing import anneal
from gen.placer.packed import Packed
from gen.placer.sites import sites_of
from gen.placer.slots import settle, slots_of
from gen.placer.spreading import spread
from gen.placer.timing import Wires
from sw.errors import ToolError


def place(module: dict, chip: str, oscillator_mhz: float, seed: int) -> None:
    packed, sites = Packed(module), sites_of(chip)
    wires = Wires(packed, oscillator_mhz)
    places, hard = spread(packed, wires, sites, np.random.default_rng(seed))
    layout = settle(packed, sites, places)
    anneal(layout, wires, places, seed)
    packed.constrain(slots_of(layout), sites.logic.shape[1], hard)


def main(source: str, target: str, chip: str, oscillator_mhz: str, seed: str) -> None:
    gc.disable()  # It would walk a netlist's millions of objects again and again.
    design = json.loads(Path(source).read_text())
    try:
        place(design["modules"]["top"], chip, float(oscillator_mhz), int(seed))
    except ToolError as error:
        sys.exit(str(error))
    Path(target).write_text(json.dumps(design))
