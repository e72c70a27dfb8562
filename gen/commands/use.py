"""Using a model, wherever it runs: `run`, `eval` and `selftest`."""

import json
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from gen import options as o
from sw import zoo
from sw.errors import InputError

RUN_BATCH = 256


def run(
    model: o.ModelName, files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    on: o.On = "golden", board: o.AnyBoard = None,
    crop: Annotated[
        str | None,
        typer.Option(
            metavar="LEFT,TOP,WIDTH,HEIGHT|center",
            help="Use this part of each picture; center is the largest of the network's shape.",
        ),
    ] = None,
    tile: Annotated[
        str | None, typer.Option(metavar="N|WxH", help="Label each tile of so many pixels.")
    ] = None,
    top: Annotated[int | None, typer.Option(min=1, metavar="K", help="Show the K best.")] = None,
    save_input: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save each picture as the network sees it.")
    ] = None,
    masks: Annotated[
        Path, typer.Option(metavar="DIR", help="Gets a segmenter's masks as pictures.")
    ] = Path("masks"),
    as_json: o.Json = False,
) -> None:  # fmt: skip
    """Classify or segment pictures, or .npy files of the network's real-valued NCHW input."""
    target, loaded = o.board_named(board) if board else None, o.model_named(model)
    import numpy as np

    from gen.answers import answer, as_text, save_mask, save_view
    from gen.targets import open_target
    from sw.scenes import Cut, batches, read_views

    if top and loaded.graph.output.pixels > 1:
        raise InputError(f"--top needs class scores, not a {loaded.graph.output.shape} map")
    for file in files:
        file.stat()
    groups = batches(read_views(loaded, files, Cut.parse(crop, tile)), RUN_BATCH)
    first, number = next(groups), 0  # Most bad files so show before a simulator is compiled.
    with open_target(loaded, on, target) as runner:
        for views in chain([first], groups):
            outputs = runner.classify(np.stack([view.frame for view in views]))
            for view, output in zip(views, outputs, strict=True):
                line, number = answer(loaded, view, output, top), number + 1
                if loaded.gives_mask:
                    line["mask"] = str(save_mask(view, output, masks, number))
                if save_input:
                    line["input"] = str(save_view(loaded, view, save_input, number))
                print(json.dumps(line) if as_json else as_text(line))


def evaluate(
    model: o.ModelName, data: o.Data, on: o.On = "golden", board: o.AnyBoard = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Score this many pictures.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Gets pictures: the confusion matrix, the weights, and Grad-CAM."),
    ] = None,
    as_json: o.Json = False,
) -> None:  # fmt: skip
    """Measure accuracy on the test split, and count operations and weights."""
    target, loaded = o.board_named(board) if board else None, o.model_named(model, data)
    from gen.evaluation import Exam, as_text
    from gen.targets import open_target

    exam = Exam.of(loaded, data, limit)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with open_target(loaded, on, target) as runner:
        facts = exam.facts(matrix := exam.confusion(runner))
    if out:
        from gen.plots import write_plots

        facts["pictures"] = [*map(str, write_plots(exam, matrix, zoo.find_model(model), out))]
    lines = [as_text(facts), *facts.get("pictures", [])]
    print(json.dumps(facts) if as_json else "\n".join(lines))


def selftest(
    model: o.ModelName,
    on: Annotated[str, typer.Option(metavar="sim|PORT", help="Where the board is.")],
    file: Annotated[Path | None, typer.Argument(help="A picture; by default a seeded one.")] = None,
    board: o.AnyBoard = None, as_json: o.Json = False,
) -> None:  # fmt: skip
    """Have the board repeat a frame at its core's full rate, and time it."""
    target, loaded = o.board_named(board) if board else None, o.model_named(model)
    from gen.answers import timing_answer
    from gen.targets import open_board
    from sim.frames import seeded_frames
    from sw import golden
    from sw.scenes import Cut, read_views

    graph = loaded.graph
    frame = (
        next(read_views(loaded, [file], Cut())).frame if file else seeded_frames(graph.input, 1)[0]
    )
    with open_board(loaded, on, target) as driver:
        test = driver.self_test(frame)
    golden.check(graph, test.frame[None], test.output[None], "in the self-test")
    line = timing_answer(loaded, test)
    text = (
        "{fps:,.0f} frames/s: {cycles_per_frame:,.0f} cycles a frame at {clock_mhz:.2f} MHz, over"
        " {frames:,} frames\nThe result, {name}, equals the golden model's"
    )
    if test.kept_pixels < graph.input.pixels:
        text += "\nThe board keeps {kept_pixels:,} of a frame's pixels, so the frame repeats those"
    print(json.dumps(line) if as_json else text.format(**line))
