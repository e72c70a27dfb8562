"""The pictures of `eval --out`: the confusion matrix, the weights, and what the model looks at."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gen.answers import mask_picture
from gen.evaluation import Exam
from sw import golden
from sw.data.samples import load_mask, load_pixels
from sw.files import replacing
from sw.gradcam import gradcam, last_map
from sw.inputs import spread
from sw.model import Model
from sw.operators import Weighted
from sw.training.origin import float_weights

MOST_NAMED_CLASSES, MOST_NUMBERED_CLASSES, MOST_LAYERS, SHOWN_PICTURES = 100, 21, 64, 12
LONGEST_NAME = 30

log = logging.getLogger(__name__)


def write_plots(exam: Exam, matrix: np.ndarray, model_file: Path, out: Path) -> list[Path]:
    paths = []
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 8}):  # Names stay text.
        figures = {
            "confusion": _confusion(matrix, exam.classes),
            "weights": _weights(exam.model, float_weights(exam.model, model_file)),
            **({"masks": _masks(exam)} if exam.model.gives_mask else {"gradcam": _gradcams(exam)}),
        }
        for name, figure in figures.items():
            if figure:
                paths.append(out / f"{name}.png")
                with replacing(paths[-1]) as draft:
                    figure.savefig(draft, format="png", dpi=120)
    return paths


def _grid(count: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((columns * width, rows * height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(count)]


def _confusion(matrix: np.ndarray, classes: Sequence[str]) -> Figure:
    side = 3.5 + 0.3 * min(len(classes), MOST_NAMED_CLASSES) ** 0.9
    (figure, (axes,)), shares = _grid(1, 1, side + 1, side), matrix / matrix.sum(1).clip(1)[:, None]
    figure.colorbar(
        axes.imshow(100 * shares, "Blues", vmin=0, vmax=100), label="% of the true class"
    )
    axes.set(xlabel="Predicted", ylabel="True")
    if len(classes) <= MOST_NAMED_CLASSES:
        names = [name[:LONGEST_NAME] for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=90)
        axes.set_yticks(range(len(names)), names)
    for row, column in (
        np.argwhere(shares >= 0.005) if len(classes) <= MOST_NUMBERED_CLASSES else []
    ):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(
            column, row, f"{100 * shares[row, column]:.0f}", color=colour, ha="center", va="center"
        )
    return figure


def _weights(model: Model, floats: list[np.ndarray] | None) -> Figure | None:
    layers = [(n.name, n.op) for n in model.graph.nodes if isinstance(n.op, Weighted)]
    if not layers:
        return None
    if floats is None:
        log.info("No checkpoint lies beside the model, so only quantized weights are shown")
    chosen, each = spread([*range(len(layers))], MOST_LAYERS), 1 + (floats is not None)
    figure, axes = _grid(each * len(chosen), 4, 2.8, 1.8)
    for place, number in enumerate(chosen):
        (name, op), after = layers[number], axes[each * place + each - 1]
        if floats:
            axes[each * place].hist(floats[number].ravel(), 64, log=True, color="grey")
            axes[each * place].set_title(f"{name[-LONGEST_NAME:]}, float")
        low, high = op.weights.min(), op.weights.max()
        after.hist(
            op.weights.ravel(), min(high - low + 1, 256), range=(low - 0.5, high + 0.5), log=True
        )
        after.set_title(f"{name[-LONGEST_NAME:]}, {op.weight_bits}-bit codes")
    for own in axes:
        own.yaxis.set_major_formatter("{x:,.0f}")
        own.set_ylim(0.7)
        own.minorticks_off()
    return figure


def _shown(exam: Exam) -> tuple[list[int], np.ndarray, np.ndarray, np.ndarray]:
    """Some samples' numbers, their pictures in HWC colour, their frames, and the model's labels."""
    model, numbers = exam.model, spread([*range(len(exam.samples))], SHOWN_PICTURES)
    pixels = load_pixels([exam.samples[n] for n in numbers], model.picture_shape, model.reading)
    colours = pixels[:, :3] if pixels.shape[1] >= 3 else pixels[:, [0, 0, 0]]
    frames = model.encode(pixels)
    said = model.labels(golden.run(model.graph, frames))
    return numbers, colours.transpose(0, 2, 3, 1), frames, said


def _gradcams(exam: Exam) -> Figure | None:
    if (name := last_map(exam.model.graph)) is None or exam.labels is None:
        log.info("The model has no feature map, and so no Grad-CAM")
        return None
    numbers, pictures, frames, said = _shown(exam)
    figure, axes = _grid(2 * len(numbers), 6, 1.9, 2.1)
    for place, (number, picture, label) in enumerate(zip(numbers, pictures, said, strict=True)):
        plain, heated = axes[2 * place : 2 * place + 2]
        for own, title in ((plain, exam.labels[number]), (heated, label)):
            image = own.imshow(picture)
            own.set_title(("True: " if own is plain else "Said: ") + exam.classes[title][:20])
            own.set_axis_off()
        heat = gradcam(exam.model.graph, name, frames[place], label)
        heated.imshow(
            heat, "jet", alpha=0.45, vmin=0, vmax=1, extent=image.get_extent(),
            interpolation="bilinear",
        )  # fmt: skip
    return figure


def _masks(exam: Exam) -> Figure:
    numbers, pictures, _, said = _shown(exam)
    figure, axes = _grid(3 * len(numbers), 6, 2.0, 1.8)
    for place, number in enumerate(numbers):
        truth = mask_picture(load_mask(exam.samples[number], len(exam.classes)))
        views = {"Picture": pictures[place], "True": truth, "Said": mask_picture(said[place])}
        for own, (title, view) in zip(axes[3 * place :], views.items(), strict=False):
            own.imshow(view)
            own.set_title(title)
            own.set_axis_off()
    return figure
