"""A full disk, Ctrl-C, two builds at once and odd names: the right result, or a clear error."""

import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import psutil
import pytest

from gen import folders
from gen.tools import run_tool
from sw.graph import Graph
from sw.model import Model, load_model, save_model
from tests.gen.test_build import check_build, earlier_build
from tests.gen.test_cli import lutloom
from tests.graphs import tiny_classifier

NAMES = ['it\'s "red" & <b>bold', "$(touch pwned) `x` {0} %s {{7*7}}", "=1+1 */ $\\frac$ #: é"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def start_build(folder, seed=0, **options):
    """Of a tiny model, into `out`, with `scratch` for its temporary files."""
    save_model(Model(tiny_classifier(seed)), model := folder / f"{seed}.yaml")
    (folder / "scratch").mkdir(exist_ok=True)
    command = "build --board ulx3s-25f --fps 1000 --json --out out --model"
    return subprocess.Popen(
        [sys.executable, "-m", "gen", *command.split(), model], cwd=folder, text=True,
        env=os.environ | {"TMPDIR": str(folder / "scratch")}, stdout=subprocess.PIPE,
        stderr=subprocess.PIPE, **options,
    )  # fmt: skip


@pytest.fixture
def earlier(tmp_path):
    (tmp_path / "out").mkdir()
    return earlier_build(tmp_path / "out")


def test_a_tool_without_room_fails_the_build_and_is_not_cached(tmp_path, earlier, monkeypatch):
    monkeypatch.setenv("LUTLOOM_CACHE", str(tmp_path / "cache"))
    run_tool("yosys", ["-V"], tmp_path)  # Its first run writes a large file of its own.
    build = start_build(
        tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20,) * 2)
    )
    assert "error: yosys has no room in" in build.communicate()[1] and build.returncode == 1
    assert contents(tmp_path / "out") == earlier and not [*tmp_path.glob("cache/results/*")]


def test_a_disk_that_fills_while_publishing_keeps_the_earlier_files(tmp_path, earlier, monkeypatch):
    names, copies = [*earlier], []

    def copy(source, draft):
        draft.write_text("new")
        copies.append(draft)
        if len(copies) == len(names):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(shutil, "copyfile", copy)
    with pytest.raises(OSError, match="No space left"):
        folders.publish(tmp_path, tmp_path / "out", names)
    assert contents(tmp_path / "out") == earlier


@pytest.mark.parametrize(
    ("sign", "moment"),
    [
        (signal.SIGINT, "*/compiled/Vtop.mk"), (signal.SIGTERM, "*/compiled/Vtop.mk"),
        pytest.param(signal.SIGINT, "*/1.log", marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, "*/1.log", marks=pytest.mark.slow),
    ],
)  # fmt: skip
def test_a_stopped_build_leaves_nothing_behind(tmp_path, earlier, sign, moment):
    # Tests that run as a shell's background job would hand down an ignored Ctrl-C.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    build = start_build(tmp_path, start_new_session=True, preexec_fn=heed)
    while not [*(tmp_path / "scratch").glob(moment)]:
        assert build.poll() is None
        time.sleep(0.05)
    time.sleep(0.3)
    children = psutil.Process(build.pid).children(recursive=True)
    # A terminal signals the whole group, and `kill` only the command.
    (os.killpg if sign == signal.SIGINT else os.kill)(build.pid, sign)
    assert "Traceback" not in build.communicate()[1] and build.returncode == 130
    running = psutil.wait_procs(children, timeout=2)[1]
    assert not [child for child in running if child.status() != psutil.STATUS_ZOMBIE]
    assert contents(tmp_path / "out") == earlier
    assert not [*(tmp_path / "scratch").glob("lutloom-*")]


@pytest.mark.slow
def test_two_builds_into_one_folder_leave_one_of_them_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("LUTLOOM_CACHE", str(tmp_path / "cache"))
    builds = [start_build(tmp_path, seed) for seed in (0, 1)]
    reports = [json.loads(build.communicate()[0]) for build in builds]
    out, left = tmp_path / "out", contents(tmp_path / "out")
    check_build(out, report := json.loads(left["report.json"]))
    start_build(tmp_path, reports.index(report)).communicate()
    assert all(left[name] == contents(out)[name] for name in ("top.bit", "top.v", "core.v"))


def test_odd_names_of_folders_and_classes_stay_text(tiny_recipe, colours, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    classes = [name.replace("/", "") for name in NAMES]
    for folder, name in zip(sorted(colours.iterdir()), classes, strict=True):
        folder.rename(colours / name)
    data, out = colours.rename(tmp_path / classes[1]), tmp_path / classes[0]
    lutloom("train", "--recipe", tiny_recipe, "--data", data, "--out", out)
    assert sorted(load_model(out / "model.yaml").classes) == sorted(classes)
    scored = lutloom("eval", "--model", out, "--data", data, "--out", out / classes[2], "--json")
    assert json.loads(scored)["accuracy"] > 0.9 and (out / classes[2] / "gradcam.png").exists()
    pictures = [data / name / "3.png" for name in classes]
    said = lutloom("run", "--model", out, *pictures).splitlines()
    assert said == [f"{path}: {path.parent.name}" for path in pictures]
    assert not (tmp_path / "pwned").exists()


@pytest.mark.slow
def test_odd_names_of_layers_reach_no_source_and_stay_text_in_pages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain = Model(tiny_classifier(), classes=NAMES)
    graph = Graph(plain.graph.input)
    for number, node in enumerate(plain.graph.nodes):
        graph.append(f"{NAMES[number % 3]} {number}", node.op)
    save_model(replace(plain, graph=graph), file := tmp_path / f"{NAMES[0]}.yaml")
    for command in ("build", "core"):
        lutloom(command, "--model", file, "--board", "ulx3s-25f", "--fps", 1000, "--out", command)
    page = (tmp_path / "build" / "report.html").read_text()
    assert "&lt;b&gt;bold" in page and "<b>bold" not in page and "{{7*7}}" in page
    sources = [path for path in tmp_path.glob("*/*") if path.suffix in (".v", ".sv", ".py")]
    assert sources and not [path for path in sources if "<b>bold" in path.read_text()]
    assert f"\n\n    0: {NAMES[0]}\n" in (tmp_path / "core" / "README.md").read_text()  # As code.
    assert not (tmp_path / "pwned").exists()


def test_first_runs_of_a_tool_at_once_compile_it_before_either(tmp_path, monkeypatch):
    monkeypatch.setenv("YOWASP_CACHE_DIR", str(tmp_path / "new"))
    with ThreadPoolExecutor(2) as pool:
        said = [*pool.map(lambda _: run_tool("ecppack", ["--version"], tmp_path), range(2))]
    assert said[0] == said[1] and "Trellis" in said[0] and "Preparing" not in said[0]
