import json

import numpy as np
import pytest
from PIL import Image

from gen import api
from sw.model import Model, save_model
from tests.gen.test_cli import lutloom
from tests.graphs import tiny_classifier


def test_each_planned_point_is_what_its_fps_gives(tmp_path):
    options = "--model", "bnn_gtsrb_tiny", "--board", "ulx3s-25f", "--out", tmp_path
    points = json.loads(lutloom("explore", *options, "--points", 4, "--json"))["points"]
    rates, model = [point["plan"]["fps"] for point in points], api.load("bnn_gtsrb_tiny")
    assert len(points) == 4 and rates == sorted(set(rates)) and points[-1]["fps"] == "max"
    assert api.plan(model, "ulx3s-25f", points[1]["fps"])["stages"] == points[1]["plan"]["stages"]
    assert np.ptp(Image.open(tmp_path / "explore.png")) == 255


@pytest.mark.slow
def test_a_dask_cluster_builds_what_this_machine_builds(tmp_path):
    distributed = pytest.importorskip("distributed")
    save_model(Model(tiny_classifier()), model := tmp_path / "-it's mine.yaml")
    (board := tmp_path / "own.yaml").write_text("base: icebreaker\n")
    command = "explore", "--model", model, "--board", board, "--points", 2, "--build", "--out"
    assert lutloom(*command, tmp_path / "here").count("routed") == 2
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        lutloom(*command, tmp_path / "there", "--cluster", cluster.scheduler_address)
    here, there = ((tmp_path / n / "fps-max" / "top.bin").read_bytes() for n in ("here", "there"))
    assert here == there
