"""The SDRAM controller against the data sheet's model, which ends the run at any violation."""

import json

import pytest

from gen.loop_time import SDRAM_MHZ
from gen.sdram import write_sdram_port
from hw.sdram import controller
from sim.simulator import HERE, Simulator
from sw.errors import ToolError


def simulate(folder, **parameters):
    sources = [HERE / "memory_bench.sv", HERE / "sdram.sv", write_sdram_port(folder)]
    ports = ["clk", "requests__*", "answer*"]
    simulator = Simulator(folder, "memory_bench", sources, parameters, public=ports)
    assert simulator.passes("tests.hw.sdram_cocotb"), simulator.log_tail()
    return json.loads((folder / "rate.json").read_text()) * 1e6


def test_every_word_comes_back_and_long_runs_keep_the_pins_busy(tmp_path):
    assert simulate(tmp_path) * controller.SLOT_CYCLES > 0.97 * SDRAM_MHZ


@pytest.mark.slow
@pytest.mark.parametrize("delay", [1500, 5800])
def test_reads_bear_a_range_of_board_delays(tmp_path, delay):
    assert simulate(tmp_path, BOARD_DELAY=delay) > 0


@pytest.mark.parametrize(
    ("name", "value", "violation"),
    [
        ("REFRESH_MICROSECONDS", 9, "refreshes are late"),
        pytest.param("POWER_UP_MICROSECONDS", 50, "during power-up", marks=pytest.mark.slow),
        pytest.param("_ALL_BANKS", 0, "never closed", marks=pytest.mark.slow),
    ],
)
def test_the_model_stops_a_faulty_controller(tmp_path, monkeypatch, name, value, violation):
    monkeypatch.setattr(controller, name, value)
    with pytest.raises(ToolError, match=violation):
        simulate(tmp_path)
