"""The bundled recipes, experiments and trained models, and finding one by path or by name."""

import json
from pathlib import Path
from typing import Any

from sw.errors import InputError

_HERE = Path(__file__).parent
CATALOGUE = _HERE / "catalogue.json"


def models() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(_HERE.glob("models/*/model.yaml"))}


def recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_HERE.glob("recipes/*.yaml"))}


def experiments() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_HERE.glob("experiments/*.yaml"))}


def catalogue() -> dict[str, dict[str, Any]]:
    """Each bundled model's `tag`, `data`, test figures and `boards`, by `bench.catalogue`."""
    return json.loads(CATALOGUE.read_text("utf-8"))


def describe_tag(tag: int) -> str:
    names = [name for name, facts in catalogue().items() if facts["tag"] == f"{tag:08x}"]
    return f"{names[0]} (tag {tag:08x})" if names else f"the one with the tag {tag:08x}"


def find_model(name: str) -> Path:
    in_folder = Path(name) / "model.yaml"
    return in_folder if in_folder.is_file() else _find(name, "model", models())


def find_recipe(name: str) -> Path:
    return _find(name, "recipe", recipes())


def find_experiment(name: str) -> Path:
    return _find(name, "experiment", experiments())


def _find(name: str, kind: str, bundled: dict[str, Path]) -> Path:
    if Path(name).is_file():
        return Path(name)
    if path := bundled.get(name.lower().removesuffix(".yaml")):
        return path
    raise InputError(f"{name!r} is neither a file nor a bundled {kind} ({', '.join(bundled)})")
