"""A simulated board whose flash has no weights. `test_loop.py` runs this under cocotb."""

import json
from pathlib import Path

import cocotb
import numpy as np
import pytest
from cocotb.task import bridge

from sim.pin_port import PinPort
from sw import protocol
from sw.errors import ToolError
from sw.host import Driver, Patience, load_weights
from sw.line import Line, LineFault, wait_for_silence
from sw.model import load_model


def session(port, patience):
    model, weights = load_model(Path("model.yaml")), Path("weights.bin").read_bytes()
    driver, frames = Driver(model, port, patience), np.load("frames.npy")

    def line():
        wait_for_silence(port, patience.quiet, 1000)
        return Line(port, patience.quiet, 1000)

    with pytest.raises(ToolError, match="no weights"):
        driver.classify(frames)
    with pytest.raises(LineFault, match="damaged"):
        unloaded = line()
        request = unloaded.frame(protocol.pack_frame(model.graph.input, frames[0]))
        next(unloaded.ask([request], protocol.RESULT, 20, patience.quiet))
    for wrong in (weights[:-1] + bytes([weights[-1] ^ 1]), b"other" + weights[5:40], weights[:99]):
        with pytest.raises(LineFault):
            line().load(wrong, patience.quiet)
        assert not line().identity.loaded
    load_weights(port, weights, patience.quiet)
    with pytest.raises(LineFault):  # Once they are in, nothing can spoil them.
        line().load(weights[:8] + bytes(40), patience.quiet)
    assert np.array_equal(driver.classify(frames), np.load("outputs.npy"))


@cocotb.test()
async def frames_are_refused_until_the_right_weights_have_come_over_the_link(bench):
    job, port = json.loads(Path("job.json").read_text()), PinPort(bench, 20e-6)
    await port.start(job["baud"], 1)
    await bridge(session)(port, Patience(400e-6, 200e-6, 2))
