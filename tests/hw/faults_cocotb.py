"""The real driver on a bad line to the simulated chip. `test_link.py` runs this under cocotb."""

import json
import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

import cocotb
import numpy as np
from cocotb.task import bridge, resume

from sim.pin_port import PinPort, pause
from sw import protocol
from sw.host import Driver, Patience
from sw.model import load_model

BYTE_FAULTS = [(kind, way) for kind in ("drop", "flip", "extra") for way in ("out", "back")]
HOST_FAULTS = [("die", "out"), ("pause", "out")]
FAULTS = [*BYTE_FAULTS, *HOST_FAULTS, ("baud", "both"), ("message", "out"), ("message", "back")]
TELLING_BYTES = [protocol.HELLO, protocol.FRAME, protocol.TEST, 0, 255, *range(0x80, 0x84)]
TELLING_BYTES += [protocol.IDENTITY, protocol.RESULT, protocol.TIMED, protocol.ERROR]


class HostDied(Exception):
    pass


class BadLine:
    """Spoils the bytes that go one `way` from the one numbered `at`."""

    def __init__(self, port, rng, quiet):
        self._port, self._rng, self._quiet, self.armed = port, rng, quiet, None

    def arm(self, kind, way, at, length=1):
        self.armed, self._at, self._length, self.struck = (kind, way), at, length, False

    def _split(self, way, data):
        """The bytes before the fault, and those from it on."""
        if not self.armed or self.armed[1] != way:
            return data, b""
        at, self._at = self._at, max(0, self._at - len(data))
        return data[:at], data[at:]

    def _spoil(self, data):
        (kind, way), rng, self.struck = self.armed, self._rng, True
        if kind in ("drop", "message"):
            # A loss that swallowed hello after hello would be a dead line, not a fault.
            lone = way == "out" and len(data) == 1
            data, self._length = data[self._length :], self._length - len(data)
            self.armed = self.armed if self._length > 0 and not lone else None
            return data
        self.armed = None
        if kind == "die":
            raise HostDied
        if kind == "pause":
            resume(self._wait)(self._quiet * rng.uniform(0.2, 4))
            return data
        other = rng.choice([rng.randrange(256), rng.choice(TELLING_BYTES), data[0]])
        if kind == "extra":
            return bytes([other] * self._length) + data
        flipped = data[0] ^ 1 << rng.randrange(8)
        return bytes([rng.choice([flipped, flipped if other == data[0] else other])]) + data[1:]

    async def _wait(self, seconds):
        await pause(seconds)

    def write(self, data):
        before, after = self._split("out", data)
        self._port.write(before)
        if after:
            self._port.write(self._spoil(after))

    def read(self, seconds):
        while data := self._port.read(seconds):
            before, after = self._split("back", data)
            if data := before + (self._spoil(after) if after else b""):
                break
        return data


def trials(port, job):
    model, rng = load_model(Path("model.yaml")), random.Random(job["seed"])
    frames, outputs, patience = (
        np.load("frames.npy"),
        np.load("outputs.npy"),
        Patience(*job["patience"]),
    )
    sizes = {"out": protocol.frame_bytes(model.graph.input) + 5}
    sizes["back"] = protocol.result_bytes(model.graph.output)
    line, struck = BadLine(port, rng, patience.quiet), Counter()
    driver = Driver(model, line, patience)

    def classify(count):
        chosen = rng.sample(range(len(frames)), count)
        assert np.array_equal(driver.classify(frames[chosen]), outputs[chosen])

    async def set_baud(error):
        port.set_baud(job["baud"] * (1 + error))

    while struck.total() < job["faults"]:
        (kind, way), count = rng.choice(FAULTS), rng.randint(1, job["most_frames"])
        before = driver.faults
        if kind == "baud":
            resume(set_baud)(rng.choice([-0.02, 0.02]))
            classify(count)
            assert driver.faults == before, "2% must not even cost a second attempt"
            resume(set_baud)(0)
        else:
            if kind == "message":  # A whole frame or answer, so that the next looks like it.
                line.arm(kind, way, sizes[way] * rng.randrange(count), sizes[way])
            else:
                line.arm(kind, way, rng.randrange(count * sizes[way]), rng.choice([1, 1, 1, 2, 9]))
            if rng.random() < 0.1:  # So that faults strike the hello too.
                driver = Driver(model, line, patience)
            with suppress(HostDied):
                if rng.random() < 0.03:
                    test = driver.self_test(frames[0])
                    assert test.cycles == test.frames * job["cycles"]
                    assert np.array_equal(test.output, outputs[0])
                else:
                    classify(count)
            if kind == "die" and rng.random() < 0.5:
                driver = Driver(model, line, patience)
            line.armed = None
        struck[f"{kind} {way}"] += kind == "baud" or line.struck
        classify(1)
    return struck


@cocotb.test()
async def no_fault_gives_a_wrong_answer_or_stops_the_next_frame(bench):
    job = json.loads(Path("job.json").read_text())
    port = PinPort(bench, job["latency"])
    await port.start(job["baud"], job["slowdown"])
    Path("struck.json").write_text(json.dumps(await bridge(trials)(port, job)))
