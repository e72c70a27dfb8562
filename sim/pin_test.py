"""The cocotb test of a whole chip: the real host driver does a job at its UART pins.

It runs inside the simulator, in a folder that `sim.pins` has prepared.
"""

import json
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.task import bridge

from sim.pin_port import PinPort, now
from sw.errors import ToolError, VerificationError
from sw.host import Driver, Patience
from sw.model import load_model


@cocotb.test()
async def the_driver_does_its_job(bench: Any) -> None:
    job, frames = json.loads(Path("job.json").read_text()), np.load("frames.npy")
    port = PinPort(bench, job["latency"])
    await port.start(job["baud"], job["slowdown"])
    driver = Driver(load_model(Path("model.yaml")), port, Patience(*job["patience"]))
    results: dict[str, Any] = {}
    try:
        await bridge(driver.classify)(frames[:0])
        started = now()
        if job["self_test"]:
            results = vars(await bridge(driver.self_test)(frames[0]))
        else:
            results = {"outputs": await bridge(driver.classify)(frames), "seconds": now() - started}
    except (ToolError, VerificationError) as error:
        results = {"error": str(error)}
    np.savez("results.npz", **results)
