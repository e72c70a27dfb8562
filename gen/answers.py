"""What `run` and `selftest` tell of a frame: JSON keys, a line of text, and a picture."""

import colorsys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sw.data.samples import IGNORED
from sw.files import replacing
from sw.host import SelfTest
from sw.model import Model
from sw.pictures import resized_labels
from sw.scenes import View

Answer = dict[str, Any]
HUE_STEP = 0.381966  # The golden angle keeps any number of classes apart.


def _result(model: Model, output: np.ndarray) -> Answer:
    """A map has a label and a name for each of its pixels, as lists of rows."""
    labels = output.argmax(0) if model.graph.output.pixels > 1 else output.argmax()
    labels = output[0] if model.gives_mask else labels
    return {
        "label": labels.tolist(),
        "name": _names(model)[labels, ...].tolist(),
        "output": output.ravel().tolist(),
        "scores": model.scores(output).ravel().tolist(),
    }


def _names(model: Model) -> np.ndarray:
    return np.array(model.classes or [*map(str, range(model.class_count))], object)


def answer(model: Model, view: View, output: np.ndarray, top: int | None) -> Answer:
    line = {"file": str(view.file), **({"box": view.box} if view.box else {})}
    line |= _result(model, output)
    if top:
        best, names = np.argsort(-output.ravel(), kind="stable")[:top].tolist(), _names(model)
        line["top"] = [{"label": n, "name": names[n], "score": line["scores"][n]} for n in best]
    return line


def timing_answer(model: Model, test: SelfTest) -> Answer:
    return {
        "fps": test.frames / test.seconds,
        "cycles_per_frame": test.cycles / test.frames,
        "clock_mhz": test.cycles / test.seconds / 1e6,
        "frames": test.frames,
        "kept_pixels": test.kept_pixels,
        **_result(model, test.output),
    }


def as_text(line: Answer) -> str:
    place = " [{},{},{},{}]".format(*line["box"]) if "box" in line else ""
    if "top" in line:
        said = ", ".join("{name} ({score:.4g})".format(**choice) for choice in line["top"])
    elif "mask" in line:
        said = line["mask"]
    elif isinstance(line["label"], list):
        said = "".join(f"\n  {' '.join(map(str, row))}" for row in line["label"])
    else:
        said = line["name"]
    return f"{line['file']}{place}: {said}"


def save_view(model: Model, view: View, folder: Path, number: int) -> Path:
    """The input's codes from black to white. A thermometer code shows as its level, and channels
    that are not one grey or three colours stand side by side."""
    tensor, (channels, height, width) = model.graph.input, model.frame_shape
    channels = model.picture_shape[0] if model.preprocess else channels
    codes = tensor.codes(view.frame).reshape(channels, -1, height, width).mean(1)
    pixels = np.rint(codes * 255 / tensor.top_code).astype(np.uint8)
    picture = Image.fromarray(pixels.transpose(1, 2, 0) if channels == 3 else np.hstack([*pixels]))
    return _saved(picture, folder / f"{view.file.stem[:100]}.{number}.input.png")


def mask_picture(labels: np.ndarray) -> Image.Image:
    """Its values are the classes' numbers, and its palette gives each a colour."""
    if labels.max() > IGNORED:
        return Image.fromarray(labels.astype(np.uint16))
    picture = Image.fromarray(labels.astype(np.uint8))
    colours = [colorsys.hsv_to_rgb(n * HUE_STEP % 1, 0.75, 1 - n % 3 / 5) for n in range(IGNORED)]
    picture.putpalette([round(255 * part) for colour in colours for part in colour] + [0, 0, 0])
    return picture


def save_mask(view: View, output: np.ndarray, folder: Path, number: int) -> Path:
    """As large as what the frame shows."""
    picture = mask_picture(resized_labels(output[0], *view.size))
    return _saved(picture, folder / f"{view.file.stem[:100]}.{number}.mask.png")


def _saved(picture: Image.Image, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        picture.save(draft, "PNG")
    return path
