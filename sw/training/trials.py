"""Runs an experiment's trials, and tables their figures on the test split."""

import json
import logging
import shutil
import statistics
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from tabulate import tabulate

from sw import zoo
from sw.errors import VerificationError
from sw.experiments import Trial
from sw.files import replacing
from sw.recipe import AnyPicture, segments
from sw.training.checkpoints import read_notes
from sw.training.crew import assembled
from sw.training.material import Material, Split
from sw.training.methods import method_for
from sw.training.phase import Phase
from sw.training.run import Run, has_integer_form
from sw.training.scoring import measure

Row = dict[str, Any]

log = logging.getLogger(__name__)


def run_trials(
    trials: Sequence[Trial], data: Path, out: Path, start: Path | None = None
) -> list[Row] | None:
    """Writes a run into a folder for each, and `results.json`. Only the first process returns."""

    @lru_cache(1)
    def material(seed: int, masks: bool, kind: type[AnyPicture], picture: str) -> Material:
        return Material(Split.of(data, seed, masks), kind.model_validate_json(picture))

    rows = list[Row]()
    for trial in trials:
        method_for(trial.recipe, classes=2)  # Shows a bad one before any time is spent.
    with assembled() as crew:
        for trial in sorted(trials, key=lambda trial: trial.recipe.seed):
            log.info("Run %d of %d: %s", len(rows) + 1, len(trials), trial.name)
            recipe, picture = trial.recipe, trial.recipe.picture
            own = material(recipe.seed, segments(recipe), type(picture), picture.model_dump_json())
            run = Run(recipe, own, out / trial.name, crew, start)
            with run.alone_in_folder():
                for phase in run.phases if crew.leads else []:
                    _adopt(phase, [*out.iterdir(), *(p.parent for p in zoo.models().values())])
                networks = run.fit()
                if crew.leads:
                    rows.append(_finish(trial, run, own, networks, out / trial.name))
    if not crew.leads:
        return None
    with replacing(out / "results.json") as draft:
        draft.write_text(json.dumps(rows, indent=2) + "\n", "utf-8")
    return rows


def _adopt(phase: Phase, runs: list[Path]) -> None:
    """Copies the checkpoint of a run that has done the very same, such as a shared teacher's."""
    done = {"fingerprint": phase.fingerprint, "epochs": str(phase.schedule.epochs)}
    for other in (run / phase.checkpoint.name for run in runs):
        if not phase.checkpoint.exists() and other.is_file() and read_notes(other) == done:
            with replacing(phase.checkpoint) as draft:
                shutil.copyfile(other, draft)


def _finish(trial: Trial, run: Run, material: Material, networks: dict, folder: Path) -> Row:
    row: Row = {"labels": trial.labels, "seed": trial.recipe.seed, "model": None}
    try:
        if has_integer_form(trial.recipe):
            graph = run.export(networks).graph
            row |= {
                "model": str(folder / "model.yaml"),
                "ops_per_frame": graph.operations_per_frame,
            }
    except VerificationError as error:  # A variant that collapses is a result too.
        log.warning("%s has no model: %s", trial.name, error)
    for key, part in (("validation", "held"), ("test", "test")):
        pictures = material.pictures(part, run.preprocess)
        row[key] = {name: measure(network, pictures) for name, network in networks.items()}
    log.info("%s", as_table([row]))
    return row


def as_table(rows: Sequence[Row]) -> str:
    """Each phase's test figure, with its standard deviation over several seeds."""
    variants: dict[tuple, list[Row]] = {}
    for row in rows:
        variants.setdefault(tuple(row["labels"].items()), []).append(row)
    lines = [
        dict(labels) | {name: _figure([r["test"][name] for r in own]) for name in own[0]["test"]}
        for labels, own in variants.items()
    ]
    return tabulate(lines, "keys", "github", disable_numparse=True)


def _figure(scores: list[dict[str, float]]) -> str:
    percents = [100 * own.get("mean_iou", own["accuracy"]) for own in scores]
    spread = f" +/- {statistics.stdev(percents):.2f}" if len(percents) > 1 else ""
    return f"{statistics.mean(percents):.2f}{spread}%"
