"""Getting a model: `train` and `list`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from boards import BOARD_FILES
from gen import options as o
from sw import zoo


def train(
    recipe: Annotated[str, typer.Option(help="A recipe file, or a bundled recipe's name.")],
    data: o.Data,
    out: Annotated[Path, typer.Option(help="Gets model.yaml and the checkpoints.")],
    epochs: Annotated[
        int | None, typer.Option(min=0, help="At most this many in each phase; 0 only calibrates.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Train every phase of a recipe, then export. Run it again to resume."""
    from sw.recipe import load_recipe

    loaded = load_recipe(zoo.find_recipe(recipe), settings or [], epochs)
    from sw.training.run import train

    facts, path = train(loaded, data, out).provenance, out / "model.yaml"
    text = f"{path}: {facts['validation_accuracy']:.2%} on the validation pictures"
    print(json.dumps({"model": str(path), **facts}) if as_json else text)


def list_bundled(as_json: o.Json = False) -> None:
    """Show the bundled models with their accuracy and boards, the recipes and the boards."""
    listing = {
        "models": [f"{name}.yaml" for name in zoo.models()],
        "recipes": [f"{name}.yaml" for name in zoo.recipes()],
        "boards": list(BOARD_FILES),
    }
    if as_json:
        print(json.dumps(listing | {"catalogue": zoo.catalogue()}))
        return
    listing["models"] = [
        f"{name}.yaml: {facts['accuracy']:.1%} on {facts['data']}\n    fits "
        + ("every board" if facts["boards"] == listing["boards"] else ", ".join(facts["boards"]))
        for name, facts in zoo.catalogue().items()
    ]
    print("\n".join("\n  ".join([f"{kind.title()}:", *names]) for kind, names in listing.items()))
