"""Getting a model: `train`, `experiment`, `import` and `list`."""

import json
import os
import re
from pathlib import Path
from typing import Annotated

import typer

from boards import BOARD_FILES
from gen import options as o
from sw import zoo
from sw.errors import InputError

Epochs = Annotated[
    int | None, typer.Option(min=0, help="At most this many in each phase; 0 only calibrates.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe.")
]
Start = Annotated[
    str | None, typer.Option("--from", help="Begin with the weights of a run, or a bundled model.")
]


def train(
    recipe: Annotated[str, typer.Option(help="A recipe file, or a bundled recipe's name.")],
    data: o.Data,
    out: Annotated[Path, typer.Option(help="Gets model.yaml and the checkpoints.")],
    epochs: Epochs = None,
    settings: Settings = None,
    start: Start = None,
    as_json: o.Json = False,
) -> None:
    """Train every phase of a recipe, then export. Run it again to resume."""
    from sw.recipe import load_recipe

    loaded = load_recipe(zoo.find_recipe(recipe), settings or [], epochs)
    origin = zoo.find_model(start) if start else None
    from sw.training.run import train

    if (model := train(loaded, data, out, origin)) is None:
        return
    facts, path = model.provenance, out / "model.yaml"
    figure = facts.get("validation_mean_iou", facts["validation_accuracy"])
    text = f"{path}: {figure:.2%}{' mean IoU' * model.gives_mask} on the validation pictures"
    print(json.dumps({"model": str(path), **facts}) if as_json else text)


def experiment(
    name: Annotated[str, typer.Argument(metavar="EXPERIMENT", help="A file, or a bundled name.")],
    data: o.Data,
    out: Annotated[Path, typer.Option(help="Gets a folder for each run, and the results.")],
    recipe: Annotated[
        str | None, typer.Option(help="One of the experiment's recipes, or any other.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="AXIS=A,B", help="Run just these of an axis.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Repeat each run so often.")] = 1,
    epochs: Epochs = None,
    settings: Settings = None,
    start: Start = None,
    as_json: o.Json = False,
) -> None:
    """Train each variant of an ablation, and score it on the test split. It resumes too."""
    from sw.experiments import load_experiment

    design = load_experiment(zoo.find_experiment(name))
    trials = design.trials(recipe, only or [], seeds, settings or [], epochs)
    origin = zoo.find_model(start) if start else None
    from sw.training.trials import as_table, run_trials

    rows = run_trials(trials, data, out, origin)
    if rows is not None:
        print(json.dumps(rows) if as_json else as_table(rows))


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in re.split(r"\s*[,;]\s*|\s+", text.strip("[]() \t,"))]
    except ValueError:
        raise InputError(
            f"--{option} takes numbers such as 0.485,0.456,0.406, not {text!r}"
        ) from None


def import_file(
    file: Annotated[Path, typer.Argument(metavar="FILE.onnx")],
    out: Annotated[Path, typer.Option(help="Gets model.yaml.")],
    data: Annotated[
        Path | None,
        typer.Option(help="Pictures or a .npy file, to quantize float parts and to compare on."),
    ] = None,
    mean: Annotated[str, typer.Option(help="Taken off each channel of a picture.")] = "0",
    std: Annotated[str, typer.Option(help="Then divides each channel.")] = "1",
    white: Annotated[float, typer.Option(help="A white pixel's value before those two.")] = 1.0,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B,...|FILE", help="By default those of --data.")
    ] = None,
    as_json: o.Json = False,
) -> None:  # fmt: skip
    """Turn an ONNX, QDQ or QONNX file into a model, checked against the file itself."""
    from gen.folders import check_writable
    from sw.importing.settings import ImportSettings
    from sw.model import load_model, save_model

    check_writable(out)
    file.stat()
    path = out / "model.yaml"
    taken = path.exists() or path.with_suffix(".safetensors").exists()
    if taken and not (path.is_file() and "source" in load_model(path).provenance):
        raise InputError(
            f"{out} already holds a model that is not an import; choose another folder"
        )
    listed = classes is not None and "," in classes and not os.path.isfile(classes)
    names = (
        [n.strip() for n in classes.split(",")] if classes and listed else classes and Path(classes)
    )
    settings = ImportSettings(
        data, _numbers("mean", mean), _numbers("std", std), white, names or ()
    )
    model = o.imported(file, settings)
    out.mkdir(parents=True, exist_ok=True)
    save_model(model, path)
    facts = model.provenance
    verdict = "is within one step of" if facts["greatest_difference"] else "equals"
    source = "calibrated source" if facts["calibrated"] else "source"
    lines = [f"{path}: on {facts['compared_frames']} frames, each layer {verdict} the {source}'s"]
    for key, text in (
        ("scored_frames", "On {scored_frames:,} pictures, {label_agreement:.2%} of labels agree"),
        ("accuracy", "Their accuracy is {source_accuracy:.2%} before and {accuracy:.2%} after"),
    ):
        lines += [text.format(**facts)] if key in facts else []
    print(json.dumps({"model": str(path), **facts}) if as_json else "\n".join(lines))


def list_bundled(as_json: o.Json = False) -> None:
    """Show the bundled models with their accuracy and boards, recipes, experiments and boards."""
    listing = {
        "models": [f"{name}.yaml" for name in zoo.models()],
        "recipes": [f"{name}.yaml" for name in zoo.recipes()],
        "experiments": list(zoo.experiments()),
        "boards": list(BOARD_FILES),
    }
    if as_json:
        print(json.dumps(listing | {"catalogue": zoo.catalogue()}))
        return
    listing["models"] = [
        f"{name}.yaml: {facts.get('mean_iou', facts['accuracy']):.1%}"
        + f"{' mean IoU' * ('mean_iou' in facts)} on {facts['data']}\n    fits "
        + ("every board" if facts["boards"] == listing["boards"] else ", ".join(facts["boards"]))
        for name, facts in zoo.catalogue().items()
    ]
    print("\n".join("\n  ".join([f"{kind.title()}:", *names]) for kind, names in listing.items()))
