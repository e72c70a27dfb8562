"""One phase of training, with a checkpoint after every epoch."""

import logging
import math
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn
from tqdm import tqdm

from sw.errors import InputError
from sw.files import replacing
from sw.recipe import Recipe, Schedule
from sw.training.batches import Pictures
from sw.training.losses import Supervised
from sw.training.optimizers import optimizer_for

CALIBRATION_BATCHES, UNTRAINED_CALIBRATION_BATCHES = 100, 4
# What an optimizer keeps for each parameter, under its name in a checkpoint.
_OPTIMIZER_STATE = {
    "momentum": "momentum_buffer", "mean": "exp_avg", "square": "exp_avg_sq", "step": "step",
}  # fmt: skip

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Phase:
    """`fingerprint` stands for the settings and data; only a checkpoint with the same resumes."""

    name: str
    schedule: Schedule
    checkpoint: Path
    fingerprint: str

    def epochs_done(self) -> int | None:
        if not self.checkpoint.exists():
            return None
        try:
            with safe_open(self.checkpoint, "pt") as file:
                notes = file.metadata() or {}
        except SafetensorError as error:
            raise InputError(f"the checkpoint {self.checkpoint} is damaged: {error}") from None
        if notes.get("fingerprint") != self.fingerprint:
            raise InputError(
                f"{self.checkpoint} is from a run with other settings or data;"
                " choose another output folder, or delete that file"
            )
        return int(notes["epochs"])

    def run(self, loss: Supervised, recipe: Recipe, train: Pictures, validation: Pictures) -> None:
        schedule = self.schedule
        optimizer = optimizer_for(loss, schedule)
        done = self.epochs_done()
        if done is None:
            calibrate(loss.network, train, recipe, quickly=schedule.epochs == 0)
            done = 0
            if schedule.epochs == 0:
                self._save(loss, optimizer, done)
        else:
            self._restore(loss, optimizer)
            log.info("%s: resuming after epoch %d of %d", self.name, done, schedule.epochs)
        steps = train.steps(schedule.batch)
        for epoch in range(done, schedule.epochs):
            title = f"{self.name} {epoch + 1}/{schedule.epochs}"
            batches = train.shuffled(schedule.batch, (recipe.seed, epoch + 1), recipe.augment)
            loss.train()
            total = 0.0
            for step, batch in enumerate(tqdm(batches, title, steps, leave=False, disable=None)):
                progress = (epoch + step / steps) / schedule.epochs
                decay = (1 + math.cos(math.pi * progress)) / 2
                for group in optimizer.param_groups:
                    group["lr"] = schedule.learning_rate * decay
                loss.reach(progress)
                optimizer.zero_grad()
                value = loss(*batch)
                if not value.isfinite():
                    raise InputError(f"{title}: the loss diverged; lower {self.name}.learning_rate")
                value.backward()
                optimizer.step()
                total += value.item()
            if epoch + 1 == schedule.epochs:
                calibrate(loss.network, train, recipe)
            self._save(loss, optimizer, epoch + 1)
            score = accuracy(loss.network, validation)
            log.info("%s: loss %.3f, validation %.2f%%", title, total / steps, 100 * score)

    def _save(self, loss: Supervised, optimizer: torch.optim.Optimizer, epochs: int) -> None:
        tensors = dict(loss.state_dict())
        if epochs < self.schedule.epochs:
            for name, parameter in loss.named_parameters():
                for prefix, key in _OPTIMIZER_STATE.items():
                    if key in optimizer.state[parameter]:
                        tensors[f"{prefix}.{name}"] = optimizer.state[parameter][key]
        notes = {"fingerprint": self.fingerprint, "epochs": str(epochs)}
        with replacing(self.checkpoint) as draft:
            draft.write_bytes(save({k: v.contiguous() for k, v in tensors.items()}, notes))

    def _restore(self, loss: Supervised, optimizer: torch.optim.Optimizer) -> None:
        with safe_open(self.checkpoint, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        for name, parameter in loss.named_parameters():
            for prefix, key in _OPTIMIZER_STATE.items():
                if f"{prefix}.{name}" in tensors:
                    optimizer.state[parameter][key] = tensors.pop(f"{prefix}.{name}")
        loss.load_state_dict(tensors)


def calibrate(network: nn.Module, train: Pictures, recipe: Recipe, quickly: bool = False) -> None:
    """Measures the norms' statistics afresh: running averages lag behind moving weights."""
    batches = train.shuffled(64, (recipe.seed, 0), recipe.augment)
    count = UNTRAINED_CALIBRATION_BATCHES if quickly else CALIBRATION_BATCHES
    torch.optim.swa_utils.update_bn(islice(batches, count), network)


@torch.no_grad()
def predict(network: nn.Module, pictures: Pictures) -> np.ndarray:
    network.eval()
    return torch.cat([network(inputs) for inputs, _ in pictures.in_order()]).numpy()


def accuracy(network: nn.Module, pictures: Pictures) -> float:
    return float((predict(network, pictures).argmax(1) == pictures.labels).mean())
