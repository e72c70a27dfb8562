"""Rewrites what `lutloom list` says of the bundled models: `python -m bench.catalogue DATA`.

DATA holds a folder for each data set. Without it, the accuracies stay as they are.
"""

import json
from pathlib import Path
from typing import Annotated

import typer

from bench.commands import timed
from boards import BOARD_FILES
from gen.boards import load_board
from gen.planner import fits
from sw import protocol, zoo
from sw.model import load_model

DATA_SETS = {
    "bnn_gtsrb": ("GTSRB", "gtsrb"),
    "bnn_gtsrb_tiny": ("GTSRB", "gtsrb"),
    "n_half_gtsrb": ("GTSRB", "gtsrb"),
    "planenet_cifar10": ("CIFAR-10", "cifar10_jpeg"),
    "pspnet_camvid": ("CamVid", "camvid"),
    "q_a2nn_4bit": ("EuroSAT", "eurosat"),
}


def entry(name: str, data: Path | None = None) -> dict:
    model, (title, folder) = load_model(zoo.models()[name]), DATA_SETS[name]
    scored = (
        timed("eval --model", name, "--data", data / folder)[1] if data else zoo.catalogue()[name]
    )
    return {
        "tag": f"{protocol.model_tag(model):08x}",
        "data": title,
        **{key: round(scored[key], 4) for key in ("accuracy", "mean_iou") if key in scored},
        "boards": [board for board in BOARD_FILES if fits(model.graph, load_board(board))],
    }


def main(data: Annotated[Path | None, typer.Argument()] = None) -> None:
    text = json.dumps({name: entry(name, data) for name in zoo.models()}, indent=2)
    zoo.CATALOGUE.write_text(text + "\n", "utf-8")
    print(text)


if __name__ == "__main__":
    typer.run(main)
