"""The float weights behind a trained model, to start a run from or to look at."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from sw.errors import InputError
from sw.model import Model, load_model
from sw.nn.binary import BinaryConv2d
from sw.nn.integer import IntegerConv2d
from sw.nn.layers import Adder2d
from sw.recipe import recipe_from
from sw.training.checkpoints import read_checkpoint
from sw.training.methods import method_for

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    """The model that a run starts from, with the training pictures that it has `seen`."""

    name: str
    digest: bytes
    seen: np.ndarray
    trained: bool

    @classmethod
    def of(cls, model: Path, phase: str, network: nn.Module) -> Origin:
        """Gives `network` every tensor of that phase's checkpoint that has its name and shape."""
        if not (checkpoint := model.with_name(f"{phase}.safetensors")).is_file():
            raise InputError(f"{model} has no {checkpoint.name} beside it for this recipe to take")
        loaded, own = load_model(model), network.state_dict()
        fitting = {
            name: tensor
            for name, tensor in sorted(network_state(checkpoint).items())
            if name in own and own[name].shape == tensor.shape
        }
        taken, layers = (sum(t.dim() == 4 for t in state.values()) for state in (fitting, own))
        if not taken:
            raise InputError(f"no layer of {model} has the name and shape of one in the recipe")
        network.load_state_dict(fitting, strict=False)
        log.info("Taking %d of %d layers from %s", taken, layers, model)
        digest = hashlib.sha256(b"".join(t.numpy().tobytes() for t in fitting.values())).digest()
        name = model.resolve().parent.name
        return cls(name, digest, loaded.seen, bool(loaded.provenance.get("trained")))


def float_weights(model: Model, path: Path) -> list[np.ndarray] | None:
    """Each layer's, in the graph's order, after the first phase; None without that checkpoint."""
    if not isinstance(document := model.provenance.get("recipe"), dict):
        return None
    method = method_for(recipe_from(document, path), model.class_count)
    phase = next(iter(method.phases))
    if not (checkpoint := path.with_name(f"{phase}.safetensors")).is_file():
        return None
    state, kinds = network_state(checkpoint), (Adder2d, BinaryConv2d, IntegerConv2d)
    layers = [n for n, own in method.loss(phase).network.named_modules() if isinstance(own, kinds)]
    if not all(f"{name}.weight" in state for name in layers):
        raise InputError(f"{checkpoint} is not from the run that made {path}")
    return [state[f"{name}.weight"].numpy() for name in layers]


def network_state(checkpoint: Path) -> dict[str, Tensor]:
    tensors, prefix = read_checkpoint(checkpoint), "network."
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
