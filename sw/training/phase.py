"""One phase of training, with a checkpoint after every epoch."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from sw.errors import InputError
from sw.recipe import Recipe, Schedule
from sw.training.batches import Pictures
from sw.training.checkpoints import read_checkpoint, read_notes, restore, save_checkpoint
from sw.training.crew import Crew
from sw.training.losses import Supervised
from sw.training.optimizers import optimizer_for
from sw.training.scoring import measure

CALIBRATION_BATCHES, UNTRAINED_CALIBRATION_BATCHES = 100, 4
TRAINING_PER_VALIDATION = 10  # In time; epochs that come sooner go without.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Phase:
    """`fingerprint` stands for the settings and data; only a checkpoint with the same resumes.

    A phase that `inherits` begins with trained weights.
    """

    name: str
    schedule: Schedule
    checkpoint: Path
    fingerprint: str
    inherits: bool = False

    def epochs_done(self) -> int | None:
        if not self.checkpoint.exists():
            return None
        if (notes := read_notes(self.checkpoint)).get("fingerprint") != self.fingerprint:
            raise InputError(
                f"{self.checkpoint} is from a run with other settings or data;"
                " choose another output folder, or delete that file"
            )
        return int(notes["epochs"])

    def run(
        self, loss: Supervised, recipe: Recipe, train: Pictures, validation: Pictures, crew: Crew
    ) -> None:
        epochs, optimizer = (
            self.schedule.epochs,
            optimizer_for(loss.place(crew.device), self.schedule),
        )
        done = self._begin(loss, optimizer, recipe, train, crew)
        joined, validation_due = crew.joined(loss), 0.0
        with self._recorder(done, crew) as record:
            for epoch in range(done + 1, epochs + 1):
                figures = {"loss": self._epoch(epoch, joined, loss, optimizer, recipe, train, crew)}
                if epoch == epochs:
                    calibrate(loss.network, train, recipe, crew)
                if not crew.leads:
                    continue
                if (start := time.monotonic()) >= validation_due or epoch == epochs:
                    figures |= measure(loss.network, validation)
                    validation_due = start + (time.monotonic() - start) * TRAINING_PER_VALIDATION
                record(epoch, figures | {"learning_rate": optimizer.param_groups[0]["lr"]})
                self._save(loss, optimizer, epoch)
        loss.place("cpu")

    def _begin(
        self, loss: Supervised, optimizer: torch.optim.Optimizer, recipe: Recipe, train: Pictures,
        crew: Crew,
    ) -> int:  # fmt: skip
        """Returns the epochs that are done."""
        epochs = self.schedule.epochs
        if (done := crew.from_leader(self.epochs_done)) is not None:
            restore(crew.from_leader(lambda: read_checkpoint(self.checkpoint)), loss, optimizer)
            log.info("%s: resuming after epoch %d of %d", self.name, done, epochs)
            return done
        calibrate(loss.network, train, recipe, crew, quickly=not (epochs or self.inherits))
        if crew.leads and not epochs:
            self._save(loss, optimizer, 0)
        return 0

    def _epoch(
        self, epoch: int, joined: nn.Module, loss: Supervised, optimizer: torch.optim.Optimizer,
        recipe: Recipe, train: Pictures, crew: Crew,
    ) -> float:  # fmt: skip
        """Returns the mean loss."""
        schedule, total = self.schedule, 0.0
        title, steps = f"{self.name} {epoch}/{schedule.epochs}", train.steps(schedule.batch)
        batches = train.shuffled(schedule.batch, (recipe.seed, epoch), recipe.augment)
        joined.train()
        shown = tqdm(batches, title, steps, leave=False, disable=None if crew.leads else True)
        for step, batch in enumerate(shown):
            progress = (epoch - 1 + step / steps) / schedule.epochs
            decay = (1 + math.cos(math.pi * progress)) / 2
            for group in optimizer.param_groups:
                group["lr"] = schedule.learning_rate * decay
            loss.reach(progress)
            optimizer.zero_grad()
            value = joined(*crew.share(batch))
            if not value.isfinite():
                raise InputError(f"{title}: the loss diverged; lower {self.name}.learning_rate")
            value.backward()
            crew.restore_gradient_sizes(loss)
            optimizer.step()
            total += value.item()
        return total / steps

    @contextmanager
    def _recorder(self, done: int, crew: Crew) -> Iterator[Callable[[int, dict[str, float]], None]]:
        """Yields what tells the user and TensorBoard of an epoch."""
        if not crew.leads or done == self.schedule.epochs:
            yield lambda epoch, figures: None
            return

        def record(epoch: int, figures: dict[str, float]) -> None:
            for key, value in figures.items():
                own = key in ("loss", "learning_rate")
                board.add_scalar(f"{'training' if own else 'validation'}/{key}", value, epoch)
            board.flush()
            text = "loss {loss:.3f}" + ", validation {accuracy:.2%}" * ("accuracy" in figures)
            text += ", mean IoU {mean_iou:.2%}" * ("mean_iou" in figures)
            log.info("%s %d/%d: %s", self.name, epoch, self.schedule.epochs, text.format(**figures))

        with SummaryWriter(
            self.checkpoint.parent / "logs" / self.name, purge_step=done + 1
        ) as board:
            yield record

    def _save(self, loss: Supervised, optimizer: torch.optim.Optimizer, epochs: int) -> None:
        notes, more = {"fingerprint": self.fingerprint, "epochs": str(epochs)}, self.schedule.epochs
        save_checkpoint(self.checkpoint, notes, loss, optimizer if epochs < more else None)


def calibrate(
    network: nn.Module, train: Pictures, recipe: Recipe, crew: Crew, quickly: bool = False
) -> None:
    """Measures the norms' statistics afresh: running averages lag behind moving weights."""
    batches = train.shuffled(64, (recipe.seed, 0), recipe.augment)
    count = UNTRAINED_CALIBRATION_BATCHES if quickly else CALIBRATION_BATCHES
    torch.optim.swa_utils.update_bn(islice(batches, count), network, torch.device(crew.device))
