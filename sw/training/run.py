"""A whole run: the data, each phase of the recipe's method, then the export."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from torch import nn

from sw.errors import InputError
from sw.model import Model, save_model
from sw.recipe import BinaryRecipe, Recipe, segments
from sw.training.crew import ALONE, Crew, assembled
from sw.training.exporting import checked_export
from sw.training.material import Material, Split
from sw.training.memory import keep_freed_memory
from sw.training.methods import method_for
from sw.training.origin import Origin
from sw.training.phase import Phase
from sw.training.scoring import measure

log = logging.getLogger(__name__)


def train(recipe: Recipe, data: Path, out: Path, start: Path | None = None) -> Model | None:
    """Writes `out/model.yaml`. Called again, it resumes from the checkpoints in `out`.

    It begins with the weights behind the model `start`. Of several processes, the first returns
    the model.
    """
    if not has_integer_form(recipe):
        raise InputError("network.half.complete ends in floats, so only `experiment` takes it")
    with assembled() as crew:
        material = Material(Split.of(data, recipe.seed, segments(recipe)), recipe.picture)
        run = Run(recipe, material, out, crew, start)
        with run.alone_in_folder():
            networks = run.fit()
            return run.export(networks) if crew.leads else None


def has_integer_form(recipe: Recipe) -> bool:
    return not (isinstance(recipe, BinaryRecipe) and recipe.network.half.complete)


class Run:
    """Making one checks the recipe and the data, and writes nothing."""

    def __init__(
        self, recipe: Recipe, material: Material, out: Path, crew: Crew = ALONE,
        start: Path | None = None,
    ):  # fmt: skip
        self._recipe, self._material, self._out, self._crew = recipe, material, out, crew
        self._method = method_for(recipe, len(material.split.classes))
        self.preprocess = self._method.preprocess.model_copy(update=dict(material.reading))
        first = next(iter(self._method.phases))
        self._origin = start and Origin.of(start, first, self._method.loss(first).network)
        self._fitted = material.pictures("fitted", self.preprocess)
        self._held = material.pictures("held", self.preprocess)
        content = material.digests[: len(self._fitted)].tobytes() + self._fitted.labels.tobytes()
        content += self._origin.digest if self._origin else b""
        if crew.from_leader(lambda: (recipe, _digest(content))) != (recipe, _digest(content)):
            raise InputError(f"process {crew.rank} has other settings or data than the first")
        self.phases = [
            Phase(
                name, getattr(recipe, name), out / f"{name}.safetensors",
                _digest(recipe.model_dump_json(exclude=ignored).encode() + content),
                inherits=bool(self._origin),
            )
            for name, ignored in self._method.phases.items()
        ]  # fmt: skip
        for phase in self.phases:
            if crew.size > 1 and min(phase.schedule.batch, len(self._fitted)) < 2 * crew.size:
                raise InputError(f"{phase.name}.batch needs 2 pictures for each process")

    @contextmanager
    def alone_in_folder(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._crew.leads:
                if (self._out / "model.yaml").exists() and not self.phases[0].checkpoint.exists():
                    raise InputError(
                        f"{self._out} already holds a model; choose another output folder"
                    )
                self._out.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self._out / ".lock", blocking=False))
                except Timeout:
                    raise InputError(f"another run is training in {self._out}") from None
                self.phases[-1].epochs_done()  # Refuses another run's before any time is spent.
            yield

    def fit(self) -> dict[str, nn.Module]:
        """Returns each phase's network, on the CPU."""
        keep_freed_memory()
        networks = dict[str, nn.Module]()
        for phase in self.phases:
            loss = self._method.loss(phase.name)
            phase.run(loss, self._recipe, self._fitted, self._held, self._crew)
            networks[phase.name] = loss.network
        return networks

    def export(self, networks: dict[str, nn.Module]) -> Model:
        split, origin, last = self._material.split, self._origin, self.phases[-1].name
        trained = any(p.schedule.epochs for p in self.phases) or bool(origin and origin.trained)
        facts: dict[str, Any] = {"trained": trained, "data": split.name}
        model, agreement = checked_export(networks[last], self._fitted, trained)
        for name, network in networks.items():
            prefix, scores = "" if name == last else f"{name}_", measure(network, self._held)
            for key in sorted(scores.keys() & {"accuracy", "mean_iou"}):
                facts[f"{prefix}validation_{key}"] = round(scores[key], 4)
        facts["float_norm_agreement"] = agreement
        facts |= {"started_from": origin.name} if origin else {}
        model = replace(
            model, classes=split.classes,
            provenance=facts | {"recipe": self._recipe.model_dump(mode="json")},
            seen=np.union1d(self._material.digests, origin.seen if origin else model.seen),
        )  # fmt: skip
        save_model(model, self._out / "model.yaml")
        return model


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
